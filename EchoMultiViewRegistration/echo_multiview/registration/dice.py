"""The overlap of two views' masks."""

from __future__ import annotations

import numpy as np
from torch import Tensor

from ..core.deformation import Deformation
from ..core.grid import Floats, Grid, MovingToFixed, affine, transform_points
from ..core.mapping import ViewMapping
from ..core.poses import FixedToMoving
from ..core.result import Dice
from ..numerics.sampler import all_points, homogeneous
from ..numerics.tensors import to_array, to_tensor
from .pairing.paired_views import PairedViews

_VOXEL = 2.0  # mm
_RIGID_MARGIN, _BENT_MARGIN = 1, 4  # voxels
_MOST_POINTS = 2 * 10**7  # masks that need more lie too far apart to meet


def dice_before_and_after(
    pair: PairedViews, before: FixedToMoving, after: FixedToMoving, deformations: dict[int, Deformation]
) -> Dice | None:
    """Of the drawings nearest to end-diastole that show one state, if there are such."""
    frames = next(iter(pair.drawn_pairs.items()), None)
    if frames is None:
        return None
    seen_before, whole_before = dice(pair, frames, before)
    seen_after, whole_after = dice(pair, frames, after)
    deformation = deformations.get(frames[0])
    bent = None if deformation is None else dice(pair, frames, after, deformation)[0]
    return Dice(seen_before, seen_after, whole_before, whole_after, bent)


def unused_mask_notes(pair: PairedViews) -> tuple[str, ...]:
    masks = bool(pair.fixed.drawings.frames) + bool(pair.moving.drawings.frames)
    if masks == 2 and not pair.drawn_pairs:
        return ("The masks are drawn at different phases of the beat, so they were neither aligned nor scored.",)
    return ("Only one of the two views has a mask, so there is no Dice score.",) if masks == 1 else ()


def dice(
    pair: PairedViews, frames: tuple[int, int], pose: FixedToMoving, deformation: Deformation | None = None
) -> tuple[float, float]:
    """Of the drawings on a fixed and a moving frame: where both views see, and over the whole masks."""
    fixed, moving = pair.fixed.drawings[frames[0]], pair.moving.drawings[frames[1]]
    to_fixed = affine(shift=pair.pairing.fixed.drift[frames[0]]) @ np.linalg.inv(pose)
    to_fixed = to_fixed @ affine(shift=-pair.pairing.moving.drift[frames[1]])
    margin = (_BENT_MARGIN if deformation else _RIGID_MARGIN) * np.array([1, 1, not pair.fixed.grid.is_planar])
    grid = _lattice_over_both(fixed.grid, moving.grid.moved(to_fixed), margin)
    if grid.size.prod() > _MOST_POINTS:
        return 0.0, 0.0
    here = all_points(grid, pair.fixed.device)
    there = carry(pair, here, frames, pose, deformation)
    in_fixed = fixed.nearest_at(here)[:, 0] > 0.5
    in_moving = moving.at(there)[:, 0] > 0.5

    either = (in_fixed | in_moving).nonzero()[:, 0]
    in_fixed, in_moving = in_fixed[either], in_moving[either]
    seen = pair.fixed.field_of_view.contains(here.index_select(1, either))
    seen &= pair.moving.field_of_view.contains(there.index_select(1, either))
    return _dice(in_fixed & seen, in_moving & seen), _dice(in_fixed, in_moving)


def carry(
    pair: PairedViews, points: Tensor, frames: tuple[int, int], pose: FixedToMoving, deformation: Deformation | None
) -> Tensor:
    """Homogeneous points of a fixed frame, in a moving frame; both in the views' local frames."""
    bend = deformation and deformation.moved(np.linalg.inv(pair.fixed.to_world))
    pairing = pair.pairing
    mapping = ViewMapping(
        MovingToFixed(np.linalg.inv(pose)), pairing.weights, pairing.fixed.drift, pairing.moving.drift, bend=bend
    )
    if bend is None:
        return to_tensor(np.linalg.inv(mapping.frame_pose(*frames)), points.device) @ points
    carried = mapping.to_moving(to_array(points[:3].T).astype(np.float64), *frames)
    return homogeneous(to_tensor(carried.T, points.device))


def _lattice_over_both(fixed: Grid, moving: Grid, margin: Floats) -> Grid:
    """The fixed mask's lattice, thinned and then grown until it holds the moving mask too."""
    skip = np.maximum(np.round(_VOXEL / fixed.spacing), 1)
    corners = transform_points(np.linalg.inv(fixed.index_to_world), np.concatenate([fixed.corners, moving.corners]))
    low = np.round(corners.min(0) / skip) - margin
    high = np.round(corners.max(0) / skip) + margin
    return fixed.part(low * skip, skip, tuple((high - low + 1).astype(int)[::-1].tolist()))


def _dice(first: Tensor, second: Tensor) -> float:
    return 2 * int((first & second).sum()) / max(1, int(first.sum() + second.sum()))
