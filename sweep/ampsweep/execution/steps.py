"""The messages about a batch that pass between a Dask worker and whatever solves its cells.

A step is the draw of one matrix, or one call of a solver. Cells are flat indices.
"""

from typing import Any, NamedTuple

from numpy.typing import NDArray


class Request(NamedTuple):
    cells: NDArray[Any]
    #: Solve one cell at a time.
    alone: bool = False
    #: The worker already holds results that wait for these.
    holding: bool = False


class Began(NamedTuple):
    """A step begins. If the process dies now, these cells are the suspects."""

    cells: NDArray[Any]
    #: The seconds after which to give the step up, so that other cells' results get out.
    patience: float
    #: The indices are those of one cell, repeated along another solver's option.
    alone: bool


class Solved(NamedTuple):
    cells: NDArray[Any]
    values: dict[str, NDArray[Any]]
    #: Since the last result, draws included.
    seconds: float


class Abandoned(BaseException):
    """The run no longer wants this batch. No `except Exception` in a solver may swallow that."""
