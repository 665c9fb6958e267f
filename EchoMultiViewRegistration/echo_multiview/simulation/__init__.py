"""A small echo simulator with known poses, for the sample study, the tests and the benchmarks."""

from .study import WINDOWS, SimulatedView, simulate_study

__all__ = ["WINDOWS", "SimulatedView", "simulate_study"]
