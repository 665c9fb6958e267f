"""Carrying what lies on a moving view onto the fixed or the fused clip: points, masks, label maps, other channels."""

from __future__ import annotations

from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from ..core.clip import Clip, Mask
from ..core.errors import InputError
from ..core.grid import Floats, Grid, Matrix, transform_points
from ..core.identity import ViewIdentity
from ..core.mapping import ViewMapping
from ..core.result import Result
from .channels import carried_clip, carried_mask, check_frame
from .fusion import Fused

_UNBENDING_STEPS = 20  # each multiplies the error by the bend's slope, which is well under a half
_SAME_POSE = 1e-6


@overload
def apply(result: Result | None, data: Mask, *, onto: Clip) -> Mask: ...
@overload
def apply(
    result: Result | None, data: Clip, *, onto: Clip, frame: int | None = None, interpolation: str | None = None
) -> Clip: ...
@overload
def apply(
    result: Result | None,
    data: ArrayLike,
    *,
    onto: Clip | None = None,
    frame: int | None = None,
    onto_frame: int | None = None,
) -> Floats: ...
def apply(
    result: Result | None,
    data: Mask | Clip | ArrayLike,
    *,
    onto: Clip | None = None,
    frame: int | None = None,
    onto_frame: int | None = None,
    interpolation: str | None = None,
) -> Mask | Clip | Floats:
    """Data that lie on a result's moving view, in the fixed view's space.

    Args:
        result: The view's result; ``None`` for the fixed view's own data, onto the fused clip.
        data: Points (n, 3) in LPS millimetres, a ``Mask``, or a ``Clip`` such as a label map or a Doppler channel.
        onto: The fixed or the fused clip, whose grid and frames an image takes. Data bend as the fused views did.
        frame: The moving frame on which points, or a single volume, were drawn.
        onto_frame: The frame of ``onto`` for which points are wanted; by default, the heart's mean position.
        interpolation: For a ``Clip``: ``linear`` or ``nearest``. By default, ``nearest`` only for a label map.
    """
    if not isinstance(result, Result) and not (result is None and isinstance(onto, Fused)):
        raise InputError(f"apply takes one view's Result, as from register or read_results, not {result!r:.80}.")
    if onto is not None and not isinstance(onto, Clip):
        raise InputError(f"onto must be the fixed or the fused Clip, not a {type(onto).__name__}.")
    header_motion: Matrix = np.eye(4)  # of the moving view, from its registration to its fusion
    if result is not None and isinstance(onto, Fused) and onto.view_identities:
        registered = result.moving_view
        result = _as_fused(result, onto)
        header_motion = registered.motion_to(result.moving_view.grid)
    if not isinstance(data, Clip | Mask):
        points = transform_points(header_motion, _as_points(data))
        return _carried_points(_mapping(result, onto, None), points, frame, onto_frame)
    if onto is None:
        raise InputError(f"'{data.name}' needs a grid and frames to go onto; give the fixed or fused clip as onto=.")
    if onto_frame is not None or (isinstance(data, Mask) and frame is not None):
        raise InputError(f"'{data.name}' goes to the frames that are paired with its own, so they cannot be chosen.")

    is_the_view = False
    if result is not None and isinstance(data, Clip) and _is_view(data, result.moving_view):
        data = data.moved(np.linalg.inv(result.moving_view.motion_since(data)))
        is_the_view = True
    elif result is not None and result.moving_view.grid and not data.grid.shares_lattice(result.moving_view.grid):
        data = data.moved(header_motion)
    mapping = _mapping(result, onto, data)
    _check_meets(data, mapping, onto, result)
    if isinstance(data, Mask):
        return carried_mask(data, mapping, onto)
    return carried_clip(data, mapping, onto, frame, interpolation, is_the_view)


def _is_view(clip: Clip, view: ViewIdentity) -> bool:
    return view.is_same_view(ViewIdentity.of(clip))


def _as_fused(result: Result, fused: Fused) -> Result:
    """For the headers that its views had when they were fused."""
    fixed, *others = fused.view_identities
    if not result.fixed_view.is_same_view(fixed):
        raise InputError(
            f"'{result.name}' was aligned to '{result.fixed_view.name}', which is not the fused clip's fixed view."
        )
    copies = [view for view in others if result.moving_view.is_same_view(view)]
    own = max(copies, key=lambda view: view.name == result.name, default=result.moving_view)
    return result.moved(result.fixed_view.motion_to(fixed.grid), result.moving_view.motion_to(own.grid))


