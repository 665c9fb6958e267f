"""What the heart does in each frame of a clip."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .grid import Floats, Matrix
from .timing import beats_between

END_SYSTOLE = 0.5  # its phase
_SMALLEST_STEP = 0.04  # of contraction between two frames; less is noise
_JUST_PAST = 1.25  # steps; frames that were paired through a third view can be a whole one off


@dataclass(frozen=True)
class Beat:
    """The frames of its end-diastole and of the end-systole that follows; ``None`` for one outside the clip."""

    end_diastole: int | None
    end_systole: int | None


@dataclass(frozen=True, eq=False)
class Rhythm:
    """The arrays have an entry for each frame. Phase and contraction are NaN in a black or corrupt one."""

    phases: Floats  # 0 at end-diastole, 0.5 at end-systole, and on to 1 while the heart fills
    contraction: Floats  # 0 at end-diastole, 1 at a usual end-systole
    drift: Floats  # (frames, 3): how far breathing or the probe has carried the heart from its mean position, LPS mm
    beats: tuple[Beat, ...]

    def moved(self, matrix: Matrix) -> Rhythm:
        return replace(self, drift=self.drift @ matrix[:3, :3].T)


def blend_between_frames(pairing: Floats, fixed: Rhythm, moving: Rhythm) -> Floats:
    """Share each weight with the frame before or after, where the fixed frame's contraction lies between the two."""
    rows, nearest = np.nonzero(pairing)
    neighbours = (nearest + np.array([[-1], [1]])).clip(0, pairing.shape[1] - 1)  # (2, pairs)
    shortfall = fixed.contraction[rows] - moving.contraction[nearest]
    steps = moving.contraction[neighbours] - moving.contraction[nearest]
    parts = np.divide(shortfall, steps, out=np.zeros(steps.shape), where=abs(steps) > _SMALLEST_STEP)
    parts = np.where((parts > 0) & (parts <= _JUST_PAST), np.minimum(parts, 1), 0)
    # At a turning point both neighbours bracket it. The one nearer in phase moves the same way.
    phase_gaps = np.where(parts > 0, beats_between(moving.phases[neighbours], fixed.phases[rows]), np.inf)
    side, pairs = phase_gaps.argmin(0), np.arange(len(rows))
    shared = pairing[rows, nearest] * parts[side, pairs]
    blended = pairing.copy()
    blended[rows, nearest] -= shared
    np.add.at(blended, (rows, neighbours[side, pairs]), shared)
    return blended
