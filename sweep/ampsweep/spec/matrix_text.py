"""Read a matrix from CSV or text. What could be either labels or data is refused, not guessed."""

import csv
import io
import itertools
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, NamedTuple

import numpy as np

from ampsolvers.component import Array, InputError, require

NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"

#: A failed number in any notation, or a mark for a missing one. Neither may pass for a label.
_NO_NAME = re.compile(
    r"[\W_]*(\d[\W\d_]*([de][\W\d]*)?)?|[-+]?(nan|inf|infinity)|<?n/?a>?|null|none|missing"
    r"|true|false|#n/a|#.*[!?]",
    re.IGNORECASE,
)


class _Row(NamedTuple):
    line: int
    cells: list[str]


def read(file: IO[bytes]) -> Array:
    """The numbers, without a header row and a column of labels where those are plainly such."""
    with io.TextIOWrapper(file, encoding="utf-8-sig") as text:
        rows = _rows(_content(text))
        start = list(itertools.islice(rows, 2))
        require(start, "it holds no numbers")
        top, model = start[0], start[-1]
        header = top.cells if len(start) > 1 and _is_header(top.cells) else None
        # R's write.table gives its row names no place in the header.
        short_header = header is not None and len(header) == len(model.cells) - 1
        if not short_header:
            _check_width(model, top)
        # Whether the first column is data is known only at its end, so it is kept as text.
        first_column, others = [], []
        for row in itertools.chain(start[1:] if header else start, rows):
            _check_width(row, model)
            first_column.append(_Row(row.line, row.cells[:1]))
            others.append(_numbers(row, skip=1))
    labels = [row.cells[0] for row in first_column]
    numbered = labels == [str(number) for number in range(1, len(labels) + 1)]
    if short_header and not (numbered or _counts(labels) or _are_names(labels)):
        raise InputError(_unequal(model, top))
    empty_corner = header is not None and not header[0]
    labelled = empty_corner or short_header or _are_names(labels)
    if labelled:
        matrix = np.array(others)
    else:
        matrix = np.column_stack([[_numbers(row) for row in first_column], others])
        _refuse_count(labels, "the first column", "an index")
    if header is None:
        _refuse_count(top.cells[labelled:], f"line {top.line}", "a header")
    return matrix


def not_a_number(cell: str) -> str:
    """What is wrong with the cell, and what to do."""
    if not cell:
        return "a cell is empty; write 0 where zero is meant"
    if re.fullmatch(r"[-+]?[\d.]*,[\d,.]+([eE][-+]?\d+)?", cell):
        advice = "save it with decimal points, and without commas inside numbers"
    elif re.fullmatch(NUMBER, cell.upper().replace("D", "E")) and "D" in cell.upper():
        advice = "write its exponent with E"
    else:
        advice = "every entry must be finite and real, and written like -0.5 or 1e-8"
    return f"{cell[:80]!r} is not a number; {advice}"


def _content(text: Iterable[str]) -> Iterator[tuple[int, str]]:
    """The numbered lines that are neither blank nor comments."""
    octave_layout = []
    for number, line in enumerate(text, 1):
        if line.startswith(("# type: ", "# ndims: ")):
            octave_layout.append(line.strip())
            # Only a lone matrix is laid out as rows. A sparse one would pass for three columns.
            require(
                octave_layout == ["# type: matrix"],
                "it is in Octave's text format, which is read only where it holds one full real "
                "matrix and nothing else; in Octave, use save('-v7', 'design.mat', 'A')",
            )
        # The space tells a comment from a row that starts with #N/A.
        if line.strip(" \n") and not re.match(r"[#%]+( |$)", line):
            yield number, line.rstrip("\n")


def _rows(lines: Iterator[tuple[int, str]]) -> Iterator[_Row]:
    """Split into cells, without the empty rows and columns that spreadsheets leave at the end."""
    start = list(itertools.islice(lines, 2))
    # The second line if there is one, since a header's names may hold any punctuation.
    sample = re.sub(r'"[^"]*"', "", start[-1][1]) if start else ""
    delimiter = next((mark for mark in "\t;," if mark in sample), " ")
    width, gap = 0, None
    for number, line in itertools.chain(start, lines):
        text = " ".join(line.split()) if delimiter == " " else line
        (fields,) = csv.reader([text], delimiter=delimiter, skipinitialspace=True)
        cells = [field.strip() for field in fields]
        if not any(cells):
            gap = gap or number
            continue
        require(not (gap and width), f"line {gap}: every cell is empty; fill or delete that row")
        while len(cells) > width and not cells[-1]:
            cells.pop()
        width, gap = max(width, len(cells)), None
        yield _Row(number, cells)


def _numbers(row: _Row, skip: int = 0) -> Array:
    cells = row.cells[skip:]
    try:
        values = np.array(cells, dtype=float)
        # Python reads 1_2 as 12.
        if np.isfinite(values).all() and "_" not in "".join(cells):
            return values
    except ValueError:
        pass
    column, cell = next(
        (column, cell)
        for column, cell in enumerate(cells, skip + 1)
        if not (re.fullmatch(NUMBER, cell) and np.isfinite(float(cell)))
    )
    raise InputError(f"line {row.line}, column {column}: {not_a_number(cell)}")


def _is_header(cells: Sequence[str]) -> bool:
    """Names, or the empty corner and column numbers that pandas writes."""
    corner, *others = cells
    if not corner and _counts(others):
        return True
    return not any(map(_NO_NAME.fullmatch, cells if corner else others))


def _are_names(cells: Sequence[str]) -> bool:
    """Words that repeat are more likely a column of categories than the rows' names."""
    return len(set(cells)) == len(cells) and not any(map(_NO_NAME.fullmatch, cells))


def _counts(cells: Sequence[str]) -> bool:
    """Are these whole numbers that rise in equal steps, as an index does?"""
    if not all(map(str.isdecimal, cells)):
        return False
    steps = {int(after) - int(before) for before, after in itertools.pairwise(cells)}
    # Up to three entries do so by chance, but pandas numbers even two as 0, 1.
    telling = len(cells) > 3 or cells[:2] == ["0", "1"]
    return telling and len(steps) == 1 and min(steps) > 0


def _refuse_count(cells: Sequence[str], where: str, role: str) -> None:
    if _counts(cells):
        raise InputError(
            f"{where} counts {', '.join(cells[:3])}, …, so it may be {role}. If it is, delete it "
            "(in pandas, save with header=False, index=False). "
            f"If it is data, write its {cells[0]} as {cells[0]}.0"
        )


def _check_width(row: _Row, model: _Row) -> None:
    if len(row.cells) != len(model.cells):
        raise InputError(_unequal(row, model))


def _unequal(*rows: _Row) -> str:
    sizes = [
        f"line {line} ({textwrap.shorten(' '.join(cells), 60, placeholder=' …')}) has {len(cells)}"
        for line, cells in rows
    ]
    return (
        f"the rows differ in their number of cells: {sizes[0]}, and {sizes[1]}; fill or delete one"
    )
