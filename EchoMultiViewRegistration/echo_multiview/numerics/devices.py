"""Choosing a device, and finishing on the CPU when the GPU lets us down."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeVar

import torch

from .tensors import CPU, keep_freed_memory
from .workers import worker_threads

Outcome = TypeVar("Outcome")

# Torch raises a plain RuntimeError for most failures of the card, its driver and its libraries.
_GPU_FAILURE = re.compile(r"CUDA (error|out of memory|driver|unknown|init)|cu(BLAS|DNN|FFT|SOLVER)|NVML|NVIDIA", re.I)
_VALUES_IN_A_CPU_CACHE, _VALUES_FOR_A_BUSY_GPU = 600_000, 100_000_000


@torch.inference_mode()
def run_on_device(choice: str, job: Callable[[torch.device], Outcome]) -> tuple[Outcome, tuple[str, ...]]:
    """The job's outcome, and a note if it had to fall back to the CPU."""
    keep_freed_memory()
    notes: tuple[str, ...] = ()
    if choice != "cpu" and torch.cuda.is_available():
        try:
            return job(torch.device("cuda")), notes
        except RuntimeError as error:
            if not _GPU_FAILURE.search(str(error)):
                raise  # a fault of ours or of the input, which the CPU would only repeat or hide
            cause = str(error).partition("\n")[0].partition(". ")[0]
            notes = (f"The GPU failed ({cause}), so the job ran on the CPU.",)
    elif choice == "cuda":
        notes = ("PyTorch finds no CUDA device, so the job ran on the CPU.",)
    with worker_threads():
        return job(CPU), notes


def batch_size(device: torch.device, values_each: int) -> int:
    """How many items to take at once: what fits a CPU's cache, or enough to keep a GPU busy."""
    values = _VALUES_IN_A_CPU_CACHE if device.type == "cpu" else _VALUES_FOR_A_BUSY_GPU
    return max(1, values // max(1, values_each))
