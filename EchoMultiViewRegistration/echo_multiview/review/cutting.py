"""Cutting planes out of clips, for the stills, the page and the animation alike."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.clip import Clip
from ..core.grid import Floats, Grid, Matrix, transform_points
from ..core.planes import Plane
from ..preparation.sector import Voxels
from ..preparation.source import Source

Tiles = NDArray[np.uint8]
"""Grey pictures ``[plane, row, column]``, black wherever nothing was scanned."""

_WINDOW = (0.1, 90, 99.8)  # the sector's percentiles that count as black, bright and white
_WIDEST_SPAN = 2.5  # over that from black to bright, or the fat in an MR would leave the heart dark
_THINNED_LENGTH = 40  # voxels along an axis
_FAINTEST_COVERAGE = 0.4  # of a pixel by the sector, from which it fades in; a hard edge would be jagged
_SCALE_BARS = (1, 2, 5, 10, 20, 50, 100)  # mm
_LONGEST_SCALE_BAR = 0.3  # of a plane's width


class Shown:
    """A clip as pictures show it: within its sector, and between its own black and white."""

    def __init__(self, clip: Clip) -> None:
        self.source = Source.of(clip)
        statistics = self.source.statistics
        self.clip = statistics.clip
        self.padding = statistics.padding
        self.sector = self.source.sector
        steps = [max(1, length // _THINNED_LENGTH) for length in clip.grid.shape]
        thinned = tuple(slice(None, None, step) for step in steps)
        inside = self.sector[thinned]
        self.is_padded = not inside.all()
        self.points = transform_points(clip.grid.index_to_world, (np.argwhere(inside) * steps)[:, ::-1])
        values = self.clip.frames[int(statistics.usable.argmax())][thinned][inside].astype(np.float32)
        values = values[np.isfinite(values)]
        black, bright, white = np.percentile(values, _WINDOW) if len(values) else (0, 1, 1)
        self.black = float(black)
        self.span = float(min(white - black, _WIDEST_SPAN * (bright - black)) or white - black or 1)  # up to white

    def holds(self, point: Floats) -> bool:
        """Whether the point lies in the sector."""
        grid = self.clip.grid
        index = transform_points(np.linalg.inv(grid.index_to_world), point).round().astype(int)
        return bool((index >= 0).all() and (index < grid.size).all() and self.sector[tuple(index[::-1])])


@dataclass(frozen=True, eq=False)
class Screen:
    """Planes in the fixed view's space, each of ``size`` pixels a side."""

    planes: Sequence[Plane]
    size: int

    @cached_property
    def blank(self) -> Tiles:
        return np.zeros((len(self.planes), self.size, self.size), np.uint8)

    def places_in(self, grid: Grid) -> Floats:
        """(3, pixels): the fractional index (i, j, k) of each pixel."""
        steps = np.arange(self.size, dtype=np.float32)
        places = np.empty((3, *self.blank.shape), np.float32)
        for number, plane in enumerate(self.planes):
            to_index = np.linalg.solve(grid.index_to_world, plane.pixels(self.size).index_to_world)
            across, down, _, first = to_index[:3].T.astype(np.float32)[..., None, None]
            places[:, number] = first + down * steps[:, None] + across * steps
        return places.reshape(3, -1)


class Cut:
    """Where a screen's pixels lie in a grid, worked out once for all its frames.

    A picture needs few of a clip's voxels. So this reads them where they are, while a ``Sampler`` would copy all.
    """

    def __init__(self, screen: Screen, grid: Grid, look: Shown, sector: Voxels | None, visible: Voxels | None) -> None:
        """It shows ``sector``, of the grid's voxels, or else ``visible``, of the pixels; in the greys of ``look``."""
        self._screen = screen
        self._look = look
        self._may_meet_bright_padding = sector is None and look.padding > look.black and look.is_padded
        places = screen.places_in(grid)
        last = (grid.size[:, None] - 1).astype(np.float32)
        is_within = (abs(places - last / 2) <= last / 2 + 0.5).all(0)
        pixels = np.flatnonzero(is_within if visible is None else is_within & visible.ravel())
        places = places.take(pixels, 1).clip(0, last)
        strides = np.cumprod([1, *grid.size[:2]])
        if sector is not None:
            is_seen = np.flatnonzero(sector.take(strides @ places.round().astype(np.intp)))
            pixels = pixels[is_seen]
            places = places.take(is_seen, 1)
        self._pixels = pixels

        lower = np.minimum(np.floor(places), np.maximum(last - 1, 0))
        along_i, along_j, along_k = np.stack([1 - (places - lower), places - lower], 1)
        corners = np.array([*itertools.product((0, 1), repeat=3)])[:, ::-1] @ (strides * (grid.size > 1))
        self._voxels = corners[:, None] + strides @ lower.astype(np.intp)  # (8, pixels)
        self._weights = (along_k[:, None, None] * (along_j[:, None] * along_i)).reshape(8, -1)
        if sector is not None:
            self._weights *= sector.take(self._voxels)
        coverage = self._weights.sum(0)
        opacity = np.clip((coverage - _FAINTEST_COVERAGE) / (1 - _FAINTEST_COVERAGE), 0, 1)
        self._weights *= 255 / look.span * opacity / coverage
        self._offsets = 0.5 - 255 / look.span * look.black * opacity  # with the half that rounds

    @classmethod
    def of(cls, view: Shown, screen: Screen, to_fixed: Matrix | None = None) -> Cut:
        grid = view.clip.grid
        return cls(screen, grid if to_fixed is None else grid.moved(to_fixed), view, view.sector, None)

    @property
    def seen(self) -> Voxels:
        seen = np.zeros(self._screen.blank.shape, bool)
        seen.ravel()[self._pixels] = True
        return seen

    def __call__(self, frame: NDArray[Any]) -> Tiles:
        look = self._look
        values = frame.reshape(-1)[self._voxels].astype(np.float32)
        if frame.dtype.kind == "f":
            values[~np.isfinite(values)] = look.black
        if self._may_meet_bright_padding:
            values[values == look.padding] = look.black
        greys = np.einsum("cp,cp->p", values, self._weights)
        greys += self._offsets
        tiles = np.zeros_like(self._screen.blank)
        tiles.ravel()[self._pixels] = greys.clip(0, 255, out=greys)
        return tiles


def scale_bar(plane: Plane) -> tuple[float, str]:
    """Its length as a share of the plane's width, and its label."""
    length = max((each for each in _SCALE_BARS if each <= _LONGEST_SCALE_BAR * plane.width), default=_SCALE_BARS[0])
    return length / plane.width, f"{length} mm" if length < 10 else f"{length // 10} cm"
