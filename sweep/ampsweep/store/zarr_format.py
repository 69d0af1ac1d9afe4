"""Single arrays of a Zarr v3 group. Only this module touches Zarr.

Each is opened as a root of its own. Zarr then writes nothing above it, and makes no hard links.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ampsolvers.component import Array
from ampsweep.spec.study import Study

#: An array's metadata and its chunks. Anything else in its folder is not Zarr's.
METADATA, CHUNKS = "zarr.json", "c"
#: What Zarr raises for a chunk that it cannot decode. An unreachable one gives other errors.
UNREADABLE = RuntimeError, ValueError

_CHUNK_CELLS = 20_000
_CHUNK_TRACE_VALUES = 2_000_000
_CODEC: Any = {"name": "zstd", "configuration": {"level": 1, "checksum": True}}


def _store(place: Path | str) -> Any:
    """A path, or a URL. Cached listings would miss what has been written since."""
    if isinstance(place, Path):
        return zarr.storage.LocalStore(place)
    return zarr.storage.FsspecStore.from_url(place, {"use_listings_cache": False})


def chunk_shape(study: Study) -> tuple[int, ...]:
    """Runs go trial by trial, so a chunk holds whole trials where it can."""
    room = min(_CHUNK_CELLS, _CHUNK_TRACE_VALUES // max(study.traces, 1)) or 1
    sizes = list(study.shape[:-1])
    while math.prod(sizes) > room:
        widest = int(np.argmax(sizes))
        sizes[widest] = -(-sizes[widest] // 2)
    return (*sizes, min(room // math.prod(sizes), study.trials))


def open_array(place: Path | str, metadata: dict[str, Any]) -> Any:
    return zarr.Array.from_dict(zarr.storage.StorePath(_store(place)), metadata)


def create_array(
    place: Path | str,
    *,
    like: Array,
    dims: tuple[str, ...],
    attrs: dict[str, Any],
    chunks: tuple[int, ...] | None = None,
) -> Any:
    """An array of the shape and type of `like`, with nothing in it yet."""
    return zarr.create_array(
        _store(place),
        shape=like.shape,
        dtype=like.dtype,
        chunks=chunks or "auto",
        fill_value=np.nan if like.dtype.kind in "fc" else None,
        compressors=[_CODEC],
        dimension_names=dims,
        attributes=attrs,
        zarr_format=3,
    )


def group(attrs: dict[str, Any], members: dict[str, Any] | None = None) -> dict[str, Any]:
    """A group's metadata, with that of all its `members` if it is consolidated."""
    metadata: dict[str, Any] = {"attributes": attrs, "zarr_format": 3, "node_type": "group"}
    if members is not None:
        inline = {"kind": "inline", "must_understand": False, "metadata": members}
        metadata["consolidated_metadata"] = inline
    return metadata


def kind_of(metadata: Any) -> str | None:
    """ "array" or "group", or None for anything that is not Zarr v3 metadata."""
    if isinstance(metadata, dict) and metadata.get("zarr_format") == 3:
        return metadata.get("node_type")
    return None
