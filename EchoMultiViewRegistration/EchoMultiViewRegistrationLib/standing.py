"""How a result stands in the scene at this moment. It is worked out from the nodes each time, and never stored."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum

import numpy as np

from echo_multiview.core.errors import InputError
from echo_multiview.core.grid import Matrix, transform_points
from echo_multiview.core.result import Result

from .mrml import Node, lineage, parent_of
from .scene_clip import Mark, SceneClip, between, to_world

_SAME_PLACE = 0.1  # mm, at any corner of the moving view; far above what saving a scene rounds away


class Verdict(Enum):
    RELIABLE = "reliable"
    DOUBTFUL = "doubtful"
    ACCEPTED = "accepted by hand"
    MOVED = "moved by hand"
    OUTDATED = "outdated"


@dataclass(frozen=True, eq=False)
class Registered:
    """A view, and how it was when it was registered."""

    view: SceneClip
    mark: Mark

    @property
    def motion(self) -> Matrix | None:
        """Of its displayed header since then; ``None`` if it is no longer the same view."""
        return self.mark.motion_to(self.view.mark)

    @property
    def to_world(self) -> Matrix:
        """From the view's own frame as it was registered to where it is displayed."""
        motion = self.motion
        assert motion is not None
        return to_world(parent_of(self.view.proxy), self.view.name) @ motion

    @property
    def has_new_header(self) -> bool:
        """For good, which hardening a sequence's proxy is not."""
        return not self.mark.grid.matches(Mark.of(self.view.items).grid)


@dataclass(frozen=True, eq=False)
class Standing:
    verdict: Verdict
    reason: str
    pose: Matrix | None = None  # that the verdict is about, as in the result; none if no matrix describes it
    is_displayed: bool = False  # the moving view lies at that pose
    is_applied: bool = False  # and was accepted there
    uncertainty_mm: float | None = None
    is_as_found: bool = False  # the pose is the result's own, so that its scores hold


def assess(node: Node, result: Result, accepted: Matrix | None, fixed: Registered, moving: Registered) -> Standing:
    """Compare where the two views are displayed with the pose that was found, and with the one that was accepted.

    Only the outcome counts, so it is the same whether a view got there by parents, by hardening or by both.
    """
    fixed_motion, moving_motion = fixed.motion, moving.motion
    if fixed_motion is None or moving_motion is None:
        return _outdated(fixed.view if fixed_motion is None else moving.view)

    def pose_under(transform: Node | None, header_motion: Matrix) -> Matrix | None:
        try:
            to_fixed = between(transform, parent_of(fixed.view.proxy), moving.view.name)
        except InputError:  # a non-linear transform lies between them
            return None
        return np.linalg.inv(fixed_motion) @ to_fixed @ header_motion

    def agree(first: Matrix | None, second: Matrix | None) -> bool:
        if first is None or second is None:
            return False
        corners = moving.mark.grid.corners
        gaps = transform_points(first, corners) - transform_points(second, corners)
        return bool(np.linalg.norm(gaps, axis=1).max() < _SAME_PLACE)

    on_screen = pose_under(parent_of(moving.view.proxy), moving_motion)
    is_applied = agree(on_screen, accepted)
    is_hardened = not np.allclose(moving_motion, np.eye(4))
    was_hardened_here = is_hardened and (accepted is not None or agree(on_screen, result.moving_to_fixed))
    is_displayed = is_applied or was_hardened_here or node in lineage(moving.view.proxy)
    if not is_displayed and moving.has_new_header:
        return _outdated(moving.view)

    pose = on_screen if is_displayed else pose_under(node, np.eye(4))
    if agree(pose, result.moving_to_fixed):
        unsupported = Verdict.ACCEPTED if is_applied else Verdict.DOUBTFUL
        verdict = Verdict.RELIABLE if result.reliable else unsupported
        return Standing(verdict, result.reason, pose, is_displayed, is_applied, result.uncertainty_mm, is_as_found=True)
    if pose is None:
        how = "A non-linear transform lies between the two views"
    else:
        centre = moving.mark.grid.centre
        shift = np.linalg.norm(transform_points(pose, centre) - transform_points(result.moving_to_fixed, centre))
        how = f"It has been moved by hand, its centre {shift:.1f} mm from where it was found"
    verdict = Verdict.ACCEPTED if is_applied else Verdict.MOVED
    return Standing(verdict, f"{how}, so this pose is unchecked.", pose, is_displayed, is_applied)


def _outdated(view: SceneClip) -> Standing:
    return Standing(Verdict.OUTDATED, f"'{view.name}' has changed since it was registered; register it again.")
