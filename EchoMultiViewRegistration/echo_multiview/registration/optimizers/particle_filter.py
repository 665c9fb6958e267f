"""The filter of Uruththirakodeeswaran et al.: predict, update, resample and estimate, over six parameters.

The paper leaves the noise and the likelihood open. Here the noise is annealed, and the likelihood is
``exp(-cost / temperature)`` at the temperature that keeps a set effective sample size, so any metric will do.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ...core.grid import Floats
from .base import Problem, Run

_FIRST_SPREAD = 0.4  # of the limits
_FIRST_PRECISION, _LAST_PRECISION = 0.16, 0.25  # of the widest limit; mm
_NOISE = 0.6  # of the precision
_EFFECTIVE_SHARE, _LEAST_EFFECTIVE_SIZE = 0.15, 3
_FINEST_FIRST_PRECISION = 1.0  # mm
_FULL_CLOUD_ABOVE, _FEWEST_PARTICLES = 8.0, 8  # mm of precision
_NARROW_LIMIT = 10.0  # mm or degrees; within less there is one optimum, and a part of the particles finds it as well
_INVERSE_TEMPERATURES = np.geomspace(0.1, 1000, 40)  # over the mean excess of cost
_CLUSTER_RADIUS = 5  # precisions


def optimize(problem: Problem) -> Run:
    settings, limits = problem.settings, problem.limits * problem.free
    random = np.random.default_rng(settings.seed)
    precisions = np.geomspace(
        max(_FIRST_PRECISION * limits.max(), _FINEST_FIRST_PRECISION), _LAST_PRECISION, settings.iterations
    )
    # A tight cloud needs fewer particles, which pays for the more points that each is then scored on.
    shares = np.minimum(precisions / _FULL_CLOUD_ABOVE, 1) * min(limits.max() / _NARROW_LIMIT, 1)
    counts = np.maximum(settings.particles * shares, _FEWEST_PARTICLES).astype(int)
    particles = random.normal(0, _FIRST_SPREAD, (counts[0], 6)) * limits
    estimate: Floats = np.zeros(6)
    path = []
    for iteration, (precision, count) in enumerate(zip(precisions, counts, strict=True)):
        problem.progress(iteration / settings.iterations)
        particles = (particles + random.normal(0, _NOISE * precision, particles.shape)).clip(-limits, limits)
        particles[0] = estimate  # so that a good start, or a good estimate, is never lost
        weights = _likelihoods(problem.costs(particles, precision))
        estimate = _estimate(particles, weights, precision)
        path.append(problem.poses(estimate))
        particles = particles[_resample(weights, count, random)]
    return Run(path, problem.bounded_stop(estimate))


def _likelihoods(costs: Floats) -> Floats:
    allowed = np.isfinite(costs)
    if not allowed.any():
        return np.full(len(costs), 1 / len(costs))
    excess = costs[allowed] - costs[allowed].min()
    candidates = np.exp(-_INVERSE_TEMPERATURES[:, None] * excess / (excess.mean() + 1e-30))
    effective_size = candidates.sum(1) ** 2 / np.square(candidates).sum(1)
    weights = np.zeros(len(costs))
    wanted_size = max(_EFFECTIVE_SHARE * len(excess), _LEAST_EFFECTIVE_SIZE)
    weights[allowed] = candidates[abs(effective_size - wanted_size).argmin()]
    return weights / weights.sum()


def _estimate(particles: Floats, weights: Floats, precision: float) -> Floats:
    """The weighted mean of the best particle's cluster: the mean of several clusters would lie in none."""
    near = np.linalg.norm(particles - particles[weights.argmax()], axis=1) <= _CLUSTER_RADIUS * precision
    return np.average(particles[near], 0, weights[near])


def _resample(weights: Floats, count: int, random: np.random.Generator) -> NDArray[np.intp]:
    """Systematic resampling."""
    return np.searchsorted(weights.cumsum()[:-1], (np.arange(count) + random.random()) / count, "right")
