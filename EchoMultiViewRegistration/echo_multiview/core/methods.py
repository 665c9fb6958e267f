"""The catalogue of metrics, optimisers and the named pairs of the two. It imports none of them until asked."""

from __future__ import annotations

import importlib
from typing import Any

# Name: where it is, below echo_multiview. A new metric or optimiser is one file and one line here.
METRICS = {
    "motion": "registration.metrics.motion.MotionMetric",
    "pca": "registration.metrics.pca.SubspaceMetric",
    "ncc": "registration.metrics.ncc.ImageNcc",
    "mask-ncc": "registration.metrics.ncc.MaskNcc",
    "ssd": "registration.metrics.ssd.SquaredDifference",
    "phase": "registration.metrics.phase.PhaseMetric",
}
OPTIMIZERS = {
    "newton": "registration.optimizers.newton.optimize",
    "hill-climbing": "registration.optimizers.hill_climbing.optimize",
    "particle-filter": "registration.optimizers.particle_filter.optimize",
    "exhaustive": "registration.optimizers.exhaustive.optimize",
    "none": "registration.optimizers.base.stay",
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
    return getattr(importlib.import_module(f"..{module}", __package__), name)
