"""Putting a folder's frames in order, by the numbers in their names."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core.errors import InputError

# In 't0.25' the digits are one number, and in 'scan1.25' perhaps two.
_WHOLE_NUMBER = re.compile(r"(\d+)")
_DECIMAL_NUMBER = re.compile(r"(\d+(?:[.,p]\d+)?)")
_SMALLEST_GAP = 1.5  # usual steps


@dataclass(frozen=True)
class FrameOrder:
    paths: list[Path]
    numbers: tuple[float, ...]  # counted from the first

    @property
    def unevenness(self) -> float:
        steps = np.diff(self.numbers)
        return float(steps.max() / steps.min()) if len(steps) else 1.0

    def gaps(self) -> list[int]:
        """The frames after which some seem to be missing."""
        steps = np.diff(self.numbers)
        if not len(steps):
            return []
        usual_step = np.quantile(steps, 0.5, method="lower")
        return np.flatnonzero(steps > _SMALLEST_GAP * usual_step).tolist()


def order_frames(folder: Path, paths: list[Path]) -> FrameOrder:
    """Of the ways to read the numbers, the one that spaces the frames most evenly."""
    patterns = [pattern for pattern in (_WHOLE_NUMBER, _DECIMAL_NUMBER) if _differ_only_in_numbers(paths, pattern)]
    if not patterns:
        raise InputError(
            f"The images in '{folder}' differ in more than their numbers; keep only one clip's frames there."
        )
    orders = [order for pattern in patterns if (order := _order_by(paths, pattern))]
    if not orders:
        raise InputError(
            f"The images in '{folder}' are numbered as several clips; "
            "keep one clip's frames there, told apart by one number."
        )
    return min(orders, key=lambda order: order.unevenness)


def _differ_only_in_numbers(paths: list[Path], pattern: re.Pattern[str]) -> bool:
    return len({pattern.sub("0", path.name.casefold()) for path in paths}) == 1


def _order_by(paths: list[Path], pattern: re.Pattern[str]) -> FrameOrder | None:
    """By the first number that varies. None if that repeats, as it does in view1_frame1 and view1_frame2."""
    numbers_by_file = [[_value(text) for text in pattern.findall(path.name.casefold())] for path in paths]
    varying = (numbers for numbers in zip(*numbers_by_file, strict=True) if len(set(numbers)) > 1)
    numbers = next(varying, (0.0,) * len(paths))
    if len(set(numbers)) < len(paths):
        return None
    in_order = sorted(zip(numbers, paths, strict=True))
    first = min(numbers)
    return FrameOrder([path for _, path in in_order], tuple(float(number - first) for number, _ in in_order))


def _value(text: str) -> float:
    """Whole numbers stay exact: a time stamp or a UID has more digits than a float."""
    return int(text) if text.isdecimal() else float(re.sub("[,p]", ".", text))
