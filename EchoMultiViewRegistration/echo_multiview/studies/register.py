"""``echo-multiview register``: from a study's files to a folder of results."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray

from ..core.clip import Clip
from ..core.progress import Progress
from ..core.result import Result
from ..core.timing import nearest_frame
from ..files.output import whole_folder
from ..files.record import files_of, read_record
from ..files.results import RESULT_FILE, deformation_file, encode_results
from ..files.sequences import write_frames
from ..files.transforms import write_transform
from ..fusion.fusion import Fusion
from ..numerics.devices import run_on_device
from ..preparation.carrying import resample_frames
from ..registration.register import register_views
from ..review.pictures import draw_fusion, draw_result
from .reading import Study
from .request import StudyRequest


def run(
    request: StudyRequest, study: Study, folder: Path, progress: Progress, extra: dict[str, Any] | None = None
) -> dict[str, Any]:
    """Write all outputs or none, and return what ``result.json`` holds, with ``extra`` added to it."""
    fixed, *moving = study.clips
    report = progress.part(0, 0.3 if request.fuse else 0.8).as_callback
    results = register_views(
        study.clips,
        start=study.starts,
        masks=study.masks,
        timings=study.timings,
        progress=report,
        **asdict(request.settings),
    )
    record = encode_results(results) | (extra or {})
    # A fused or resampled clip of an earlier run must not pass for this one's.
    ours = ("fused.seq.nrrd", "field-of-view.png", *(f"{result.name}." for result in results))
    stale = [name for name in files_of(read_record(folder)) if name.startswith(ours)]
    with whole_folder(folder, request.inputs, RESULT_FILE, stale) as scratch:
        for clip, result, entry in zip(moving, results, record["views"], strict=True):
            progress.part(0.3 if request.fuse else 0.8, 1, f"Writing {result.name}")()
            entry["files"] = _write_view(request, fixed, clip, result, scratch)
        if request.fuse:
            fusing = progress.part(0.3, 1)
            record["fusion"], notes = run_on_device(
                request.settings.device,
                lambda device: _write_fusion(request, study.clips, results, scratch, device, fusing),
            )
            record["fusion"]["notes"] = [*notes]
        (scratch / RESULT_FILE).write_text(json.dumps(record, indent=2, allow_nan=False) + "\n")
    return record


def _write_view(request: StudyRequest, fixed: Clip, moving: Clip, result: Result, folder: Path) -> list[str]:
    paths = [folder / f"{result.name}.tfm", folder / f"{result.name}.png"]
    write_transform(result.moving_to_fixed, paths[0])
    draw_result(fixed, moving, result).save(paths[1], compress_level=1)
    for frame, deformation in result.deformations.items():
        paths.append(folder / deformation_file(result.name, frame))
        write_transform(result.moving_to_fixed, paths[-1], deformation)
    if request.resample and (result.reliable or request.include_doubtful):
        paths.append(folder / f"{result.name}.resampled.seq.nrrd")
        frames = resample_frames(moving.moved(result.moving_to_fixed), fixed.grid)
        write_frames(frames, fixed.grid, paths[-1], moving.frame_times, moving.time_unit)
    return [path.name for path in paths]


def _write_fusion(
    request: StudyRequest,
    clips: list[Clip],
    results: list[Result],
    folder: Path,
    device: torch.device,
    progress: Progress,
) -> dict[str, Any]:
    fixed, shown = clips[0], []
    fusion = Fusion(clips, results, str(request.fuse), request.include_doubtful, device, progress)
    end_diastole = nearest_frame(fixed.frame_positions, results[0].fixed_timing, 0.0)

    def frames() -> Iterator[NDArray[Any]]:
        for number, frame in enumerate(fusion.frames()):
            if number == end_diastole:
                shown.append(Clip(frame[None], fusion.grid))
            yield frame

    files = ["fused.seq.nrrd", "field-of-view.png"]
    write_frames(frames(), fusion.grid, folder / files[0], fixed.frame_times, fixed.time_unit)
    draw_fusion(fixed, shown[0], results[0], fusion.field_of_view_gain).save(folder / files[1], compress_level=1)
    used = {"views": [*fusion.view_names], "left_out": [*fusion.left_out]}
    return {"mode": request.fuse, **used, "field_of_view_gain": fusion.field_of_view_gain, "files": files}
