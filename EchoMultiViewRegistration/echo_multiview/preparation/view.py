"""A clip made ready for registration, once, however many others it is compared with."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from ..core.clip import Clip, Mask
from ..core.errors import InputError
from ..core.grid import Floats, Grid, Matrix, affine, nearest_orthogonal, transform_points
from ..core.progress import Progress
from ..core.timing import Timing
from ..numerics.tensors import CPU, to_array
from ..numerics.workers import made_once, side_by_side, worker_threads
from .beats import even_beats, find_timing, harmonic_weights
from .coarse_frames import CoarseFrames, reduce_clip
from .drawings import Drawings
from .features import FeatureStore
from .field_of_view import FieldOfView
from .statistics import ClipStatistics, common_scale, inspect_clip

_FEWEST_COARSE_VOXELS = 50
_INSPECTING_SHARE = 0.2  # of the progress bar


@dataclass(frozen=True, eq=False)
class View:
    """Its parts lie in the view's *local frame*, which ``to_world`` relates to the header's.

    That frame is centred on the moving tissue, follows the grid's axes, and is scaled so that a heart has an
    adult's size in it. So results cannot depend on where a header puts the clip, float32 is enough however
    far off that is, and one set of lengths serves every heart.
    """

    statistics: ClipStatistics
    timing: Timing
    timing_is_given: bool
    frame_positions: Floats  # on the clock of that timing; the clip's own, unless its beats have been evened out
    scale: float
    to_world: Matrix
    grid: Grid  # of the clip's own voxels
    field_of_view: FieldOfView
    frames: CoarseFrames
    features: FeatureStore
    drawings: Drawings

    @property
    def name(self) -> str:
        return self.statistics.clip.name

    @property
    def frame_count(self) -> int:
        return len(self.frames.values)

    @property
    def device(self) -> torch.device:
        return self.frames.values.device

    @made_once
    def with_even_beats(self) -> View:
        """Itself, or if its beats are unequal, the same view on a clock by which they are all alike."""
        if self.timing_is_given or self.statistics.is_still:
            return self
        evened = even_beats(self.statistics.gram, self.statistics.brightness, self.frame_positions, self.timing)
        return self if evened is None else replace(self, frame_positions=evened[0], timing=evened[1])


def prepare_views(
    clips: Sequence[Clip],
    *,
    masks: Sequence[Mask | None] | None = None,
    timings: Sequence[Timing | None] | None = None,
    kinds: Sequence[str | None] | None = None,
    device: torch.device = CPU,
    progress: Progress | None = None,
) -> list[View]:
    """All at one scale. ``masks``, ``timings`` and ``kinds`` have an entry for each clip."""
    nothing = [None] * len(clips)
    progress = progress or Progress()
    if device.type == "cuda":  # which GPU that means depends on the thread
        device = torch.empty(0, device=device).device
    with worker_threads():  # for a GPU too, since the full-size voxels stay on the host
        guessed = side_by_side(inspect_clip, clips, progress.part(0, _INSPECTING_SHARE, "Preparing the views"))
        inspected = [statistics.with_kind(kind) for statistics, kind in zip(guessed, kinds or nothing, strict=True)]
        scale = common_scale(inspected)
        given = zip(inspected, masks or nothing, timings or nothing, strict=True)
        preparing = progress.part(_INSPECTING_SHARE, 1, "Preparing the views")
        return side_by_side(lambda each: _prepare(*each, scale, device), given, preparing)


def _prepare(
    statistics: ClipStatistics, mask: Mask | None, given_timing: Timing | None, scale: float, device: torch.device
) -> View:
    clip = statistics.clip
    if statistics.brightest == statistics.darkest:
        raise InputError(f"'{clip.name}' is blank: it shows nothing that could be aligned.")
    frames, field_of_view = reduce_clip(statistics, scale, device)
    if int(frames.inside.sum()) < _FEWEST_COARSE_VOXELS:
        raise InputError(f"'{clip.name}' is too thin or too small to align: it covers almost no volume.")
    if statistics.has_bright_blood and not statistics.is_still:  # in its own voxels, moving fat can outweigh the blood
        statistics = statistics.with_rhythm_of(to_array(frames.values[:, frames.inside]))
    timing = given_timing or _guess_timing(statistics)

    to_world = affine(scale * _right_handed_axes(clip.grid), _heart_centre(statistics, frames, timing))
    to_local = np.linalg.inv(to_world)
    frames, field_of_view = frames.moved(to_local), field_of_view.moved(to_local)
    return View(
        statistics=statistics,
        timing=timing,
        timing_is_given=given_timing is not None,
        frame_positions=clip.frame_positions,
        scale=scale,
        to_world=to_world,
        grid=clip.grid.moved(to_local),
        field_of_view=field_of_view,
        frames=frames,
        features=FeatureStore(frames),
        drawings=Drawings(mask and mask.moved(to_local), field_of_view, clip.name),
    )


def _guess_timing(statistics: ClipStatistics) -> Timing:
    if statistics.is_still:
        return Timing(len(statistics.clip.frames))
    return find_timing(statistics.gram, statistics.brightness, statistics.clip.frame_positions)


def _heart_centre(statistics: ClipStatistics, frames: CoarseFrames, timing: Timing) -> Floats:
    """The centroid of the first harmonic's energy or, where nothing moves, of the sector."""
    weight = frames.inside.float()
    if not statistics.is_still:
        first_harmonic = frames.mix(harmonic_weights(statistics.clip.frame_positions, timing)[1:3])
        weight = weight * (first_harmonic.square().sum(0) + 1e-12)
    profiles = [to_array(weight.sum(other_axes)) for other_axes in ((0, 1), (0, 2), (1, 2))]
    index = [np.average(np.arange(len(profile)), weights=profile) for profile in profiles]
    return transform_points(frames.grid.index_to_world, index)


def _right_handed_axes(grid: Grid) -> Floats:
    axes = nearest_orthogonal(grid.direction)
    return axes * (1, 1, np.sign(np.linalg.det(axes)))
