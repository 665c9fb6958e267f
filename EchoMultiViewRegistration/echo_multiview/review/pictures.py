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
from ..core.timing import nearest_frame
from ..numerics.sampler import Sampler, all_points
from ..numerics.tensors import CPU, to_array, to_tensor
from ..preparation.statistics import inspect_clip
from . import wording

GREEN = np.array([0, 1.0, 0])
MAGENTA = np.array([1.0, 0, 1.0])
_GAINED = np.array([1.0, 0.7, 0.15])
BACKGROUND = (24, 24, 28)
_TILE = 300  # pixels, as are the next four
_MARGIN = 12
_LINE = 22
_FONT_SIZE = 16
_LETTER_WIDTH = 9
_TILE_OVER_GRID = 1.04  # leaves a rim
_PLANES = ((0, 2), (1, 2), (0, 1))  # the grid's axes that run across and down

Tile = NDArray[np.float32]


@dataclass(frozen=True)
class Row:
    caption: str
    tiles: Sequence[Tile]  # RGB, 0..1


def planes_through(grid: Grid, point: ArrayLike) -> list[Grid]:
    """Square slices along the grid's axes, all at one scale, each wide enough for the whole grid."""
    pixel = _TILE_OVER_GRID * (grid.size * grid.spacing).max() / _TILE
    planes = []
    for across, down in _PLANES[-1:] if grid.is_planar else _PLANES:
        through = 3 - across - down
        axes = grid.direction[:, [across, down, through]]
        normal = axes[:, 2]
        middle = grid.centre + normal * (normal @ np.subtract(point, grid.centre))
        corner = middle - (axes[:, 0] + axes[:, 1]) * pixel * (_TILE - 1) / 2
        planes.append(Grid((1, _TILE, _TILE), affine(axes * pixel, corner)))
    return planes


class Cutter:
    """Cuts planes out of one frame of a clip, with brightness from 0 to 1."""

    def __init__(self, clip: Clip, frame_number: int) -> None:
        statistics = inspect_clip(clip)
        frame = statistics.clip.frames[frame_number]
        volume = statistics.without_nan(to_tensor(frame), frame)
        above_black = volume.where(volume != statistics.padding, statistics.darkest) - statistics.darkest
        self._span = (statistics.brightest - statistics.darkest) or 1
        self._grid = clip.grid
        self._sampler = Sampler([above_black], Grid(frame.shape, np.eye(4)))

    def __call__(self, planes: Sequence[Grid], to_fixed: Matrix | None = None) -> list[Tile]:
        placed = self._grid if to_fixed is None else self._grid.moved(to_fixed)
        to_index = np.linalg.inv(placed.index_to_world)
        samples = (self._sampler.at(all_points(plane.moved(to_index), CPU)) for plane in planes)
        return [(to_array(values) / self._span).reshape(_TILE, _TILE, 1).clip(0, 1) for values in samples]


def shown_frame(fixed: Clip, result: Result) -> int:
    """The fixed view's end-diastole or, if that has no partner, the fullest frame that has one."""
    rhythm = result.fixed_rhythm
    if rhythm is None or result.frame_pairing is None or not result.frame_pairing.any():
        return nearest_frame(fixed.frame_positions, result.fixed_timing, 0.0)
    paired = np.flatnonzero(result.frame_pairing.any(1))
    for beat in rhythm.beats:
        if beat.end_diastole is not None and beat.end_diastole in paired:
            return beat.end_diastole
    return int(paired[np.nan_to_num(rhythm.contraction[paired], nan=np.inf).argmin()])


def overlay_rows(fixed: Clip, moving: Clip, result: Result) -> list[Row]:
    """Before and after. The fixed view is green and the moving one magenta, so agreement is grey."""
    mapping = result.mapping(fixed.frame_positions, moving.frame_positions)
    fixed_frame = shown_frame(fixed, result)
    moving_frame = mapping.partner(fixed_frame)
    frames = f"frames {fixed_frame} and {moving_frame}"
    if moving_frame is None:
        moving_frame = nearest_frame(moving.frame_positions, result.moving_timing, 0.0)
        frames = f"frames {fixed_frame} and {moving_frame}, which are not a pair"

    planes = planes_through(fixed.grid, result.heart_centre or fixed.grid.centre)
    fixed_tiles = Cutter(fixed, fixed_frame)(planes)
    cut_moving = Cutter(moving, moving_frame)
    poses = {f"Before ({frames})": result.before, "After": mapping.frame_pose(fixed_frame, moving_frame)}
    rows = []
    for caption, pose in poses.items():
        tiles = zip(fixed_tiles, cut_moving(planes, pose), strict=True)
        rows.append(Row(caption, [green * GREEN + magenta * MAGENTA for green, magenta in tiles]))
    return rows


def draw_result(fixed: Clip, moving: Clip, result: Result) -> Image.Image:
    heading = f"{fixed.name} (green) and {moving.name} (magenta)\nThe alignment is {wording.verdict(result)}"
    return draw_sheet(heading, overlay_rows(fixed, moving, result), "white" if result.reliable else "orange")


def small_overlay(fixed: Clip, moving: Clip, result: Result) -> bytes:
    """As a JPEG of half the size, for a page that shows many."""
    file = io.BytesIO()
    draw_sheet("", overlay_rows(fixed, moving, result)).reduce(2).save(file, "JPEG", quality=85)
    return file.getvalue()


def draw_fusion(fixed: Clip, fused: Clip, result: Result, gain: float) -> Image.Image:
    """``fused`` is one frame: that of ``shown_frame``."""
    planes = planes_through(fused.grid, result.heart_centre or fixed.grid.centre)
    alone = Cutter(fixed, shown_frame(fixed, result))(planes)
    together = Cutter(fused, 0)(planes)
    gained = [np.where(old > 0, new, new * _GAINED) for old, new in zip(alone, together, strict=True)]
    rows = Row(f"{fixed.name} alone", alone), Row("Fused", together), Row("What fusion adds, in amber", gained)
    return draw_sheet(f"The fused field of view is {gain:.2f} times that of {fixed.name}.", rows)


def draw_sheet(heading: str, rows: Sequence[Row], colour: str = "white") -> Image.Image:
    width = _MARGIN + max(2, *(len(row.tiles) for row in rows)) * (_TILE + _MARGIN)
    lines = [line for part in heading.splitlines() for line in textwrap.wrap(part, width // _LETTER_WIDTH)]
    top = _MARGIN + len(lines) * _LINE
    sheet = Image.new("RGB", (width, top + len(rows) * (_TILE + _LINE + _MARGIN) + _MARGIN), BACKGROUND)
    draw = ImageDraw.Draw(sheet)
    font = ImageFont.load_default(_FONT_SIZE)
    for number, line in enumerate(lines):
        draw.text((_MARGIN, _MARGIN + number * _LINE), line, colour, font)
    for number, row in enumerate(rows):
        y = top + _MARGIN + number * (_TILE + _LINE + _MARGIN)
        draw.text((_MARGIN, y), row.caption, "lightgrey", font)
        for column, tile in enumerate(row.tiles):
            pixels = (np.broadcast_to(tile, (_TILE, _TILE, 3)) * 255).round().astype(np.uint8)
            sheet.paste(Image.fromarray(pixels), (_MARGIN + column * (_TILE + _MARGIN), y + _LINE))
    return sheet
