"""Read a Matrix Market file, in which every number must be understood whole."""

import io
import re
from typing import IO, Any

from ampsolvers.component import InputError, require
from ampsweep.spec import matrix_text

_INDEX = r"\d+"
_WHOLE = r"[-+]?\d+(?:\.0*)?(?:[eE][-+]?0+)?"
#: What follows the row and the column of an entry, by the field that the banner names.
_VALUES = {
    "real": [matrix_text.NUMBER],
    "double": [matrix_text.NUMBER],
    "integer": [_WHOLE],
    "unsigned-integer": [_WHOLE],
    "pattern": [],
}


def read(file: IO[bytes]) -> Any:
    """SciPy drops the rest of a line at a character it does not know, so each is checked first."""
    import scipy.io  # slow to import

    with io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace") as lines:
        banner = lines.readline()
        words = banner.lower().split()
        require(len(words) >= 5, "line 1 must be like %%MatrixMarket matrix array real general")
        layout, field = words[2:4]
        require(field in _VALUES, f"its entries are {field}; only real problems are supported")
        wanted = [_INDEX, _INDEX] * (layout == "coordinate") + _VALUES[field]
        entry = re.compile(r"\s+".join(wanted), re.ASCII)
        checked = io.BytesIO()
        checked.write(banner.encode())
        is_entry = False  # the first line of numbers is the size
        for number, line in enumerate(lines, 2):
            text = re.split("(?:^|[ \t])%", line)[0].strip() if "%" in line else line.strip()
            if text and is_entry and not entry.fullmatch(text):
                raise InputError(f"line {number}: {_fault(text, wanted, f'{layout} {field}')}")
            is_entry = is_entry or bool(text)
            checked.write(f"{text}\n".encode())
    checked.seek(0)
    return scipy.io.mmread(checked, spmatrix=False)


def _fault(text: str, wanted: list[str], kind: str) -> str:
    cells = text.split()
    for cell, pattern in zip(cells, wanted, strict=False):
        if not re.fullmatch(matrix_text.NUMBER, cell, re.ASCII):
            return matrix_text.not_a_number(cell)
        if not re.fullmatch(pattern, cell, re.ASCII):
            return f"{cell!r} must be a whole number, since line 1 says {kind}"
    return f"{text[:80]!r} has {len(cells)} values, and {kind} takes {len(wanted)} to a line"
