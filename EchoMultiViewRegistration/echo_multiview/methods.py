"""The catalogue of metrics, optimisers and the named pairs of the two. It imports none of them until asked."""

from __future__ import annotations

import importlib
from typing import Any

# Name: where it is, below this package. A new metric or optimiser is one file and one line here.
METRICS = {
    "motion": "metrics.motion.MotionMetric",
    "pca": "metrics.pca.SubspaceMetric",
    "ncc": "metrics.ncc.ImageNcc",
    "mask-ncc": "metrics.ncc.MaskNcc",
    "ssd": "metrics.ssd.SquaredDifference",
    "phase": "metrics.phase.PhaseMetric",
}
OPTIMIZERS = {
    "newton": "optimizers.newton.optimize",
    "hill-climbing": "optimizers.hill_climbing.optimize",
    "particle-filter": "optimizers.particle_filter.optimize",
    "exhaustive": "optimizers.exhaustive.optimize",
    "none": "optimizers.base.stay",
}
METHODS = {
    "auto": ("motion", "newton"),
    "pca": ("pca", "hill-climbing"),
    "particle-filter": ("ncc", "particle-filter"),
    "ssd": ("ssd", "hill-climbing"),
    "phase": ("phase", "hill-climbing"),
    "exhaustive": ("ncc", "exhaustive"),
    "none": ("ncc", "none"),
}


def load(place: str) -> Any:
    module, _, name = place.rpartition(".")
    return getattr(importlib.import_module(f".{module}", __package__), name)
