"""What the user should know about a pairing."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from .paired_views import PairedViews

_MOST_LISTED = 12


def pairing_notes(pair: PairedViews) -> Iterator[str]:
    pairing = pair.pairing
    for view, rhythm in ((pair.fixed, pairing.fixed), (pair.moving, pairing.moving)):
        if not view.statistics.usable.all():
            yield f"Left out of '{view.name}' as black or corrupt: {_frames(~view.statistics.usable)}."
        if rhythm.drift.any():
            furthest = view.scale * np.linalg.norm(rhythm.drift, axis=1).max()
            yield f"The heart drifts by up to {furthest:.0f} mm in '{view.name}'; the pose is the mean one."
    is_unpaired = pair.fixed.statistics.usable & ~pairing.weights.any(1)
    if is_unpaired.any():
        yield (
            f"'{pair.moving.name}' never shows the heart as '{pair.fixed.name}' does in {_frames(is_unpaired)}, "
            "so it is left out there."
        )


def _frames(is_chosen: NDArray[np.bool_]) -> str:
    numbers = np.flatnonzero(is_chosen)
    if len(numbers) > _MOST_LISTED:
        return f"{len(numbers)} of its {len(is_chosen)} frames"
    return f"frame {numbers[0]}" if len(numbers) == 1 else f"frames {', '.join(map(str, numbers))}"
