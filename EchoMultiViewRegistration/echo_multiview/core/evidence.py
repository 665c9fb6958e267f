"""What speaks for or against a pose, as numbers. docs/verdict.md says how each is measured and weighed."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Evidence:
    """Of the pose that the search found, against the view or the union of views in which it was found."""

    overlap: float  # the volume that both see, over the smaller one's
    patches: float  # how much detail they share, in cubes of 12 mm in an adult's heart
    image_agreement: float  # the correlation of that detail
    motion_agreement: float | None  # and of how it changes through the beat; None if a view is still
    rival: float  # how well the best different pose fits, over how well this one does
    mirror: float  # the same for the best mirror image
    is_echo_with_mr: bool = False
    paired_share: float = 1.0  # of the fixed view's frames, which have a partner
    pairing_agreement: float | None = None  # the correlation of those pairs' motion, if they were paired by it
    landmark_misfit: float | None = None  # how far it moves any landmarks from their own best fit, as `misfit`
    # The rest is from letting each part of the overlap shift on its own, and is None if it is too small to split.
    misfit: float | None = None  # how far they move, in millimetres of an adult's heart
    standard_error_mm: float | None = None  # of the pose, over the heart
    standard_error_degrees: float | None = None
    stretch: float | None = None  # along one axis of a grid, or all: 0.1 if the moving view is 10% too large
    stretch_error: float | None = None  # its standard error
    stretch_share: float | None = None  # of the squared misfit, which it explains
