"""The B-splines that fusion adds to a mapping: the bend onto the fixed view, and the motion between distant frames."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..core.deformation import Deformation
from ..core.grid import Matrix, affine
from ..core.mapping import ViewMapping
from ..core.progress import Progress
from ..core.rhythm import Rhythm
from ..core.settings import Settings
from ..numerics.splines import displacements_of
from ..numerics.workers import side_by_side
from ..preparation.source import Source
from ..preparation.working_images import WorkingImage
from ..registration.spline_fit import Resolution, Term, fit_spline
from .sketches import Mixes, Summary, summarise

_FITTED_VOXEL, _SPECKLE_SIGMA = 4.0, 1.5  # mm in an adult heart
_COMPONENTS_COMPARED = 2
_BRIGHTNESS_WEIGHT = 0.05  # beside the motion's; a wall's brightest line depends on the beam's angle
_BEND = Settings(control_spacing=20.0, bending_weight=1.5)
_BEND_RESOLUTIONS = (Resolution(2, sigma=3.0, skip=2, steps=2), Resolution(1, sigma=0.0, skip=1, steps=3))
_NO_BEND = 0.3  # mm; less is not worth an interpolation

_MOTION = Settings(control_spacing=16.0, bending_weight=0.1)
_MOTION_RESOLUTIONS = (Resolution(2, sigma=3.5, skip=2, steps=3), Resolution(1, sigma=0.0, skip=1, steps=4))
_DISTANT_STATES = 0.4  # in contraction
_DISTANT_FRAMES = 0.3  # their squared difference, over that of the two most different in the clip


def fit_bend(
    fixed: Summary, moving: Summary, moving_to_fixed: Matrix, both_move: bool, scale: float, progress: Progress
) -> Deformation | None:
    """One spline for the whole beat. ``None`` where the views agree as they lie, or do not meet."""
    fixed_image, moving_image = _image(fixed, scale, thin=True), _image(moving, scale, thin=False)

    def term(channels: slice, weight: float) -> Term:
        first, second = (replace(image, channels=image.channels[channels]) for image in (fixed_image, moving_image))
        return Term(first, second, weight)

    if both_move and len(fixed.channels) > 1:
        terms = [term(slice(1), _BRIGHTNESS_WEIGHT), term(slice(1, None), 1.0)]
    else:
        terms = [term(slice(1), 1.0)]
    to_world = _local_to_world(fixed, scale)
    pose = np.linalg.solve(moving_to_fixed @ _local_to_world(moving, scale), to_world)
    bend = fit_spline(terms, pose, _BEND, progress, _BEND_RESOLUTIONS)
    displacements = displacements_of(bend, fixed_image.grid, fixed.sector.device) * fixed_image.sector
    return bend.moved(to_world) if displacements.abs().max() > _NO_BEND else None


def fit_motion(source: Source, mapping: ViewMapping, scale: float, progress: Progress) -> dict[int, Deformation]:
    """From a frame to the next, wherever the mapping falls between two that a blend would show as a double image."""
    count = len(source.frames)
    rows = range(len(mapping.frame_pairing))
    between = {moment.frame for row in rows for moment in mapping.moments(row) if moment.fraction}
    frames = sorted(between & _distant_from_next(source, mapping.moving_rhythm))
    as_recorded = ViewMapping.steady(mapping.moving_to_fixed, np.eye(count))

    def to_next(frame: int) -> Deformation:
        both = summarise(source, as_recorded, Mixes([frame, (frame + 1) % count], np.eye(2)))
        earlier = _image(replace(both, channels=both.channels[:1]), scale, thin=True)
        later = _image(replace(both, channels=both.channels[1:]), scale, thin=False)
        terms = [Term(earlier, later, 1.0)]
        # The guard against folds is too wary for a whole systole, and would leave a double wall.
        spline = fit_spline(terms, np.eye(4), _MOTION, Progress(), _MOTION_RESOLUTIONS, may_fold=True)
        return spline.moved(_local_to_world(both, scale))

    return dict(zip(frames, side_by_side(to_next, frames, progress), strict=True))


def _distant_from_next(source: Source, rhythm: Rhythm | None) -> set[int]:
    gram = source.statistics.gram
    if source.statistics.is_still:
        return set()
    differences = np.diag(gram)[:, None] + np.diag(gram) - 2 * gram
    noise = differences[np.triu_indices(len(gram), 1)].min()
    to_next = np.diag(np.roll(differences, -1, axis=1))
    is_distant = to_next - noise > _DISTANT_FRAMES * (differences.max() - noise)
    if rhythm is not None:
        is_distant |= abs(np.roll(rhythm.contraction, -1) - rhythm.contraction) > _DISTANT_STATES
    return set(np.flatnonzero(is_distant).tolist())


def _local_to_world(summary: Summary, scale: float) -> Matrix:
    """The fit works about the grid's centre, where float32 is enough, and on a heart of an adult's size."""
    return affine(scale * np.eye(3), summary.grid.centre)


def _image(summary: Summary, scale: float, thin: bool) -> WorkingImage:
    """Only the fixed image may be thinned: interpolation would blur a thin moving one, and so shrink its cavities."""
    local = summary.grid.moved(np.linalg.inv(_local_to_world(summary, scale)))
    skip = 2 if thin and local.spacing.max() < _FITTED_VOXEL * 0.75 else 1
    brightest = summary.channels.abs().max().clamp_min(1e-30)
    return (
        WorkingImage(summary.channels[: 1 + _COMPONENTS_COMPARED] / brightest, summary.sector, local)
        .trimmed()
        .blurred(_SPECKLE_SIGMA, skip)
    )
