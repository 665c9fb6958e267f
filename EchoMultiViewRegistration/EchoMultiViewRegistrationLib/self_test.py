"""What the module's self-test measures."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from .logic import RegistrationLogic
from .sample import add_view
from .scene_clip import SceneClip


@cache
def simulated_pair() -> Any:
    from echo_multiview.simulation import simulate_study  # needs torch

    return simulate_study(["apical", "parasternal"])


def check_method(logic: RegistrationLogic, method: str) -> tuple[Any, Any]:
    """The moving view's error, as it is displayed, before and after registration."""
    from echo_multiview.evaluation import KnownPose

    fixed, moving = simulated_pair()
    truth = KnownPose(fixed.clip, moving.clip, moving.true_pose(fixed))
    nodes = [add_view(logic.scene, view)[0] for view in (fixed, moving)]

    def error() -> Any:
        return truth.error(np.linalg.solve(SceneClip(nodes[0]).to_world, SceneClip(nodes[1]).to_world))

    before = error()
    logic.register(*nodes, method=method)
    return before, error()
