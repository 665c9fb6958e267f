"""What every image reader hands back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from ..core.grid import Grid


@dataclass(frozen=True)
class Stack:
    """A file's content. ``volumes[n, k, j, i]`` are frames or a segmentation's layers; colour is a last axis."""

    volumes: NDArray[Any]
    grid: Grid
    states_spacing: bool = True
    frame_times: tuple[float, ...] | None = None
    time_unit: str = ""
    notes: tuple[str, ...] = ()
    source_format: str = ""

    @property
    def is_colour(self) -> bool:
        return self.volumes.ndim == 5


def even_times(count: int, step: float) -> tuple[float, ...]:
    return tuple(frame * step for frame in range(count))
