"""``echo-multiview sample``: a simulated study on disk."""

from __future__ import annotations

from pathlib import Path

from ..core.clip import Clip
from ..files.output import whole_folder
from ..files.sequences import write_sequence
from ..files.transforms import write_transform
from ..simulation import simulate_study


def write_sample(folder: Path, seed: int) -> list[Path]:
    """Clips, their masks and true poses. Returns the clips' paths, the fixed view's first."""
    views = simulate_study(seed=seed)
    with whole_folder(folder) as scratch:
        for view in views:
            clip, mask = view.clip, view.mask
            assert mask is not None
            write_sequence(clip, scratch / f"{clip.name}.seq.nrrd")
            write_sequence(
                Clip(mask.voxels, mask.grid, mask.name, clip.frame_times, "s"), scratch / f"{mask.name}.seq.nrrd"
            )
            if view is not views[0]:
                write_transform(view.true_pose(views[0]), scratch / f"{clip.name}_truth.tfm")
    return [folder / f"{view.clip.name}.seq.nrrd" for view in views]
