"""One registration, step by step, from checked inputs to results."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
import torch

from ..core.grid import MovingToFixed
from ..core.identity import ViewIdentity
from ..core.progress import Progress
from ..core.result import Result
from ..core.settings import Settings
from ..numerics.workers import both, made_once
from ..preparation.view import View
from .dice import dice_before_and_after, unused_mask_notes
from .inputs import Inputs
from .locating import locate_views
from .nonrigid import fit_deformations
from .pair import Pair
from .pairing.notes import pairing_notes
from .pairing.paired_views import PairedViews
from .placement import Placement, paired_with_fixed
from .refinement import refine_pose
from .start import Start, choose_start
from .verdict.judgement import Comparison, Finding, judge

# Shares of the progress bar.
_SEARCHED_BY_AUTO, _SEARCHED_OTHERWISE = 0.9, 0.3
_RIGID_SHARE_BEFORE_A_SPLINE = 0.3


def register_study(inputs: Inputs, settings: Settings, device: torch.device, progress: Progress) -> list[Result]:
    is_auto = settings.metric_name() == "motion" and settings.nonrigid == "off"
    searched = _SEARCHED_BY_AUTO if is_auto else _SEARCHED_OTHERWISE
    located = locate_views(inputs, settings.align_time, device, progress.part(0, searched))
    views, placements = located.views, located.placements

    study = _Study(inputs, views, placements, settings)
    for count, number in enumerate(placements):
        study.align(number, progress.part(searched, 1).item(count, len(placements), f"Aligning {views[number].name}"))
    progress.part(1, 1, "Done")()
    return [study.results[number] for number in range(1, len(views))]


@dataclass
class _Study:
    """The moving views, by their numbers. Each must be aligned after its anchor."""

    inputs: Inputs
    views: list[View]
    placements: dict[int, Placement]
    settings: Settings
    results: dict[int, Result] = field(default_factory=dict)

    def align(self, number: int, progress: Progress) -> None:
        placement, bends = self.placements[number], self.settings.nonrigid != "off"
        rigid_share = _RIGID_SHARE_BEFORE_A_SPLINE if bends else 1.0
        start = self._start(number)
        refining = progress.part(0, rigid_share)
        rigid, identities = both(
            lambda: refine_pose(self._interpolated(start.match.pair), start, self.settings, refining),
            lambda: self._identities,
        )
        history = tuple(map(start.to_fixed, rigid.path))

        # From here on all is against the fixed view, even if the view was refined against a neighbour.
        pair = self._interpolated(paired_with_fixed(self.placements, number))
        pose, before = pair.to_local(history[-1]), start.to_fixed(start.before)
        found = Finding(placement.match.evidence, placement.uncertainty_mm, placement.blames_fixed)
        in_anchor = Comparison(start.match.pair, rigid.path[-1], start.searched)
        verdict = judge(found, Comparison(pair, pose, placement.pose), in_anchor)
        bending = progress.part(rigid_share, 1, f"Bending {pair.moving.name}")
        deformations = fit_deformations(pair, pose, self.settings, bending) if bends else {}

        fixed_clip, moving_clip = self.inputs.clips[0], self.inputs.clips[number]
        landmarks = self.inputs.landmarks[number]
        self.results[number] = Result(
            fixed_view=identities[0],
            moving_view=identities[number],
            moving_to_fixed=history[-1],
            reliable=verdict.reliable,
            reason=verdict.reason,
            uncertainty_mm=verdict.uncertainty_mm,
            evidence=found.evidence,
            stopped=rigid.stopped,
            landmarks=landmarks.fit(history[-1]) if landmarks else None,
            metric=rigid.settings.metric_name(),
            higher_is_better=rigid.higher_is_better,
            score_before=rigid.score_before,
            score_after=rigid.scores[-1],
            score_history=tuple(rigid.scores),
            overlap=pair.overlap(pose),
            dice=dice_before_and_after(pair, pair.to_local(before), pose, deformations),
            device=pair.fixed.device.type,
            seconds=0.0,
            settings=rigid.settings,
            fixed_kind=pair.fixed.statistics.kind,
            moving_kind=pair.moving.statistics.kind,
            fixed_timing=pair.pairing.fixed_timing,
            moving_timing=pair.pairing.moving_timing,
            placed_through=self.views[placement.anchor].name if placement.anchor else None,
            notes=(*fixed_clip.notes, *moving_clip.notes, *pairing_notes(pair), *unused_mask_notes(pair), *rigid.notes),
            before=before,
            start=start.to_fixed(start.pose),
            deformations=deformations,
            pose_history=history,
            heart_centre=tuple(pair.fixed.to_world[:3, 3].tolist()),
            frame_pairing=pair.pairing.weights,
            fixed_rhythm=pair.pairing.fixed.moved(pair.fixed.to_world),
            moving_rhythm=pair.pairing.moving.moved(pair.moving.to_world),
        )

    @made_once
    def _identities(self) -> list[ViewIdentity]:
        return [*map(ViewIdentity.of, self.inputs.clips)]

    def _start(self, number: int) -> Start:
        placement = self.placements[number]
        anchor = placement.anchor
        anchor_pose = self.placements[anchor].pose if anchor else np.eye(4)
        if not anchor:
            anchor_to_fixed = MovingToFixed(np.eye(4))
        elif self.results[anchor].reliable:
            anchor_to_fixed = self.results[anchor].moving_to_fixed
        else:  # its own start has led it astray, which must not lead this view astray too
            anchor_to_fixed = Pair(self.views[0], self.views[anchor]).to_headers(anchor_pose)
        given, has_landmarks = self.inputs.starts[number], self.inputs.landmarks[number] is not None
        return choose_start(given, has_landmarks, placement, anchor_pose, anchor_to_fixed, self.settings)

    def _interpolated(self, pair: PairedViews) -> PairedViews:
        return replace(pair, pairing=pair.pairing.smoothed()) if self.settings.time_interpolation == "smooth" else pair
