"""What the heart does in each frame of a clip."""

from __future__ import annotations

from dataclasses import dataclass, replace

from .grid import Floats, Matrix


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
