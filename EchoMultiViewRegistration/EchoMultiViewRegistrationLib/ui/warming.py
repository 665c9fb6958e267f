"""Getting ready while the user is still choosing, so that the first Register is about as quick as a later one."""

from __future__ import annotations

import math
import sys
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import echo_multiview
from echo_multiview.core.clip import Clip
from echo_multiview.core.progress import ProgressCallback

from .. import dependencies
from ..job import Job
from ..mrml import has_voxels, voxels_of
from ..parameters import Parameters
from ..scene_clip import SceneClip
from ..spare_arrays import Layout, keep_spares, layout_of
from .driver import JobDriver

_ENGINE = "echo_multiview.registration.register"
_MOST_SPARE_BYTES = 10**9
# Of the made-up clip.
_FRAMES = 6
_VOXELS_TO_A_SIDE = 28
_VOXEL_SIZE = 5.0  # mm


class Warming:
    """In the background, it loads the engine, runs it once, and sets memory aside for the chosen views."""

    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters
        self._job: Job | None = None
        self._layouts: list[Layout] = []
        self._is_engine_cold = _ENGINE not in sys.modules
        self.is_needed = self._is_engine_cold  # until the first Register

    def follow_the_choice(self) -> None:
        if not (self.is_needed and dependencies.has_torch()):
            return
        layouts = self._chosen_layouts()
        if layouts == self._layouts:
            return
        self.stop()
        self._layouts = layouts
        if layouts:
            self._job = Job(partial(self._work, layouts, self._parameters.settings), keep_spares, lambda: True)
            JobDriver(self._job)

    def give_way(self) -> None:
        """To a real job, which takes the memory."""
        if self._job is not None:
            self._job.cancel()

    def stop(self) -> None:
        """And free the memory."""
        self.give_way()
        self._layouts = []
        keep_spares([])

    def _chosen_layouts(self) -> list[Layout]:
        views = [view for view in (self._parameters.fixed, *self._parameters.moving) if view is not None]
        volumes = [SceneClip(view).items for view in views]
        filled = [items for items in volumes if items and all(map(has_voxels, items))]
        return [layout_of([voxels_of(item.GetImageData()) for item in items]) for items in filled]

    def _work(self, layouts: list[Layout], settings: dict[str, Any], report: ProgressCallback) -> list[NDArray[Any]]:
        if self._is_engine_cold:
            clip = _beating_noise()
            echo_multiview.register(clip, clip, progress=report, device=settings["device"])
            if settings["device"] != "cpu":
                dependencies.unused_gpu_note()
            self._is_engine_cold = False
        if sum(math.prod(shape) * dtype.itemsize for shape, dtype in layouts) > _MOST_SPARE_BYTES:
            return []
        return [np.ones(shape, dtype) for shape, dtype in layouts]


def _beating_noise() -> Clip:
    """It takes the engine through all its steps, and is far quicker to make than a simulated heart."""
    at_rest, change = np.random.default_rng(0).uniform(1, 100, (2, *[_VOXELS_TO_A_SIDE] * 3))
    contraction = np.sin(np.pi * np.arange(_FRAMES) / _FRAMES) ** 4
    frames = (at_rest + np.multiply.outer(contraction, change)).astype(np.uint8)
    return Clip.from_array(np.pad(frames, [(0, 0), (2, 2), (2, 2), (2, 2)]), _VOXEL_SIZE)
