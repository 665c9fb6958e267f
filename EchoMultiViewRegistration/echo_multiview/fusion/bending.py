"""The B-splines that fusion adds to a mapping: the bend onto the fixed view, and the motion between distant frames."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..core.deformation import Deformation
from ..core.grid import Floats, Grid, Matrix, affine
from ..core.mapping import ViewMapping
from ..core.progress import Progress
from ..core.settings import Settings
from ..numerics.resampling import bounding_box, box_grid
from ..numerics.tensors import to_tensor
from ..preparation.paired_frames import PairedFrames
from ..preparation.source import Source
from ..preparation.working_images import WorkingImage
from ..registration.spline_fit import Resolution, Term, fit_spline

_FITTED_FRAMES = 16
_MOTION_COMPONENTS = 2
_BRIGHTNESS_WEIGHT = 0.05  # beside the motion's; a wall's brightest line depends on the beam's angle
_BEND = Settings(control_spacing=20.0, bending_weight=1.5)
_BEND_RESOLUTIONS = (Resolution(2, sigma=3.0, skip=3, steps=3), Resolution(1, sigma=1.5, skip=2, steps=4))
_NO_BEND = 0.01  # mm

_MOTION = Settings(control_spacing=16.0, bending_weight=0.1)
_MOTION_RESOLUTIONS = (Resolution(2, sigma=4.0, skip=3, steps=4), Resolution(1, sigma=2.0, skip=2, steps=5))
_DISTANT_FRAMES = 0.3  # their squared difference, over that of the two most different in the clip


def fit_bend(
    sources: tuple[Source, Source], mappings: tuple[ViewMapping, ViewMapping], scale: float, progress: Progress
) -> Deformation | None:
    """One spline for the whole beat, from the fixed and a moving view, and their mappings from the fused frames.

    It compares the mean over the beat, and the principal components of the fixed view's motion. Both views' frames
    are mixed with the same weights, so that the mixes correspond.
    """
    paired = np.flatnonzero(mappings[0].frame_pairing.any(1) & mappings[1].frame_pairing.any(1))
    chosen = evenly(paired, _FITTED_FRAMES)
    mixes = _mean_and_components(mappings[0].frame_pairing[chosen], sources[0].statistics.gram)
    fixed, moving = (
        _image(source, mapping.of_frames(chosen), mixes, scale)
        for source, mapping in zip(sources, mappings, strict=True)
    )
    if fixed is None or moving is None:
        return None

    def term(channels: slice, weight: float) -> Term:
        first, second = (replace(image, channels=image.channels[channels]) for image in (fixed, moving))
        return Term(first, second, weight)

    if len(mixes) == 1 or any(source.statistics.is_still for source in sources):
        terms = [term(slice(1), 1.0)]
    else:
        terms = [term(slice(1), _BRIGHTNESS_WEIGHT), term(slice(1, None), 1.0)]
    fixed_frame, moving_frame = (_local_to_world(source.grid, scale) for source in sources)
    pose = np.linalg.inv(mappings[1].moving_to_fixed @ moving_frame) @ fixed_frame
    bend = fit_spline(terms, pose, _BEND, progress, _BEND_RESOLUTIONS)
    return bend.moved(fixed_frame) if abs(bend.coefficients).max() > _NO_BEND else None


def fit_motion(source: Source, mapping: ViewMapping, scale: float, progress: Progress) -> dict[int, Deformation]:
    """From a frame to the next, wherever the mapping falls between two that a blend would show as a double image."""
    count = len(source.frames)
    rows = range(len(mapping.frame_pairing))
    between = {moment.frame for row in rows for moment in mapping.moments(row) if moment.fraction}
    frames = sorted(between & _distant_from_next(source))
    motion = {}
    for number, frame in enumerate(frames):
        both = ViewMapping.steady(mapping.moving_to_fixed, np.eye(count)[[frame, (frame + 1) % count]])
        if image := _image(source, both, np.eye(2), scale):
            earlier, later = (replace(image, channels=channel) for channel in image.channels.split(1))
            step = progress.item(number, len(frames))
            spline = fit_spline([Term(earlier, later, 1.0)], np.eye(4), _MOTION, step, _MOTION_RESOLUTIONS)
            motion[frame] = spline.moved(_local_to_world(source.grid, scale))
    return motion


def evenly(frames: NDArray[np.integer[Any]], most: int) -> list[int]:
    """No more than that many of them."""
    count = min(most, len(frames))
    return frames[np.arange(count) * len(frames) // max(1, count)].tolist()


def _distant_from_next(source: Source) -> set[int]:
    gram = source.statistics.gram
    if source.statistics.is_still:
        return set()
    differences = np.diag(gram)[:, None] + np.diag(gram) - 2 * gram
    noise = differences[np.triu_indices(len(gram), 1)].min()
    to_next = np.diag(np.roll(differences, -1, axis=1))
    return set(np.flatnonzero(to_next - noise > _DISTANT_FRAMES * (differences.max() - noise)).tolist())


def _mean_and_components(pairing: Floats, gram: Floats) -> Floats:
    """(mixes, rows of the pairing), from the inner products of the frames that it pairs."""
    centred = pairing - pairing.mean(0)
    _, vectors = np.linalg.eigh(centred @ gram @ centred.T)
    components = vectors[:, ::-1].T[: min(_MOTION_COMPONENTS, len(pairing) - 1)]
    return np.concatenate([np.full((1, len(pairing)), 1 / len(pairing)), components])


def _local_to_world(grid: Grid, scale: float) -> Matrix:
    """The fit works about the grid's centre, where float32 is enough, and on a heart of an adult's size."""
    return affine(scale * np.eye(3), grid.centre)


def _image(source: Source, mapping: ViewMapping, mixes: Floats, scale: float) -> WorkingImage | None:
    frames = PairedFrames(source, mapping)
    box = bounding_box(frames.sector)
    span = source.statistics.brightest - source.statistics.darkest
    if box is None or not span:
        return None
    channels: Tensor = torch.tensordot(to_tensor(mixes / span, source.device), frames.read(box), 1)
    sector = to_tensor(frames.sector[box].view(np.uint8), source.device)
    local = box_grid(source.grid, box).moved(np.linalg.inv(_local_to_world(source.grid, scale)))
    return WorkingImage(channels, sector, local).trimmed()
