"""What a legend lists: the labelled things that can be seen inside some panel's frame."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import Collection
from matplotlib.container import ErrorbarContainer
from matplotlib.lines import Line2D
from matplotlib.path import Path

#: How Matplotlib labels what has no label. A user's label may start with an underscore too.
_UNLABELLED = "_child", "_nolegend", "_container"
#: A mark on the frame itself is inside it, to this many pixels.
_ON_THE_FRAME = 0.01


def entries(axes: Iterable[Axes]) -> dict[str, Any]:
    """By label, the first artist that shows."""
    found: dict[str, Any] = {}
    for ax in axes:
        ax.autoscale_view()
        artists: list[Any] = [*ax.lines, *ax.collections, *ax.containers]
        for artist in artists:
            label = str(artist.get_label())
            if label not in found and not label.startswith(_UNLABELLED) and _shows(artist, ax):
                found[label] = artist
    return found


def _shows(artist: Line2D | Collection | ErrorbarContainer, ax: Axes) -> bool:
    frame = ax.bbox.padded(_ON_THE_FRAME)
    if isinstance(artist, ErrorbarContainer):
        return _shows(artist.lines[0], ax)
    if isinstance(artist, Collection):
        areas = [path.transformed(artist.get_transform()) for path in artist.get_paths()]
        return any(it.get_extents().height > 0 and it.intersects_bbox(frame) for it in areas)
    points = artist.get_transform().transform(artist.get_xydata())
    known = np.isfinite(points).all(1)
    inside = known & (frame.min <= points).all(1) & (points <= frame.max).all(1)
    if artist.get_marker() not in ("None", "") and inside.any():
        return True
    starts = np.flatnonzero(known[:-1] & known[1:] & (artist.get_linestyle() != "None"))
    return any(Path(points[at : at + 2]).intersects_bbox(frame, filled=False) for at in starts)
