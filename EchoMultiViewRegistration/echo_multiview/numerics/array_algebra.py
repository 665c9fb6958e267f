"""Linear algebra on arrays with a row for each frame, done by torch.

From about twenty frames on, numpy would start threads of its own. They spin for a tenth of a second afterwards, on the
cores that torch needs, and a registration takes twice as long.
"""

from __future__ import annotations

import torch

from ..core.grid import Floats
from .tensors import to_array


def inner_products(rows: Floats, other_rows: Floats) -> Floats:
    """(m, n), of (m, P) and (n, P), which have one type."""
    return to_array(_tensor(rows) @ _tensor(other_rows).T)


def eigh(symmetric: Floats) -> tuple[Floats, Floats]:
    """As ``numpy.linalg.eigh``: rising eigenvalues, and the vectors as columns."""
    values, vectors = torch.linalg.eigh(_tensor(symmetric))
    return to_array(values), to_array(vectors)


def _tensor(values: Floats) -> torch.Tensor:
    return torch.from_dlpack(values.copy())
