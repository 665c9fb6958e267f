"""Still pictures of views in planes through the heart. They show no header text, so nothing about the patient."""

from __future__ import annotations

import io
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from ..core.clip import Clip
from ..core.planes import Plane
from ..core.result import Result
from ..core.timing import nearest_frame
from . import wording
from .cutting import Cut, Screen, Tiles, scale_bar
from .scene import MovingView, Scene

_GAINED = np.array([1.0, 0.7, 0.15])
BACKGROUND = (24, 24, 28)
TILE = 300  # pixels, as are the next seven
_MARGIN = 12
_LINE = 22
_FONT_SIZE = 16
_LETTER_WIDTH = 9
_SMALL_FONT_SIZE = 13
_INSET = 7  # of a tile's label and scale bar
_THUMBNAIL = 160


@dataclass(frozen=True)
class Row:
    caption: str
    tiles: NDArray[np.uint8]  # by plane; grey, or with a last axis of red, green and blue


def overlaid(fixed: Tiles, moving: Tiles) -> NDArray[np.uint8]:
    """The fixed view green and the moving one magenta, so that agreement is grey."""
    return np.stack([moving, fixed, moving], -1)


def overlay_rows(scene: Scene, view: MovingView, screen: Screen) -> list[Row]:
    """Before and after."""
    fixed_frame = scene.shown_frame(view.result)
    moving_frame = view.mapping.partner(fixed_frame)
    frames = f"frames {fixed_frame} and {moving_frame}"
    if moving_frame is None:
        moving_frame = nearest_frame(view.shown.clip.frame_positions, view.result.moving_timing, 0.0)
        frames = f"frames {fixed_frame} and {moving_frame}, which are not a pair"
    fixed = Cut.of(scene.fixed, screen)(scene.fixed.clip.frames[fixed_frame])
    pairs = [(fixed_frame, moving_frame)]
    return [
        Row(f"Before ({frames})", overlaid(fixed, *view.before(screen, pairs))),
        Row("After", overlaid(fixed, *view.after(screen, pairs))),
    ]


def draw_result(scene: Scene, view: MovingView) -> Image.Image:
    result = view.result
    key = f"{result.fixed_view.name} (green) and {result.name} (magenta)"
    heading = f"{key}\nThe alignment is {wording.verdict(result)}"
    rows = overlay_rows(scene, view, Screen(scene.planes, TILE))
    return draw_sheet(heading, rows, scene.planes, "white" if result.reliable else "orange")


def small_overlay(fixed: Clip, moving: Clip, result: Result) -> bytes:
    """As a JPEG of half the size, for a page that shows many."""
    scene = Scene([fixed, moving], [result], [None, None], [False])
    (view,) = filter(None, scene.moving)
    return as_jpeg(draw_sheet("", overlay_rows(scene, view, Screen(scene.planes, TILE)), scene.planes).reduce(2))


def draw_thumbnail(scene: Scene, view: MovingView) -> Image.Image:
    """The first plane, after alignment."""
    return Image.fromarray(overlay_rows(scene, view, Screen(scene.planes[:1], _THUMBNAIL))[-1].tiles[0])


def draw_fusion(scene: Scene, alone: Tiles, together: Tiles, seen_alone: NDArray[np.bool_], gain: float) -> Image.Image:
    name = scene.fixed.clip.name
    gained = np.where(seen_alone[..., None], together[..., None], together[..., None] * _GAINED).astype(np.uint8)
    rows = Row(f"{name} alone", alone), Row("Fused", together), Row("What fusion adds, in amber", gained)
    return draw_sheet(f"The fused field of view is {gain:.2f} times that of {name}.", rows, scene.planes)


def as_png(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "PNG", compress_level=1)  # the quickest
    return file.getvalue()


def as_jpeg(picture: Image.Image, quality: int = 85) -> bytes:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=quality)
    return file.getvalue()


def draw_sheet(heading: str, rows: Sequence[Row], planes: Sequence[Plane], colour: str = "white") -> Image.Image:
    sheet = Sheet(heading, [row.caption for row in rows], planes, colour)
    return sheet.filled([row.tiles for row in rows])


class Sheet:
    """A heading, and a captioned row of tiles for each picture. Each tile has its plane's label and a scale bar."""

    def __init__(
        self, heading: str, captions: Sequence[str], planes: Sequence[Plane], colour: str = "white", mode: str = "RGB"
    ) -> None:
        width = _MARGIN + max(2, len(planes)) * (TILE + _MARGIN)
        lines = [line for part in heading.splitlines() for line in textwrap.wrap(part, width // _LETTER_WIDTH)]
        top = _MARGIN + len(lines) * _LINE + (_MARGIN if lines else 0)
        pitch = TILE + _LINE + _MARGIN
        self._ground = Image.new("RGB", (width, top + len(captions) * pitch), BACKGROUND)
        self._corners = [
            [(_MARGIN + column * (TILE + _MARGIN), top + row * pitch + _LINE) for column in range(len(planes))]
            for row in range(len(captions))
        ]
        self._labels = [_label(plane).convert(f"{mode}A") for plane in planes]
        draw = ImageDraw.Draw(self._ground)
        font = ImageFont.load_default(_FONT_SIZE)
        for number, line in enumerate(lines):
            draw.text((_MARGIN, _MARGIN + number * _LINE), line, colour, font)
        for number, caption in enumerate(captions):
            draw.text((_MARGIN, top + number * pitch), caption, "lightgrey", font)
        self._ground = self._ground.convert(mode)

    def filled(self, rows: Sequence[NDArray[np.uint8]]) -> Image.Image:
        sheet = self._ground.copy()
        for tiles, corners in zip(rows, self._corners, strict=True):
            for tile, corner, label in zip(tiles, corners, self._labels, strict=True):
                sheet.paste(Image.fromarray(tile).resize((TILE, TILE), Image.Resampling.BILINEAR), corner)
                sheet.paste(label, corner, label)
        return sheet


def _label(plane: Plane) -> Image.Image:
    """Transparent, and of the tile's size. A dark outline keeps it legible on bright tissue."""
    label = Image.new("RGBA", (TILE, TILE))
    draw = ImageDraw.Draw(label)
    font = ImageFont.load_default(_SMALL_FONT_SIZE)
    share, length = scale_bar(plane)
    end = TILE - _INSET
    draw.text((_INSET, _INSET), plane.label, "white", font, "lt", stroke_width=1, stroke_fill="black")
    draw.rectangle([end - round(share * TILE) - 1, end - 2, end, end + 1], "white", outline="black")
    draw.text((end, end - _INSET), length, "white", font, "rs", stroke_width=1, stroke_fill="black")
    return label
