"""Choosing the ventricle among a mask's labels or segments, and never by guessing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import InputError

_MOST_NAMES_LISTED = 12
_MOST_LABELS = 16
_MOST_EDGES_IN_A_LABEL_MAP = 0.1  # the share of neighbouring voxels that differ


def is_label_map(frames: NDArray[Any]) -> bool:
    """Flat regions of a few values, which no recording is. The first frame that is not blank decides."""
    frame = next((frame for frame in frames if frame.min() != frame.max()), None)
    if frame is None or len(np.unique(frame[len(frame) // 2])) > _MOST_LABELS:  # one slice clears a recording
        return False
    edges = frame[..., 1:] != frame[..., :-1]
    return bool(edges.mean() < _MOST_EDGES_IN_A_LABEL_MAP) and len(np.unique(frame)) <= _MOST_LABELS


def choose_label(mask_name: str, labels: NDArray[Any], wanted: int | str | None) -> int:
    values = [int(value) for value in np.unique(labels[labels != 0])]
    names = [str(value) for value in values]
    return values[choose_segment(mask_name, names, wanted)]


def choose_segment(
    mask_name: str, names: Sequence[str], wanted: int | str | None, other_names: Sequence[str | None] = ()
) -> int:
    """The index of the only one, or of the one called ``wanted`` in ``names`` or else in ``other_names``."""
    if not names:
        raise InputError(f"The mask '{mask_name}' is empty: no voxel is labelled.")
    listed = ", ".join(names[:_MOST_NAMES_LISTED])
    if len(names) > _MOST_NAMES_LISTED:
        listed += ", ..."
    if wanted is None and len(names) > 1:
        raise InputError(f"The mask '{mask_name}' has several labels ({listed}); say which is the left ventricle.")
    if wanted is None:
        return 0
    wanted_name = str(wanted).strip().casefold()
    for candidates in (names, other_names):
        found = [index for index, name in enumerate(candidates) if str(name).casefold() == wanted_name]
        if len(found) > 1:
            raise InputError(
                f"The mask '{mask_name}' has more than one segment '{wanted}'; choose it by a name of its own."
            )
        if found:
            return found[0]
    raise InputError(f"The mask '{mask_name}' has no label '{wanted}'; it has {listed}.")
