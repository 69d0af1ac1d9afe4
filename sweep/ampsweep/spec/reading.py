"""Find and read spec files, and apply overrides from the command line."""

import os
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ampsolvers.catalog import canonical, look_up
from ampsolvers.component import InputError

MOST_BYTES = 10_000_000


def pipelines() -> dict[str, Path]:
    """The bundled specs: inside the package in a wheel, beside the source in a checkout."""
    package = Path(__file__).parents[1]
    folder = package / "pipelines"
    folder = folder if folder.is_dir() else package.parents[1] / "pipelines"
    return {file.stem: file for file in sorted(folder.glob("*.toml"))}


def locate(source: str | os.PathLike[str]) -> Path:
    path = Path(os.path.expanduser(source))
    if path.is_file():
        return path
    if path.suffix or len(path.parts) != 1:
        raise InputError(f"there is no spec file {path}; `ampsweep new` writes one")
    return look_up(path.name, pipelines(), "spec file or pipeline")


def read_text(file: Path) -> str:
    try:
        if file.stat().st_size > MOST_BYTES:
            raise InputError(f"{file} is over {MOST_BYTES:,} bytes; is it the right file?")
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None


def read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(file))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{file} is not valid TOML: {error}. Text needs straight quotes, and numbers are "
            "written like 0.5 or 1e-8"
        ) from None


def override(table: dict[str, Any], setting: str, top_keys: Collection[str]) -> None:
    """Apply `key=value`, where the key is `trials`, `rho`, `cluster.jobs` or `swamp.max_iter`."""
    key, equals, text = (part.strip() for part in setting.partition("="))
    if not (key and equals and text):
        raise InputError(f"--set needs key=value, such as trials=5, not {setting!r}")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text  # a bare word, or one whose quotes the shell removed
        if text.startswith("[") and text.endswith("]"):
            value = [word.strip() for word in text[1:-1].split(",")]
    path, tops = key.split("."), {canonical(top): top for top in top_keys}
    if canonical(path[0]) == "solvers" and len(path) > 1:
        path = path[1:]
    if len(path) > 1 and (solver := _solver_entry(table, path[0])) is not None:
        table, path = solver, path[1:]
    elif canonical(path[0]) not in tops:
        if len(path) > 1 and path[1] not in ("from", "to", "steps", "scale"):
            raise InputError(f"--set {key}: the spec has no solver or table called {path[0]}")
        path = ["problem", *path]
    for depth, part in enumerate(path, 1):
        part = next((old for old in table if canonical(old) == canonical(part)), part)
        if depth == len(path):
            table[part] = value
        elif not isinstance(table := table.setdefault(part, {}), dict):
            raise InputError(f"--set {key}: {part} is not a table; set it as a whole")


def _solver_entry(table: dict[str, Any], label: str) -> dict[str, Any] | None:
    solvers = table.get("solvers", [])
    solvers = table["solvers"] = solvers if isinstance(solvers, list) else [solvers]
    for at, entry in enumerate(solvers):
        entry = entry if isinstance(entry, dict) else {"method": entry}
        if canonical(str(entry.get("name", entry.get("method")))) == canonical(label):
            solvers[at] = entry
            return entry
    return None
