"""Finding the frames of a clip on which a mask sequence was drawn."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .grid import Floats
from .timing import SECONDS_BY_UNIT

_ROUNDING_IN_A_TIME = 0.25  # frame intervals


@dataclass(frozen=True)
class MaskTimes:
    """The time of every item in a mask's file, and which of the items are drawn.

    Slicer labels a sequence's index as seconds even where it counts frames, so the unit alone settles nothing.
    """

    values: tuple[float, ...]
    unit: str
    drawn: tuple[int, ...]

    def likely_frames(self) -> tuple[int, ...]:
        """With no clip to hold them against: whole numbers that skip some are frame numbers."""
        skips_frames = len(self.values) == 1 or np.diff(self.values).max() > 1
        if self._could_count_frames and skips_frames and self.unit != "ms":
            return tuple(int(self.values[item]) for item in self.drawn)
        return self.drawn

    def frames_in(self, count: int, times: Sequence[float] | None, unit: str) -> tuple[int, ...] | None:
        """The frame of each drawn item, in a clip of ``count`` frames. None if some item has none."""
        if len(self.values) == count:
            return self.drawn
        own_times = np.take(self.values, self.drawn)
        if times is not None and count > 1:
            counts_frames = self._could_count_frames and not self.unit and not _are_whole(times)
            frames = None if counts_frames else self._match(own_times, np.array(times), unit)
            if frames is not None:
                return frames
        if self._could_count_frames and own_times.max() < count:
            return tuple(int(time) for time in own_times)
        return None

    @property
    def _could_count_frames(self) -> bool:
        return _are_whole(self.values) and min(self.values) >= 0 and len(set(self.values)) == len(self.values)

    def _match(self, own_times: Floats, clip_times: Floats, clip_unit: str) -> tuple[int, ...] | None:
        tolerance = _ROUNDING_IN_A_TIME * float(np.median(abs(np.diff(clip_times))))
        if self._could_count_frames:
            tolerance = min(tolerance, 1)  # or frame 4 would pass for 0 ms
        if self.unit in SECONDS_BY_UNIT and clip_unit in SECONDS_BY_UNIT:
            own_times = own_times * SECONDS_BY_UNIT[self.unit] / SECONDS_BY_UNIT[clip_unit]
        distances = abs(own_times[:, None] - clip_times)
        frames = distances.argmin(1)
        if distances.min(1).max() >= tolerance or len(set(frames)) < len(frames):
            return None
        return tuple(frames.tolist())


def _are_whole(values: Sequence[float]) -> bool:
    return all(float(value).is_integer() for value in values)
