"""A leased store and its results in memory, which `flush` keeps in step."""

import errno
import math
import time
from collections.abc import Callable, Mapping

import numpy as np

from ampsolvers.component import Array
from ampsweep.store.lease import Lease
from ampsweep.store.reading import Chunk, Source, region
from ampsweep.store.results import Results

#: Seconds between saves, and at most between attempts while the storage is failing.
FLUSH_EVERY, LONGEST_PAUSE = 2.0, 30.0
#: Seconds of failing after which a run ends. The results wait in memory until then.
PATIENCE = 900.0
#: Waiting does not mend these.
_LASTING = errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EFBIG


class Store:
    def __init__(self, source: Source, lease: Lease, results: Results, *, is_new: bool) -> None:
        self.results = results
        #: It was just created, or rebuilt for a changed study.
        self.is_new = is_new
        self._location, self._lease, self._size = source.location, lease, source.chunk_size
        self._arrays = {name: source.array(name) for name in results.arrays}
        self._dirty: set[Chunk] = set(source.damaged)
        self._due, self._pause = time.monotonic() + FLUSH_EVERY, FLUSH_EVERY
        self._failing_since: float | None = None

    def record(self, cells: Array, values: Mapping[str, Array]) -> None:
        self.results.record(cells, values)
        shape = self.results.study.shape
        grid = [math.ceil(length / step) for length, step in zip(shape, self._size, strict=True)]
        where = [
            at // step for at, step in zip(np.unravel_index(cells, shape), self._size, strict=True)
        ]
        chunks = np.unravel_index(np.unique(np.ravel_multi_index(where, grid)), grid)
        self._dirty.update(zip(*(at.tolist() for at in chunks), strict=True))

    def flush(self) -> None:
        """Write the changed chunks whole. A cell's `status` follows its values, never leads."""
        self._lease.check()
        for chunk in sorted(self._dirty):
            part = region(chunk, self._size)
            for name, array in self._arrays.items():
                array[part] = self.results.stored(name, part)
            self._dirty.remove(chunk)
        self._lease.check()  # had it moved meanwhile, some chunks would have missed it

    def save_if_due(self, say: Callable[[str], None]) -> None:
        if time.monotonic() >= self._due:
            self._try_to_flush(say, PATIENCE)

    def save(self, say: Callable[[str], None], *, hurried: Callable[[], bool]) -> None:
        """Save now, and wait out a fault of the storage unless in a hurry."""
        while not self._try_to_flush(say, 0 if hurried() else PATIENCE):
            while time.monotonic() < self._due and not hurried():
                time.sleep(0.1)

    def _try_to_flush(self, say: Callable[[str], None], patience: float) -> bool:
        started = time.monotonic()
        try:
            self.flush()
        except Exception as error:
            self._failing_since = self._failing_since or started
            lasting = isinstance(error, PermissionError) or getattr(error, "errno", 0) in _LASTING
            passing = self._location.is_fault(error) and not lasting
            if not passing or time.monotonic() - self._failing_since >= patience:
                raise
            self._pause = min(2 * self._pause, LONGEST_PAUSE)
            say(
                f"Cannot save to {self._location.name} ({error}); trying again in {self._pause:g} s"
            )
        else:
            if self._failing_since:
                say(f"{self._location.name} is saved again")
            self._failing_since, self._pause = None, FLUSH_EVERY
        self._due = time.monotonic() + self._pause
        return self._failing_since is None
