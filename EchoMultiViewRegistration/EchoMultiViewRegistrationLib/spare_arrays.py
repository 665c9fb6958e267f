"""Memory that waits for a view's frames.

The engine takes a clip as one array, and a sequence holds each frame apart. Copying them is quick, but getting fresh
memory from the system for the copy can take longer than the registration.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Layout = tuple[tuple[int, ...], np.dtype[Any]]  # an array's shape and type

_spares: dict[Layout, list[NDArray[Any]]] = {}


def layout_of(frames: Sequence[NDArray[Any]]) -> Layout:
    return (len(frames), *frames[0].shape), np.result_type(*{frame.dtype for frame in frames})


def keep_spares(arrays: Sequence[NDArray[Any]]) -> None:
    """In place of any earlier ones."""
    _spares.clear()
    for array in arrays:
        _spares.setdefault((array.shape, array.dtype), []).append(array)


def stacked(frames: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """A copy as one array, in a spare one if that fits. It suits any thread."""
    try:
        spare = _spares[layout_of(frames)].pop()
    except LookupError:
        return np.stack(frames)
    return np.stack(frames, out=spare)
