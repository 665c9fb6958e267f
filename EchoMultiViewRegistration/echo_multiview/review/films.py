"""The views in motion: the same planes in frame after frame, all in step with the fixed view."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ..core.clip import Clip
from ..core.grid import Grid
from ..core.mapping import ViewMapping
from ..core.timing import SECONDS_BY_UNIT, beats_between
from .cutting import Cut, Screen, Tiles
from .pictures import Sheet, as_jpeg, draw_fusion
from .scene import MovingView, Scene

_MOST_FRAMES = 64
_PAGE_BYTES = 10e6  # for all films; as text in the page they take a third more
_USUAL_BYTES_TO_A_PIXEL = 0.11
_QUALITIES = (72, 55, 40, 25, 10)  # of JPEG, tried in turn until a film fits its share
_TILE_SIZES = (96, 256)  # pixels
_JPEG_BLOCK = 8
_PIXELS_TO_A_VOXEL = 2
_LIKELY_FRAME_INTERVALS = (0.002, 0.5)  # seconds
_SHORTEST_GIF_FRAME = 0.02  # seconds; players slow a shorter one down
_GIF_GREYS = 64


class Films:
    """``frames`` are the fixed view's frames that are played: all, or every few of a long clip."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        fixed = scene.fixed.clip
        self.frames = _played(len(fixed.frames))
        self.frame_seconds = _frame_seconds(fixed, scene.results[0].fixed_timing.beat_frames)
        film_count = 2 + 2 * sum(view is not None for view in scene.moving)
        self._bytes_each = _PAGE_BYTES / film_count
        affordable = math.sqrt(self._bytes_each / _USUAL_BYTES_TO_A_PIXEL / len(self.frames) / len(scene.planes))
        useful = _PIXELS_TO_A_VOXEL * scene.planes[0].width / fixed.grid.spacing.min()
        size = int(np.clip(min(affordable, useful), *_TILE_SIZES)) // _JPEG_BLOCK * _JPEG_BLOCK
        self.screen = Screen(scene.planes, size)
        self.fixed_cut = Cut.of(scene.fixed, self.screen)
        self.fixed = [self.fixed_cut(fixed.frames[frame]) for frame in self.frames]

    def partners(self, view: MovingView) -> list[tuple[int, int | None]]:
        return [(frame, view.mapping.partner(frame)) for frame in self.frames]

    def strip(self, film: Sequence[Tiles]) -> bytes:
        """One JPEG, with a column for each plane and a row for each frame."""
        picture = Image.fromarray(np.stack(film).swapaxes(1, 2).reshape(len(film) * self.screen.size, -1))
        for quality in _QUALITIES:
            jpeg = as_jpeg(picture, quality)
            if len(jpeg) <= self._bytes_each:
                break
        return jpeg


class FusedFilm:
    """Cut from the fused frames as they pass on their way to the disk."""

    def __init__(self, films: Films, grid: Grid, mappings: Sequence[ViewMapping]) -> None:
        self._films = films
        self._own = mappings[0]
        self._cut = films.scene.fused_cut(films.screen, grid, [mapping.moving_to_fixed for mapping in mappings[1:]])
        self._frames = _played(len(self._own.frame_pairing))
        self._tiles: list[Tiles] = []

    def watch(self, frames: Iterable[NDArray[Any]]) -> Iterator[NDArray[Any]]:
        for number, frame in enumerate(frames):
            if number in self._frames:
                self._tiles.append(self._cut(frame))
            yield frame

    def in_step(self) -> list[Tiles]:
        """For each of the fixed view's played frames."""
        return [self._tiles[self._nearest_to(frame)] for frame in self._films.frames]

    def picture(self, gain: float) -> Image.Image:
        scene = self._films.scene
        shown = self._nearest_to(scene.shown_frame(scene.results[0]))
        return draw_fusion(scene, self._fixed_beside(shown), self._tiles[shown], self._films.fixed_cut.seen, gain)

    def save_animation(self, path: Path, view_count: int) -> None:
        """A looping GIF of the fixed view above the fused clip, at the heart's own pace."""
        scene = self._films.scene
        # Of the six cardiac planes: two along the axis, and the middle one across it.
        chosen = [0, 1, 4] if len(scene.planes) > 3 else [*range(len(scene.planes))]
        captions = f"{scene.fixed.clip.name} alone", f"{view_count} views fused"
        sheet = Sheet("", captions, [scene.planes[number] for number in chosen], mode="L")
        fixed_count = len(scene.fixed.clip.frames)
        fixed_frames_spanned = fixed_count if self._keeps_frames else scene.results[0].fixed_timing.beat_frames
        seconds = self._films.frame_seconds * fixed_frames_spanned / len(self._tiles)
        skip = math.ceil(_SHORTEST_GIF_FRAME / seconds)
        first, *others = (
            _with_few_greys(sheet.filled([self._fixed_beside(number)[chosen], self._tiles[number][chosen]]))
            for number in range(0, len(self._tiles), skip)
        )
        milliseconds = 10 * round(100 * seconds * skip)
        first.save(path, save_all=True, append_images=others, duration=milliseconds, loop=0, optimize=False)

    @property
    def _keeps_frames(self) -> bool:
        pairing = self._own.frame_pairing
        return np.array_equal(pairing, np.eye(len(pairing)))

    def _fixed_frame(self, number: int) -> int:
        return self._own.partner(self._frames[number]) or 0

    def _fixed_beside(self, number: int) -> Tiles:
        films = self._films
        frame = self._fixed_frame(number)
        if frame in films.frames:
            return films.fixed[films.frames.index(frame)]
        return films.fixed_cut(films.scene.fixed.clip.frames[frame])

    def _nearest_to(self, fixed_frame: int) -> int:
        """Of the fused frames that were cut. A clip fused into one beat is matched by phase."""
        sources = np.array([self._fixed_frame(number) for number in range(len(self._frames))])
        rhythm = self._own.moving_rhythm
        if self._keeps_frames or rhythm is None:
            return int(abs(sources - fixed_frame).argmin())
        return int(np.nan_to_num(beats_between(rhythm.phases[sources], rhythm.phases[fixed_frame]), nan=1).argmin())


def _played(count: int) -> range:
    return range(0, count, math.ceil(count / _MOST_FRAMES))


def _frame_seconds(clip: Clip, beat_frames: float) -> float:
    """From the frame times; or, if they do not say, as if a beat took a second."""
    if clip.frame_times and len(clip.frame_times) > 1 and clip.time_unit in SECONDS_BY_UNIT:
        interval = float(np.median(np.diff(clip.frame_times))) * SECONDS_BY_UNIT[clip.time_unit]
        if _LIKELY_FRAME_INTERVALS[0] <= interval <= _LIKELY_FRAME_INTERVALS[1]:
            return interval
    return 1 / beat_frames


def _with_few_greys(picture: Image.Image) -> Image.Image:
    """The eye does not miss the others in speckle, and the file is a third smaller."""
    indexed = Image.fromarray(np.asarray(picture) // (256 // _GIF_GREYS))
    indexed.putpalette(np.linspace(0, 255, _GIF_GREYS).astype(np.uint8).repeat(3).tobytes())
    return indexed
