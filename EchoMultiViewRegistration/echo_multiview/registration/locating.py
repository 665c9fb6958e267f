"""Preparing and placing a study's views; and doing so again if a wrong guess at one's kind may have hidden it."""

from __future__ import annotations

from dataclasses import dataclass

import torch

from ..core.kinds import CONTRAST, ECHO
from ..core.progress import Progress
from ..core.timing import Timing
from ..preparation.view import View, prepare_views
from .inputs import Inputs
from .pair import Pair
from .placement import Placement, place_views

_PREPARING_SHARE = 0.15  # of the progress bar
_MOST_RETRIES = 2
_LEANS_TO_BRIGHT = 0.5  # doubt about a clip taken for plain echo


@dataclass(frozen=True)
class Located:
    views: list[View]
    placements: dict[int, Placement]

    @property
    def doubtful(self) -> list[int]:
        return [number for number, placement in self.placements.items() if not placement.match.is_reliable]


def locate_views(inputs: Inputs, align_time: bool, device: torch.device, progress: Progress) -> Located:
    timings = inputs.timings
    if not align_time:
        given = zip(timings, inputs.clips, strict=True)
        timings = [timing or Timing.one_beat(clip.frame_positions) for timing, clip in given]

    def locate(kinds: list[str | None], progress: Progress) -> Located:
        preparing = progress.part(0, _PREPARING_SHARE)
        views = prepare_views(
            inputs.clips, masks=inputs.masks, timings=timings, kinds=kinds, device=device, progress=preparing
        )
        hints = [
            None if start is None else Pair(views[0], view).to_local(start)
            for start, view in zip(inputs.starts, views, strict=True)
        ]
        return Located(views, place_views(views, hints, inputs.landmarks, progress.part(_PREPARING_SHARE, 1)))

    best = locate(inputs.kinds, progress)
    for number in _suspects(best)[:_MOST_RETRIES]:
        if best.doubtful:
            kinds: list[str | None] = [view.statistics.kind for view in best.views]
            kinds[number] = _opposite_kind(best.views, number)
            best = min(best, locate(kinds, progress.part(1, 1)), key=lambda located: len(located.doubtful))
    return best


def _suspects(located: Located) -> list[int]:
    """The views whose kind may be the cause of a doubt, the likeliest first. Plain echo studies seldom have any."""
    doubts = {number: view.statistics.kind_doubt for number, view in enumerate(located.views)}
    has_bright_blood = any(view.statistics.has_bright_blood for view in located.views)
    least = 0.0 if has_bright_blood else _LEANS_TO_BRIGHT
    numbers = [0, *located.doubtful] if len(located.doubtful) == len(located.placements) else located.doubtful
    return sorted((number for number in numbers if doubts[number] > least), key=doubts.__getitem__, reverse=True)


def _opposite_kind(views: list[View], number: int) -> str:
    if views[number].statistics.has_bright_blood:
        return ECHO
    return next((view.statistics.kind for view in views if view.statistics.has_bright_blood), CONTRAST)
