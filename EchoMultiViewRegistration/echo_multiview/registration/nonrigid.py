"""Non-rigid refinement of a pair: what its B-spline compares in each frame."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from ..core.deformation import Deformation
from ..core.poses import FixedToMoving
from ..core.progress import Progress
from ..core.settings import Settings
from ..numerics.workers import side_by_side
from ..preparation.working_images import mask_image, sharp_sampler
from .pairing.paired_views import PairedViews
from .spline_fit import Term, fit_spline

_BRIGHTNESS_WEIGHT = 0.2  # beside that of the motion, where there is any
_FEWEST_STATES_IN_MOTION = 3


def fit_deformations(
    pair: PairedViews, pose: FixedToMoving, settings: Settings, progress: Progress
) -> dict[int, Deformation]:
    """In the fixed header's frame, by the number of the fixed view's frame.

    A frame that has no partner is bent by the motion alone.
    """
    motion = _motion_terms(pair, progress.part(0, 0))
    each_frame = settings.nonrigid == "each-frame" and bool(motion)
    brightness_weight = _BRIGHTNESS_WEIGHT if motion else 1.0

    def fit(frame: int, progress: Progress) -> Deformation:
        terms = [*_frame_terms(pair, frame, brightness_weight, progress.part(0, 0)), *motion]
        return fit_spline(terms, pose, settings, progress).moved(pair.fixed.to_world)

    if each_frame:
        return dict(enumerate(side_by_side(partial(fit, progress=Progress()), range(pair.fixed.frame_count), progress)))
    return {pair.pairing.end_diastole: fit(pair.pairing.end_diastole, progress)}


def _frame_terms(pair: PairedViews, frame: int, weight: float, progress: Progress) -> Iterator[Term]:
    """The frame and its partners; and the masks, if they are drawn in its state."""
    fixed_drift, moving_drift = pair.pairing.fixed.drift, pair.pairing.moving.drift
    if frame in pair.pairing.paired_frames:
        fixed, moving = pair.images(pair.pairing.mixes([frame]), progress)
        partner = int(pair.pairing.weights[frame].argmax())
        sharp = sharp_sampler(pair.fixed, frame, fixed_drift), sharp_sampler(pair.moving, partner, moving_drift)
        yield Term(fixed.trimmed(), moving.trimmed(), weight, sharp=sharp)
    if (drawn := pair.drawn_pairs.get(frame)) is not None:
        masks = mask_image(pair.fixed, frame, fixed_drift), mask_image(pair.moving, drawn, moving_drift)
        yield Term(*masks, 1.0, is_mask=True)


def _motion_terms(pair: PairedViews, progress: Progress) -> list[Term]:
    """A wall's brightest line depends on the beam's angle and would bend the views apart; its motion does not."""
    fixed_mixes, moving_mixes = pair.pairing.one_beat()
    count = len(fixed_mixes)
    if pair.is_still or count < _FEWEST_STATES_IN_MOTION:
        return []
    angles = 2 * np.pi * np.arange(count) / count
    first_harmonic = np.stack([np.cos(angles), np.sin(angles)]) * 2 / count
    fixed, moving = pair.images((first_harmonic @ fixed_mixes, first_harmonic @ moving_mixes), progress)
    return [Term(fixed.trimmed(), moving.trimmed(), 1.0)]
