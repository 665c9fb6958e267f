"""A small simulator of echo and cine MR with known poses, for the sample study, the tests and the benchmarks."""

from .recordings import RECORDINGS, simulate_recording
from .study import WINDOWS, SimulatedView, simulate_study

__all__ = ["RECORDINGS", "WINDOWS", "SimulatedView", "simulate_recording", "simulate_study"]
