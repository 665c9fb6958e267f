"""A plot of both views' contraction curves, with a line between each two frames that are paired."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..core.grid import Floats
from ..core.result import Result
from ..core.rhythm import Rhythm
from . import wording
from .pictures import BACKGROUND

# In pixels. Pillow draws jagged lines, so the plot is drawn larger and then reduced.
_ENLARGEMENT = 2
_WIDTH, _HEIGHT = 948, 480
_LEFT, _RIGHT = 100, 30
_FIXED_TOP, _MOVING_TOP = 44, 308
_CURVE_HEIGHT = 100
_AXIS_GAP = 17
_TEXT_GAP = 12
_DOT_RADIUS = 3.5
_FONT_SIZE = 14
_MOST_TICKS = 20
_LONGEST_TITLE = 120  # letters

_GRID = (62, 62, 70)
_TEXT = (200, 200, 205)
_FIXED = (80, 220, 100)
_MOVING = (235, 105, 235)
_UNPAIRED = (255, 165, 0)
_FAINTEST_LINK, _STRONGEST_LINK = 70, 210  # opacity, of 255

Colour = tuple[int, ...]


def draw_pairing(result: Result) -> Image.Image | None:
    """``None`` for a result that has no pairing, such as one of format 1."""
    pairing = result.frame_pairing
    if pairing is None or result.fixed_rhythm is None or result.moving_rhythm is None:
        return None
    canvas = _Canvas()
    fixed = _Track(result.fixed_rhythm, _FIXED_TOP, _FIXED)
    moving = _Track(result.moving_rhythm, _MOVING_TOP, _MOVING)
    fixed_axis = _FIXED_TOP + _CURVE_HEIGHT + _AXIS_GAP + _TEXT_GAP
    moving_axis = _MOVING_TOP - _AXIS_GAP - _TEXT_GAP

    for fixed_frame, moving_frame in np.argwhere(pairing > 0):
        opacity = _FAINTEST_LINK + (_STRONGEST_LINK - _FAINTEST_LINK) * pairing[fixed_frame, moving_frame]
        ends = [(fixed.x[fixed_frame], fixed_axis), (moving.x[moving_frame], moving_axis)]
        canvas.line(ends, (*_TEXT, int(opacity)))
    is_paired = pairing.any(1)
    fixed.draw(canvas, fixed_axis, fixed_axis - _TEXT_GAP, unpaired=np.flatnonzero(~is_paired).tolist())
    moving.draw(canvas, moving_axis, moving_axis + _TEXT_GAP, unpaired=[])

    canvas.text(_AXIS_GAP, 20, _title(result.fixed_view.name, fixed.rhythm), _FIXED)
    canvas.text(_AXIS_GAP, _HEIGHT - 48, _title(result.name, moving.rhythm), _MOVING)
    key = f"Lines join the paired frames: {is_paired.sum()} of the fixed view's {len(pairing)} have a partner."
    canvas.text(_AXIS_GAP, _HEIGHT - 22, key if is_paired.all() else f"{key} The others are orange.", _TEXT)
    return canvas.image.reduce(_ENLARGEMENT)


class _Canvas:
    """Takes the pixels of the finished plot."""

    def __init__(self) -> None:
        self.image = Image.new("RGB", (_WIDTH * _ENLARGEMENT, _HEIGHT * _ENLARGEMENT), BACKGROUND)
        self._draw = ImageDraw.Draw(self.image, "RGBA")
        self._font = ImageFont.load_default(_FONT_SIZE * _ENLARGEMENT)

    def line(self, points: Sequence[tuple[float, float]], colour: Colour, width: int = 1) -> None:
        self._draw.line([(x * _ENLARGEMENT, y * _ENLARGEMENT) for x, y in points], colour, width * _ENLARGEMENT)

    def dot(self, x: float, y: float, colour: Colour, radius: float = _DOT_RADIUS) -> None:
        self._draw.ellipse([_ENLARGEMENT * edge for edge in (x - radius, y - radius, x + radius, y + radius)], colour)

    def text(self, x: float, y: float, text: str, colour: Colour, anchor: str = "lm") -> None:
        self._draw.text((x * _ENLARGEMENT, y * _ENLARGEMENT), text, colour, self._font, anchor)


@dataclass(frozen=True)
class _Track:
    """One view's curve, over its frames."""

    rhythm: Rhythm
    top: int
    colour: Colour

    @property
    def x(self) -> Floats:
        count = len(self.rhythm.contraction)
        return _LEFT + (np.arange(count) + 0.5) / count * (_WIDTH - _LEFT - _RIGHT)

    def y(self, contraction: float) -> float:
        """The scale holds 0 to 1, and whatever a strong beat adds."""
        values = [0, 1, *self.rhythm.contraction]
        lowest, highest = np.nanmin(values), np.nanmax(values)
        return float(self.top + _CURVE_HEIGHT * (highest - contraction) / (highest - lowest))

    def draw(self, canvas: _Canvas, axis: float, numbers: float, unpaired: list[int]) -> None:
        """``axis`` and ``numbers`` are the heights of the frames' marks and of their numbers."""
        for level, label in ((0, "diastole"), (1, "systole")):
            canvas.line([(_LEFT, self.y(level)), (_WIDTH - _RIGHT, self.y(level))], _GRID)
            canvas.text(_LEFT - _AXIS_GAP, self.y(level), label, _TEXT, "rm")
        canvas.text(_LEFT - _AXIS_GAP, numbers, "frame", _TEXT, "rm")

        points = [(x, self.y(value)) for x, value in zip(self.x, self.rhythm.contraction, strict=True)]
        is_known = np.isfinite(self.rhythm.contraction)  # a black or corrupt frame leaves a gap
        for frame in np.flatnonzero(is_known[:-1] & is_known[1:]).tolist():
            canvas.line(points[frame : frame + 2], self.colour, width=2)
        tick_step = int(np.ceil(len(points) / _MOST_TICKS))
        for frame, (x, y) in enumerate(points):
            colour = _UNPAIRED if frame in unpaired else self.colour
            canvas.dot(x, axis, colour, radius=2)
            if is_known[frame]:
                canvas.dot(x, y, colour)
            if frame % tick_step == 0:
                canvas.text(x, numbers, str(frame), _TEXT, "mm")


def _title(name: str, rhythm: Rhythm) -> str:
    return textwrap.shorten(f"{name}: {wording.beats(rhythm)}", _LONGEST_TITLE, placeholder=" ...")