def _mapping(result: Result | None, onto: Clip | None, data: Clip | Mask | None) -> ViewMapping:
    """From the space and frames of ``onto`` into the result's moving view."""
    if isinstance(onto, Fused) and onto.mappings:
        return _fused_mapping(result, onto, data)
    assert result is not None
    if onto is None:
        return _stored_mapping(result, None, data)
    if _is_view(onto, result.fixed_view):
        result = result.moved(result.fixed_view.motion_since(onto), np.eye(4))
    elif _is_view(onto, result.moving_view):
        raise InputError(
            f"'{onto.name}' is the moving view; data go onto '{result.fixed_view.name}' or the fused clip."
        )
    mapping = _stored_mapping(result, onto.frame_positions, data)
    if len(mapping.frame_pairing) != len(onto.frames):
        raise InputError(
            f"'{onto.name}' has {len(onto.frames)} frames, but the fixed view '{result.fixed_view.name}' had "
            f"{len(mapping.frame_pairing)}; give that, or the fused clip."
        )
    return mapping


def _fused_mapping(result: Result | None, fused: Fused, data: Clip | Mask | None) -> ViewMapping:
    own, *others = fused.mappings
    if result is None:
        return own
    pose = own.moving_to_fixed @ result.moving_to_fixed
    named = [each for each, name in zip(others, fused.view_names[1:], strict=True) if name == result.name]
    for mapping in [*named, *others]:
        if np.allclose(mapping.moving_to_fixed, pose, rtol=0, atol=_SAME_POSE) and _has_rhythm_of(mapping, result):
            return mapping
    if named and result.name not in fused.left_out:
        raise InputError(f"'{result.name}' was fused in another place than this result gives; fuse again with it.")
    return own.then(_stored_mapping(result, np.arange(len(own.moving_drift), dtype=float), data))


def _has_rhythm_of(mapping: ViewMapping, result: Result) -> bool:
    """Tells apart views that have one pose, as those that were left where their headers put them do."""
    ours, theirs = mapping.moving_rhythm, result.moving_rhythm
    return ours is None or theirs is None or np.array_equal(ours.contraction, theirs.contraction, equal_nan=True)


def _stored_mapping(result: Result, fixed_positions: Floats | None, data: Clip | Mask | None) -> ViewMapping:
    """A result of format 1 has no pairing, and makes one for the frames that it is told of."""
    if fixed_positions is None:
        fixed_positions = np.arange(round(result.fixed_timing.beat_frames), dtype=float)
    count = round(result.moving_timing.beat_frames)
    if isinstance(data, Clip) and len(data.frames) >= count:
        return result.mapping(fixed_positions, data.frame_positions)
    if isinstance(data, Mask):
        count = max(count, max(data.frame_numbers) + 1)
    return result.mapping(fixed_positions, np.arange(count, dtype=float))


def _check_meets(data: Clip | Mask, mapping: ViewMapping, onto: Clip, result: Result | None) -> None:
    if data.grid.is_planar != onto.grid.is_planar:
        raise InputError(f"One of '{data.name}' and '{onto.name}' is 2D and the other 3D.")
    view = result and result.moving_view.grid
    if view and not _boxes_meet(data.grid, view):
        raise InputError(f"'{data.name}' does not lie on its view; save it with that view's geometry.")
    if not _boxes_meet(data.grid.moved(mapping.moving_to_fixed), onto.grid):
        raise InputError(f"'{data.name}', once aligned, lies wholly outside '{onto.name}'.")


def _boxes_meet(grid: Grid, other: Grid) -> bool:
    corners = transform_points(np.linalg.inv(other.index_to_world), grid.corners)
    return bool((corners.max(0) > -1).all() and (corners.min(0) < other.size).all())


def _as_points(data: ArrayLike) -> Floats:
    try:
        points = np.asarray(data, np.float64)
    except (TypeError, ValueError):
        points = np.empty(0)
    if points.ndim not in (1, 2) or points.shape[-1] != 3 or not np.isfinite(points).all():
        raise InputError("apply takes a Clip, a Mask, or points as finite numbers of shape (n, 3).")
    return points


def _carried_points(mapping: ViewMapping, points: Floats, frame: int | None, onto_frame: int | None) -> Floats:
    check_frame(frame, len(mapping.moving_drift), "The moving view")
    check_frame(onto_frame, len(mapping.fixed_drift), "The clip that the points go onto")
    bent = transform_points(mapping.frame_pose(onto_frame, frame), points.reshape(-1, 3))
    carried = bent
    if mapping.bend is not None:
        for _ in range(_UNBENDING_STEPS):
            carried = carried + bent - mapping.bend(carried)
    return carried.reshape(points.shape)
