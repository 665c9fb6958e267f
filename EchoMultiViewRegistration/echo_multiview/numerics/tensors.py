"""The only crossing between numpy and torch.

It goes through DLPack because torch 2.2, the last for Intel Macs, cannot otherwise talk to numpy 2.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

CPU = torch.device("cpu")


def to_tensor(values: ArrayLike, device: torch.device = CPU) -> Tensor:
    """As float32. The result may share memory with ``values``, so never write to it."""
    array = np.asarray(values)
    # Bytes travel as they are and widen on the device; torch lacks most other unsigned types.
    if array.dtype != np.uint8:
        array = array.astype(np.float32, copy=False)
    if not array.flags.writeable or min(array.strides, default=0) < 0:
        array = array.copy()
    return torch.from_dlpack(array).to(device).float()


def to_array(tensor: Tensor) -> NDArray[Any]:
    """A numpy copy of the same type."""
    if tensor.dtype == torch.bool:
        return to_array(tensor.to(torch.uint8)).view(np.bool_)
    return np.from_dlpack(tensor.cpu().contiguous()).copy()


def zeros(shape: Sequence[int], device: torch.device) -> Tensor:
    """For large float32 buffers. numpy asks the system for huge pages, which are far quicker to touch first."""
    return to_tensor(np.zeros(shape, np.float32)) if device == CPU else torch.zeros(*shape, device=device)


def transposed(matrix: Tensor) -> Tensor:
    """A contiguous transpose. The extra axis avoids torch's own path for matrices, which is slow on narrow ones."""
    return matrix[None].mT.contiguous()[0]
