"""One grey scale for all views."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from ..preparation.carrying import Tone
from .sketches import Sketch


def match_tones(sketches: list[Sketch], paddings: list[float]) -> list[Tone]:
    """For each view, the gain and offset that give it the first view's brightness and contrast where they meet.

    A view that barely meets the first is matched through the others.
    """
    count = len(sketches)
    gains, offsets, matched = np.ones(count), np.zeros(count), [0]
    shared = np.array([[float((a.sector * b.sector).sum()) for b in sketches] for a in sketches])
    while len(matched) < count:
        pending = [view for view in range(count) if view not in matched]
        closeness = shared[np.ix_(matched, pending)] * np.where(np.array(matched) == 0, 3, 1)[:, None]
        first, second = np.unravel_index(closeness.argmax(), closeness.shape)
        guide, view = matched[first], pending[second]
        both = (sketches[guide].sector * sketches[view].sector).bool()
        if both.sum() > 20:
            gain, offset = _match(sketches[guide].frames[:, both], sketches[view].frames[:, both])
            gains[view], offsets[view] = gains[guide] * gain, gains[guide] * offset + offsets[guide]
        matched.append(view)
    return [Tone(float(gain), float(offset)) for gain, offset in zip(gains, offsets, strict=True)]


def _match(guide: Tensor, view: Tensor) -> tuple[float, float]:
    """Repeated, to leave out what only one of them sees, as behind a shadow."""
    kept = torch.ones_like(guide[0], dtype=torch.bool)
    for _ in range(3):
        (guide_spread, guide_mean), (spread, mean) = (
            map(float, torch.std_mean(each[:, kept])) for each in (guide, view)
        )
        has_contrast = spread > 1e-3 * abs(mean) and guide_spread > 1e-3 * abs(guide_mean)
        gain = guide_spread / spread if has_contrast else guide_mean / mean if mean else 1.0
        offset = guide_mean - gain * mean
        misfit = (guide - gain * view - offset).mean(0).abs()
        kept = misfit <= 2 * misfit.median()
    return gain, offset
