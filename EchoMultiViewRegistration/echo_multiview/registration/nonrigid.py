"""Non-rigid refinement of a pair: what its B-spline compares in each frame."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..core.deformation import Deformation
from ..core.poses import Poses
from ..core.progress import Progress
from ..core.settings import Settings
from ..core.timing import frame_weights, harmonic_weights, nearest_frame
from ..preparation.working_images import frames_image, mask_image, sharp_sampler
from .pair import Pair
from .spline_fit import Term, fit_spline

_BRIGHTNESS_WEIGHT = 0.2  # beside that of the motion, where there is any


def refine(pair: Pair, pose: Poses, settings: Settings, progress: Progress) -> dict[int, Deformation]:
    """Deformations in the fixed header's frame, by the number of the fixed view's frame."""
    view = pair.fixed
    each_frame = settings.nonrigid == "each-frame" and not pair.is_still
    frames = (
        range(len(view.frame_positions))
        if each_frame
        else [nearest_frame(view.frame_positions, pair.fixed_timing, 0.0)]
    )
    motion = _motion_terms(pair, progress.part(0, 0))
    deformations = {}
    for count, frame in enumerate(frames):
        step = progress.item(count, len(frames))
        terms = [*_frame_terms(pair, frame, settings, step.part(0, 0)), *motion]
        deformations[frame] = fit_spline(terms, pose, settings, step).moved(view.to_world)
    return deformations


def _frame_terms(pair: Pair, frame: int, settings: Settings, progress: Progress) -> Iterator[Term]:
    """The frame and its counterpart; and the masks, if they are drawn at its phase."""
    phase = float(pair.fixed_timing.phase(pair.fixed.frame_positions[frame]))
    ours = np.eye(len(pair.fixed.frame_positions))[[frame]]
    theirs = frame_weights(
        pair.moving.frame_positions, pair.moving_timing, phase, settings.time_interpolation == "smooth"
    )
    yield Term(
        frames_image(pair.fixed, ours, progress).trimmed(),
        frames_image(pair.moving, theirs, progress).trimmed(),
        1.0 if pair.is_still else _BRIGHTNESS_WEIGHT,
        sharp=(sharp_sampler(pair.fixed, ours[0]), sharp_sampler(pair.moving, theirs[0])),
    )
    if drawings := pair.drawings_at(phase):
        yield Term(mask_image(pair.fixed, drawings[0]), mask_image(pair.moving, drawings[1]), 1.0, is_mask=True)


def _motion_terms(pair: Pair, progress: Progress) -> list[Term]:
    """A wall's brightest line depends on the beam's angle and would bend the views apart; its motion does not."""
    if pair.is_still:
        return []
    fixed, moving = (
        frames_image(view, harmonic_weights(view.frame_positions, timing)[1:3], progress).trimmed()
        for view, timing in pair.sides
    )
    return [Term(fixed, moving, 1.0)]
