"""``echo-multiview sample``: a simulated study on disk."""

from __future__ import annotations

from pathlib import Path

from ..files.output_folder import Changes, OutputFolder
from ..files.record import read_record
from ..files.sequences import write_sequence
from ..files.transforms import write_transform
from ..simulation import simulate_study

_RELEASED_VIEWS = ["apical", "offaxis1", "parasternal"]


def write_sample(path: Path, seed: int) -> tuple[list[Path], Changes]:
    """Clips, their masks and true poses. Returns the clips' paths, the fixed view's first."""
    views = simulate_study(seed=seed)
    clip_files = [f"{view.clip.name}.seq.nrrd" for view in views]
    folder = OutputFolder(path, index=clip_files[0], recognise=_released_sample)
    with folder.replacing() as drafts:
        for view, clip_file in zip(views, clip_files, strict=True):
            assert view.mask is not None
            write_sequence(view.clip, drafts.add(clip_file))
            write_sequence(view.mask, drafts.add(f"{view.mask.name}.seq.nrrd"), times_of=view.clip)
            if view is not views[0]:
                write_transform(view.true_pose(views[0]), drafts.add(f"{view.clip.name}_truth.tfm"))
    return [path / name for name in clip_files], folder.changes


def _released_sample(folder: Path) -> list[str]:
    """Version 0.1.0 listed these files nowhere, but left the record of their registration in the folder above."""
    record = read_record(folder.parent)
    if record is None or record.format_version != 1 or [each.name for each in record.results] != _RELEASED_VIEWS[1:]:
        return []
    names = [f"{view}{ending}.seq.nrrd" for view in _RELEASED_VIEWS for ending in ("", "_lv")]
    names += [f"{view}_truth.tfm" for view in _RELEASED_VIEWS[1:]]
    return names if all((folder / name).is_file() for name in names) else []
