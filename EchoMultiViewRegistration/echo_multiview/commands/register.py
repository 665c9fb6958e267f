"""``echo-multiview register``: from a study's files to a folder of results."""

from __future__ import annotations

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch

from ..clip import Clip, Mask
from ..devices import run_on_device
from ..files.clips import read_sequence
from ..files.masks import read_mask
from ..files.names import distinct, existing
from ..files.output import whole_folder
from ..files.record import RESULT_FILE, files_of, read_record, study_record
from ..files.sequences import write_frames
from ..files.transforms import read_transform, write_transform
from ..fusion.fusion import Fusion
from ..grid import Matrix
from ..limits import check_view_count
from ..pictures import draw_fusion, draw_result
from ..progress import Progress
from ..registration import register_views
from ..resampling import resample_frames
from ..result import Result
from ..settings import Settings
from ..timing import Timing, nearest_frame
from .job import Job, ViewFiles

_OUR_NAMES = ["field-of-view"]


@dataclass(frozen=True)
class Study:
    """A job's files, read."""

    clips: list[Clip]
    masks: list[Mask | None]
    timings: list[Timing | None]
    starts: list[str | Matrix]

    @classmethod
    def read(cls, job: Job) -> Study:
        check_view_count(len(job.views))
        for path in job.inputs:
            existing(path)
        starts = [read_transform(view.start) if isinstance(view.start, Path) else view.start for view in job.views[1:]]
        # Decompression takes most of the time, and releases the GIL.
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            clips = [
                *pool.map(lambda view: read_sequence(view.clip, spacing=view.spacing, planar=job.planar), job.views)
            ]
            masks = [*pool.map(_read_mask, job.views)]
        names = distinct([clip.name for clip in clips[1:]], _OUR_NAMES)
        clips[1:] = [replace(clip, name=name) for clip, name in zip(clips[1:], names, strict=True)]
        return cls(clips, masks, [Timing(*view.timing) if view.timing else None for view in job.views], starts)

    def register(self, settings: Settings, progress: Progress) -> list[Result]:
        inputs: dict[str, Any] = {"start": self.starts, "masks": self.masks, "timings": self.timings}
        return register_views(self.clips, **inputs, progress=progress.as_callback, **asdict(settings))


def run(job: Job, folder: Path, progress: Progress, extra: dict[str, Any] | None = None) -> dict[str, Any]:
    """Write all of a study's outputs or none, and return what ``result.json`` holds, with ``extra`` added to it."""
    progress.part(0, 0, "Reading")()
    study = Study.read(job)
    fixed, *moving = study.clips
    results = study.register(job.settings, progress.part(0.1, 0.3 if job.fuse else 0.8))
    record = study_record(fixed.name, results) | (extra or {})
    # A fused or resampled clip of an earlier run must not pass for this one's.
    ours = ("fused.seq.nrrd", "field-of-view.png", *(f"{result.name}." for result in results))
    stale = [name for name in files_of(read_record(folder)) if name.startswith(ours)]
    with whole_folder(folder, job.inputs, RESULT_FILE, stale) as scratch:
        for clip, result, entry in zip(moving, results, record["views"], strict=True):
            progress.part(0.3 if job.fuse else 0.8, 1, f"Writing {result.name}")()
            entry["files"] = _write_view(job, fixed, clip, result, scratch)
        if job.fuse:
            fusing = progress.part(0.3, 1)
            record["fusion"], notes = run_on_device(
                job.settings.device, lambda device: _write_fusion(job, study.clips, results, scratch, device, fusing)
            )
            record["fusion"]["notes"] = [*notes]
        (scratch / RESULT_FILE).write_text(json.dumps(record, indent=2, allow_nan=False) + "\n")
    return record


def _read_mask(view: ViewFiles) -> Mask | None:
    if view.mask is None:
        return None
    return read_mask(view.mask, label=view.mask_label, frame=view.mask_frame, spacing=view.spacing)


def _write_view(job: Job, fixed: Clip, moving: Clip, result: Result, folder: Path) -> list[str]:
    paths = [folder / f"{result.name}.tfm", folder / f"{result.name}.png"]
    write_transform(result.moving_to_fixed, paths[0])
    draw_result(fixed, moving, result).save(paths[1], compress_level=1)
    for frame, deformation in result.deformations.items():
        paths.append(folder / f"{result.name}.nonrigid-frame{frame}.tfm")
        write_transform(result.moving_to_fixed, paths[-1], deformation)
    if job.resample and (result.reliable or job.include_doubtful):
        paths.append(folder / f"{result.name}.resampled.seq.nrrd")
        frames = resample_frames(moving.moved(result.moving_to_fixed), fixed.grid)
        write_frames(frames, fixed.grid, paths[-1], moving.frame_times, moving.time_unit)
    return [path.name for path in paths]


def _write_fusion(
    job: Job, clips: list[Clip], results: list[Result], folder: Path, device: torch.device, progress: Progress
) -> dict[str, Any]:
    fixed, shown = clips[0], []
    fusion = Fusion(clips, results, str(job.fuse), job.include_doubtful, device, progress)
    end_diastole = nearest_frame(fixed.places, results[0].fixed_timing, 0.0)

    def frames() -> Any:
        for number, frame in enumerate(fusion.frames()):
            if number == end_diastole:
                shown.append(Clip(frame[None], fusion.grid))
            yield frame

    files = ["fused.seq.nrrd", "field-of-view.png"]
    write_frames(frames(), fusion.grid, folder / files[0], fixed.frame_times, fixed.time_unit)
    draw_fusion(fixed, shown[0], results[0], fusion.field_of_view_gain).save(folder / files[1], compress_level=1)
    used = {"views": [*fusion.view_names], "left_out": [*fusion.left_out]}
    return {"mode": job.fuse, **used, "field_of_view_gain": fusion.field_of_view_gain, "files": files}
