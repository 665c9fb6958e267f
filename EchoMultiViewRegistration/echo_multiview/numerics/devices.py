"""Choosing a device, and finishing on the CPU when the GPU lets us down."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import torch

from .tensors import CPU

Outcome = TypeVar("Outcome")


def run_on_device(choice: str, job: Callable[[torch.device], Outcome]) -> tuple[Outcome, tuple[str, ...]]:
    """The job's outcome, and a note if it had to fall back to the CPU."""
    notes: tuple[str, ...] = ()
    if choice != "cpu" and torch.cuda.is_available():
        try:
            return job(torch.device("cuda")), notes
        except RuntimeError as error:  # torch reports every CUDA failure, out of memory too, as one of these
            cause = str(error).partition("\n")[0].partition(". ")[0]
            notes = (f"The GPU failed ({cause}), so the job ran on the CPU.",)
    elif choice == "cuda":
        notes = ("PyTorch finds no CUDA device, so the job ran on the CPU.",)
    return job(CPU), notes


def batch_size(device: torch.device, values_each: int) -> int:
    """How many items to take at once: what fits a CPU's cache, or enough to keep a GPU busy."""
    return max(1, (600_000 if device.type == "cpu" else 100_000_000) // max(1, values_each))
