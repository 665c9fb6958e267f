"""Choosing the ventricle among a mask's labels or segments, and never by guessing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import InputError


def choose_label(mask_name: str, labels: NDArray[Any], wanted: int | str | None) -> int:
    values = [int(value) for value in np.unique(labels[labels != 0])]
    return values[choose_segment(mask_name, [*map(str, values)], wanted)]


def choose_segment(
    mask_name: str, names: Sequence[str], wanted: int | str | None, other_names: Sequence[str | None] = ()
) -> int:
    """The index of the only one, or of the one called ``wanted`` in ``names`` or else in ``other_names``."""
    if not names:
        raise InputError(f"The mask '{mask_name}' is empty: no voxel is labelled.")
    listed = ", ".join(names[:12]) + ", ..." * (len(names) > 12)
    if wanted is None and len(names) > 1:
        raise InputError(f"The mask '{mask_name}' has several labels ({listed}); say which is the left ventricle.")
    if wanted is None:
        return 0
    for candidates in (names, other_names):
        found = [
            index for index, name in enumerate(candidates) if str(name).casefold() == str(wanted).strip().casefold()
        ]
        if len(found) > 1:
            raise InputError(
                f"The mask '{mask_name}' has more than one segment '{wanted}'; choose it by a name of its own."
            )
        if found:
            return found[0]
    raise InputError(f"The mask '{mask_name}' has no label '{wanted}'; it has {listed}.")
