"""The only crossing between numpy and torch.

It goes through DLPack because torch 2.2, the last for Intel Macs, cannot otherwise talk to numpy 2.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

CPU = torch.device("cpu")

_LARGEST_REMEMBERED_BLOCK = 33_000_000  # bytes
_CACHE_LINE = 64  # bytes


def to_tensor(values: ArrayLike, device: torch.device = CPU) -> Tensor:
    """As float32. The result may share memory with ``values``, so never write to it."""
    array = np.asarray(values)
    # Bytes travel as they are and widen on the device; torch lacks most other unsigned types.
    if array.dtype != np.uint8:
        array = array.astype(np.float32, copy=False)
    if not array.flags.writeable or min(array.strides, default=0) < 0:
        array = array.copy()
    return torch.from_dlpack(array).to(device).float()


def to_mask(voxels: NDArray[np.bool_], device: torch.device = CPU) -> Tensor:
    """Of booleans. It may share memory with ``voxels``, so never write to it."""
    return torch.from_dlpack(np.ascontiguousarray(voxels).view(np.uint8)).to(device).view(torch.bool)


def to_array(tensor: Tensor) -> NDArray[Any]:
    """A numpy copy of the same type."""
    if tensor.dtype == torch.bool:
        return to_array(tensor.to(torch.uint8)).view(np.bool_)
    return np.from_dlpack(tensor.cpu().contiguous()).copy()


def zeros(shape: Sequence[int], device: torch.device) -> Tensor:
    """For large float32 buffers. numpy asks the system for huge pages, which are far quicker to touch first."""
    if device != CPU:
        return torch.zeros(*shape, device=device)
    count = math.prod(shape)
    spare = np.zeros(count + _CACHE_LINE, np.float32)
    first = -spare.ctypes.data % _CACHE_LINE // spare.itemsize  # or each row of a table would straddle two lines
    return to_tensor(spare[first : first + count].reshape(shape))


def keep_freed_memory() -> None:
    """glibc hands freed memory back to the system, and touching it anew takes a sixth of a registration's time.

    But it keeps twice the size of the largest block that it has seen freed, if that was under 32 MiB (see mallopt).
    """
    np.empty(_LARGEST_REMEMBERED_BLOCK, np.uint8)


def sum_of_squares(channels: Iterable[Tensor], like: Tensor) -> Tensor:
    """Without a copy of them all. ``like`` has the shape of one."""
    total = torch.zeros_like(like)
    for channel in channels:
        total.addcmul_(channel, channel)
    return total


def transposed(matrix: Tensor) -> Tensor:
    """A contiguous transpose. The extra axis avoids torch's own path for matrices, which is slow on narrow ones."""
    return matrix[None].mT.contiguous()[0]
