"""One grey scale for all views: the fixed view's, with the black of the clearest."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from ..numerics.tensors import to_array
from ..preparation.carrier import SAME_TONE, Tone
from .sketches import Sketches

_PREFERENCE_FOR_THE_FIXED = 3  # as the view to be matched to, in volume shared
_FEWEST_VOXELS = 20
_ROUNDS = 3
_OUTLIER = 2.0  # median misfits
_FLAT = 1e-3  # spread over mean
_UNSEEN_HAZE = 0.04  # of the range from black to the brightest tissue
_CLIPPED = 0.5  # percent of the voxels, at either end


def match_tones(sketches: Sketches) -> list[Tone]:
    """What gives each view the fixed view's brightness and contrast where they meet.

    A view that barely meets the fixed one is matched through the others.
    """
    sectors, channels = sketches.sectors.flatten(1), sketches.channels.flatten(2)
    closeness = to_array(sectors @ sectors.T)
    closeness[0] *= _PREFERENCE_FOR_THE_FIXED
    tones = {0: SAME_TONE}
    while pending := [view for view in range(len(sectors)) if view not in tones]:
        guide, view = max(((guide, view) for guide in tones for view in pending), key=closeness.__getitem__)
        both = (sectors[guide] * sectors[view]).nonzero()[:, 0]
        tones[view] = SAME_TONE
        if len(both) >= _FEWEST_VOXELS:
            wanted = channels[guide][:, both]
            if guide == 0 and view in sketches.unrecorded:
                wanted -= sketches.unrecorded[view].flatten(1)[:, both]
            tones[view] = _match(wanted, channels[view][:, both]).then(tones[guide])
    return [tones[view] for view in range(len(sectors))]


def clearing_tone(fused: Tensor, blacks: list[float], brightest_allowed: float) -> Tone:
    """What takes the fixed view's haze out of a fused summary (channels, N), and keeps them within their type.

    ``blacks`` are the views' own, on the matched scale. Matching a clear view to a hazy one lifts its black.
    """
    if not fused.numel():
        return SAME_TONE
    swing = fused[1:].square().sum(0).sqrt()
    darkest = float(np.percentile(to_array(fused[0] - swing), _CLIPPED))
    brightest = float(np.percentile(to_array(fused[0] + swing), 100 - _CLIPPED))
    black = blacks[0]
    haze = min(max(blacks), darkest) - black
    span = brightest - black
    if darkest >= brightest - _FLAT * span or haze < _UNSEEN_HAZE * span:
        haze = 0.0
    if span <= 0 or (not haze and brightest <= brightest_allowed):
        return SAME_TONE
    gain = (min(brightest, brightest_allowed) - black) / (span - haze)
    return Tone(gain, black - gain * (black + haze))


def _match(guide: Tensor, view: Tensor) -> Tone:
    """Of two summaries (channels, voxels). Repeated, to leave out what only one of them sees, as behind a shadow."""
    kept = torch.ones_like(guide[0], dtype=torch.bool)
    for _ in range(_ROUNDS):
        guide_mean, guide_spread = _mean_and_spread(guide[:, kept])
        mean, spread = _mean_and_spread(view[:, kept])
        if spread > _FLAT * abs(mean) and guide_spread > _FLAT * abs(guide_mean):
            gain = guide_spread / spread
        else:
            gain = guide_mean / mean if mean else 1.0
        offset = guide_mean - gain * mean
        misfit = (guide[0] - gain * view[0] - offset).abs()
        kept = misfit <= _OUTLIER * misfit.median()
    return Tone(gain, offset)


def _mean_and_spread(summary: Tensor) -> tuple[float, float]:
    """Over the voxels and the beat."""
    variance = summary[0].var(correction=0) + summary[1:].square().sum(0).mean()
    return float(summary[0].mean()), float(variance.sqrt())
