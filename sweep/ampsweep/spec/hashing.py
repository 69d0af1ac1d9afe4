"""A hash of the part of a plug-in file on which one of its classes depends.

Comments, docstrings, layout and the file's other classes are left out, so editing those blocks
nothing.
"""

import ast
import hashlib

_DEFINITIONS = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef


def code_digest(source: str, names: set[str]) -> str:
    """Of the statements that define `names`, those that they use, and all that may have effects."""
    module = ast.parse(source)
    for node in ast.walk(module):
        if isinstance(node, (ast.Module, *_DEFINITIONS)) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
    needed, kept = set(names), dict[int, str]()
    while fresh := {
        at: statement
        for at, statement in enumerate(module.body)
        if at not in kept and ((defined := _defined_by(statement)) is None or defined & needed)
    }:
        for at, statement in fresh.items():
            kept[at] = ""
            needed |= {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
    for at in kept:
        if isinstance(statement := module.body[at], ast.Import | ast.ImportFrom):
            statement.names = [it for it in statement.names if _bound(it) in {*needed, "*"}]
        kept[at] = ast.unparse(statement)
    return hashlib.sha256("\n".join(kept[at] for at in sorted(kept)).encode()).hexdigest()[:16]


def _bound(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _is_for_scripts(statement: ast.If) -> bool:
    return ast.unparse(statement.test) == "__name__ == '__main__'"


def _defined_by(statement: ast.stmt) -> set[str] | None:
    """The names that it binds, if that is all it does."""
    if isinstance(statement, _DEFINITIONS):
        return {statement.name}
    if isinstance(statement, ast.If) and not statement.orelse and _is_for_scripts(statement):
        return set()
    if isinstance(statement, ast.Import | ast.ImportFrom):
        names = set(map(_bound, statement.names))
        return None if "*" in names else names
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        nodes = [node for target in targets for node in ast.walk(target)]
        if not any(isinstance(node, ast.Attribute | ast.Subscript) for node in nodes):
            return {node.id for node in nodes if isinstance(node, ast.Name)}
    return None
