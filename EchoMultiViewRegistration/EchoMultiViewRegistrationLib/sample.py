"""The simulated study, as sequences in the scene."""

from __future__ import annotations

from typing import Any

import numpy as np

from .job import Job
from .mrml import Index, Node, Scene, add_sequence
from .presenting import show_alone
from .scene_clip import SceneClip


def start_loading(scene: Scene) -> Job:
    """The job's value is the sequences, the apical one first."""

    def work(report: Any) -> Any:
        report(0.0, "Simulating a heart")
        from echo_multiview.simulation import simulate_study  # needs torch

        return simulate_study()

    def finish(views: Any) -> list[Node]:
        sequences = [add_view(scene, view)[0] for view in views]
        show_alone(SceneClip(sequences[0]))
        return sequences

    return Job(work, finish, lambda: True)


def add_view(scene: Scene, view: Any) -> tuple[Node, Node]:
    """A simulated view's clip and left ventricle, in one browser."""
    clip = view.clip
    mask = view.mask
    index = Index([f"{time:.3f}" for time in clip.frame_times])
    sequence = add_sequence(scene, f"Simulated {clip.name}", "sample", clip.frames, clip.grid, index)
    labels = add_sequence(
        scene,
        f"Simulated {mask.name}",
        "sample",
        mask.voxels.view(np.uint8),
        mask.grid,
        index,
        "vtkMRMLLabelMapVolumeNode",
    )
    shown = SceneClip(sequence)
    shown.show().CreateDefaultDisplayNodes()
    shown.browser.SetPlaybackRateFps(1 / clip.frame_times[1])
    shown.browser.AddSynchronizedSequenceNode(labels)
    return sequence, labels
