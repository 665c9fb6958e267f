"""Pictures of views in three planes through the heart. They show no header text, so nothing about the patient."""

from __future__ import annotations

import io
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw, ImageFont

from ..core.clip import Clip
from ..core.grid import Grid, Matrix, affine
from ..core.result import Result
from ..core.timing import Timing, nearest_frame
from ..numerics.sampler import Sampler, all_points
from ..numerics.tensors import CPU, to_array, to_tensor
from ..preparation.statistics import inspect_clip

GREEN, MAGENTA = np.array([0, 1.0, 0]), np.array([1.0, 0, 1.0])
_GAINED = np.array([1.0, 0.7, 0.15])
_TILE, _MARGIN, _LINE = 300, 12, 22  # pixels
_PLANES = ((0, 2), (1, 2), (0, 1))  # the grid's axes that run across and down

Tile = NDArray[np.float32]


@dataclass(frozen=True)
class Row:
    caption: str
    tiles: Sequence[Tile]  # RGB, 0..1


def planes_through(grid: Grid, point: ArrayLike) -> list[Grid]:
    """Square slices along the grid's axes, all at one scale, each wide enough for the whole grid."""
    pixel = 1.04 * (grid.size * grid.spacing).max() / _TILE
    planes = []
    for across, down in _PLANES[-1:] if grid.is_planar else _PLANES:
        axes = grid.direction[:, [across, down, 3 - across - down]]
        middle = grid.centre + axes[:, 2] * (axes[:, 2] @ np.subtract(point, grid.centre))
        planes.append(
            Grid((1, _TILE, _TILE), affine(axes * pixel, middle - axes[:, :2].sum(1) * pixel * (_TILE - 1) / 2))
        )
    return planes


class Cutter:
    """Cuts planes out of a clip's end-diastolic frame, with brightness from 0 to 1."""

    def __init__(self, clip: Clip, timing: Timing | None = None) -> None:
        statistics = inspect_clip(clip)
        frame = statistics.clip.frames[nearest_frame(clip.frame_positions, timing, 0.0) if timing else 0]
        volume = statistics.without_nan(to_tensor(frame), frame)
        self._low, self._span = statistics.darkest, (statistics.brightest - statistics.darkest) or 1
        self._grid = clip.grid
        self._sampler = Sampler(
            [volume.where(volume != statistics.padding, self._low) - self._low], Grid(frame.shape, np.eye(4))
        )

    def __call__(self, planes: Sequence[Grid], to_fixed: Matrix | None = None) -> list[Tile]:
        to_index = np.linalg.inv((np.eye(4) if to_fixed is None else to_fixed) @ self._grid.index_to_world)
        samples = (self._sampler.at(all_points(plane.moved(to_index), CPU)) for plane in planes)
        return [(to_array(values) / self._span).reshape(_TILE, _TILE, 1).clip(0, 1) for values in samples]


def overlay_rows(fixed: Clip, moving: Clip, result: Result) -> tuple[Row, Row]:
    """Before and after. The fixed view is green and the moving one magenta, so agreement is grey."""
    planes = planes_through(fixed.grid, result.heart_centre or fixed.grid.centre)
    green, magenta = Cutter(fixed, result.fixed_timing)(planes), Cutter(moving, result.moving_timing)
    before, after = (
        Row(caption, [f * GREEN + m * MAGENTA for f, m in zip(green, magenta(planes, pose), strict=True)])
        for caption, pose in (("Before", result.before), ("After", result.moving_to_fixed))
    )
    return before, after


def draw_result(fixed: Clip, moving: Clip, result: Result) -> Image.Image:
    verdict = "Reliable" if result.reliable else "DOUBTFUL"
    heading = f"{fixed.name} (green) and {moving.name} (magenta)\n{verdict}. {result.reason}"
    return draw_sheet(heading, overlay_rows(fixed, moving, result), "white" if result.reliable else "orange")


def small_overlay(fixed: Clip, moving: Clip, result: Result) -> bytes:
    """As a JPEG of half the size, for a page that shows many."""
    file = io.BytesIO()
    draw_sheet("", overlay_rows(fixed, moving, result)).reduce(2).save(file, "JPEG", quality=85)
    return file.getvalue()


def draw_fusion(fixed: Clip, fused: Clip, result: Result, gain: float) -> Image.Image:
    """``fused`` is one frame, at end-diastole."""
    planes = planes_through(fused.grid, result.heart_centre or fixed.grid.centre)
    alone, together = Cutter(fixed, result.fixed_timing)(planes), Cutter(fused)(planes)
    gained = [np.where(old > 0, new, new * _GAINED) for old, new in zip(alone, together, strict=True)]
    rows = Row(f"{fixed.name} alone", alone), Row("Fused", together), Row("What fusion adds, in amber", gained)
    return draw_sheet(f"The fused field of view is {gain:.2f} times that of {fixed.name}.", rows)


def draw_sheet(heading: str, rows: Sequence[Row], colour: str = "white") -> Image.Image:
    width = _MARGIN + max(2, *(len(row.tiles) for row in rows)) * (_TILE + _MARGIN)
    lines = [line for part in heading.splitlines() for line in textwrap.wrap(part, width // 9)]
    top = _MARGIN + len(lines) * _LINE
    sheet = Image.new("RGB", (width, top + len(rows) * (_TILE + _LINE + _MARGIN) + _MARGIN), (24, 24, 28))
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(16)
    for number, line in enumerate(lines):
        draw.text((_MARGIN, _MARGIN + number * _LINE), line, colour, font)
    for number, row in enumerate(rows):
        y = top + _MARGIN + number * (_TILE + _LINE + _MARGIN)
        draw.text((_MARGIN, y), row.caption, "lightgrey", font)
        for column, tile in enumerate(row.tiles):
            pixels = (np.broadcast_to(tile, (_TILE, _TILE, 3)) * 255).round().astype(np.uint8)
            sheet.paste(Image.fromarray(pixels), (_MARGIN + column * (_TILE + _MARGIN), y + _LINE))
    return sheet
