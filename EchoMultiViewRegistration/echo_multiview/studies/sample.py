"""``echo-multiview sample``: a simulated study on disk."""

from __future__ import annotations

from pathlib import Path

from ..files.output_folder import Changes, OutputFolder
from ..files.sequences import write_sequence
from ..files.transforms import write_transform
from ..simulation import simulate_study


def write_sample(path: Path, seed: int) -> tuple[list[Path], Changes]:
    """Clips, their masks and true poses. Returns the clips' paths, the fixed view's first."""
    views = simulate_study(seed=seed)
    clip_files = [f"{view.clip.name}.seq.nrrd" for view in views]
    folder = OutputFolder(path, index=clip_files[0])
    with folder.replacing() as drafts:
        for view, clip_file in zip(views, clip_files, strict=True):
            assert view.mask is not None
            write_sequence(view.clip, drafts.add(clip_file))
            write_sequence(view.mask, drafts.add(f"{view.mask.name}.seq.nrrd"), times_of=view.clip)
            if view is not views[0]:
                write_transform(view.true_pose(views[0]), drafts.add(f"{view.clip.name}_truth.tfm"))
    return [path / name for name in clip_files], folder.changes
