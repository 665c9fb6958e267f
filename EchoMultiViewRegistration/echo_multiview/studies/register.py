"""``echo-multiview register``: from a study's files to a folder of results.

To add an output, write it to ``drafts.add(name)``. It is then listed in the record, never replaces a file of the
user's, and leaves the folder when a later run does not make it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray

from ..core.clip import Clip
from ..core.errors import InputError
from ..core.progress import Progress
from ..core.result import Result
from ..files.messages import without_folders
from ..files.output_folder import Changes, Drafts, OutputFolder
from ..files.record import FusionRecord, StudyRecord, study_folder, transform_file, write_record
from ..files.results import deformation_file
from ..files.sequences import write_frames
from ..files.transforms import write_transform
from ..fusion.fusion import Fusion
from ..numerics.devices import run_on_device
from ..preparation.carrying import resample_frames
from ..registration.register import register_views
from ..review.pairing import draw_pairing
from ..review.pictures import draw_fusion, draw_result, shown_frame
from .reading import Study
from .request import StudyRequest

FIELD_OF_VIEW_FILE = "field-of-view.png"
_UNFINISHED = "The run ended before it had written the resampled or fused clips."
_NOTHING_TO_FUSE = "Nothing was fused, as no moving view is reliable; --include-doubtful fuses them all the same."
_QUICK_PNG = 1  # the level of compression


@dataclass(frozen=True)
class Finished:
    record: StudyRecord
    changes: Changes


def run(
    request: StudyRequest, study: Study, path: Path, progress: Progress, fingerprint: str | None = None
) -> Finished:
    registered = 0.3 if request.fuse else 0.8  # of the time
    results = register_views(
        study.clips,
        start=study.starts,
        masks=study.masks,
        timings=study.timings,
        progress=progress.part(0, registered).as_callback,
        **asdict(request.settings),
    )
    folder = study_folder(path, request.inputs)
    record = write_study(request, study.clips, results, folder, progress.part(registered, 1), fingerprint)
    return Finished(record, folder.changes)


def write_study(
    request: StudyRequest,
    clips: Sequence[Clip],
    results: Sequence[Result],
    folder: OutputFolder,
    progress: Progress,
    fingerprint: str | None = None,
) -> StudyRecord:
    """The transforms are in place before the large clips are begun, so they outlive even a kill for want of memory."""
    large_files = [
        _resampled_file(request, result) for result in results if request.resample and _is_used(request, result)
    ]
    if request.fuse and any(_is_used(request, result) for result in results):
        large_files += [_fused_file(request), FIELD_OF_VIEW_FILE]
    folder.check(large_files)

    fusion = None
    if request.fuse:
        left_out = [result.name for result in results if not _is_used(request, result)]
        notes = [_NOTHING_TO_FUSE] if len(left_out) == len(results) else []
        fusion = FusionRecord(request.fuse, left_out=left_out, notes=notes)

    with folder.replacing() as drafts:
        view_files = []
        for moving, result in zip(clips[1:], results, strict=True):
            progress.part(0, 1, f"Writing {result.name}")()
            view_files.append(_write_view(clips[0], moving, result, drafts))
        record = StudyRecord(results, view_files, fusion, fingerprint=fingerprint)
        write_record(replace(record, faults=[_UNFINISHED]) if large_files else record, drafts)

    if large_files:
        with folder.replacing(keep=record.files) as drafts:
            if request.resample:
                record = _with_resampled(request, clips, record, drafts)
            if FIELD_OF_VIEW_FILE in large_files:
                record = _with_fusion(request, clips, record, drafts, progress)
            write_record(record, drafts)
    return record


def _write_view(fixed: Clip, moving: Clip, result: Result, drafts: Drafts) -> list[str]:
    with drafts.group() as names:
        write_transform(result, drafts.add(transform_file(result.name)))
        draw_result(fixed, moving, result).save(drafts.add(f"{result.name}.png"), compress_level=_QUICK_PNG)
        if pairing := draw_pairing(result):
            pairing.save(drafts.add(f"{result.name}.pairing.png"), compress_level=_QUICK_PNG)
        for frame, deformation in result.deformations.items():
            write_transform(result, drafts.add(deformation_file(result.name, frame)), deformation)
    return names


def _with_resampled(request: StudyRequest, clips: Sequence[Clip], record: StudyRecord, drafts: Drafts) -> StudyRecord:
    grid = clips[0].grid
    view_files = [list(files) for files in record.view_files]
    faults = list(record.faults)
    for moving, result, files in zip(clips[1:], record.results, view_files, strict=True):
        if not _is_used(request, result):
            continue
        try:
            with drafts.group() as names:
                frames = resample_frames(moving.moved(result.moving_to_fixed), grid)
                path = drafts.add(_resampled_file(request, result))
                write_frames(frames, grid, path, moving.frame_times, moving.time_unit)
            files.extend(names)
        except (InputError, MemoryError, RuntimeError) as error:
            faults.append(f"'{result.name}' was not resampled. {_cause(error)}")
    return replace(record, view_files=view_files, faults=faults)


def _with_fusion(
    request: StudyRequest, clips: Sequence[Clip], record: StudyRecord, drafts: Drafts, progress: Progress
) -> StudyRecord:
    def job(device: torch.device) -> FusionRecord:
        return _write_fusion(request, clips, record.results, drafts, device, progress)

    try:
        fusion, notes = run_on_device(request.settings.device, job)
    except (InputError, MemoryError, RuntimeError) as error:
        return replace(record, faults=[*record.faults, f"The views were not fused. {_cause(error)}"])
    return replace(record, fusion=replace(fusion, notes=[*notes, *fusion.notes]))


def _write_fusion(
    request: StudyRequest,
    clips: Sequence[Clip],
    results: Sequence[Result],
    drafts: Drafts,
    device: torch.device,
    progress: Progress,
) -> FusionRecord:
    fixed = clips[0]
    mode = str(request.fuse)
    fusion = Fusion(clips, results, mode, request.include_doubtful, device, progress, **asdict(request.fusion_options))
    if len(fusion.view_names) == 1:
        return FusionRecord(mode, left_out=fusion.left_out, notes=[*fusion.notes, "That leaves nothing to fuse."])
    fixed_frame = shown_frame(fixed, results[0])
    fused_frame = int(fusion.mappings[0].frame_pairing[:, fixed_frame].argmax())
    shown = []

    def frames() -> Iterator[NDArray[Any]]:
        for number, frame in enumerate(fusion.frames()):
            if number == fused_frame:
                shown.append(Clip(frame[None], fusion.grid))
            yield frame

    with drafts.group() as names:
        write_frames(frames(), fusion.grid, drafts.add(_fused_file(request)), fusion.frame_times, fixed.time_unit)
        picture = draw_fusion(fixed, shown[0], results[0], fusion.field_of_view_gain)
        picture.save(drafts.add(FIELD_OF_VIEW_FILE), compress_level=_QUICK_PNG)
    return FusionRecord(
        mode=mode,
        views=fusion.view_names,
        left_out=fusion.left_out,
        field_of_view_gain=fusion.field_of_view_gain,
        bends_mm=fusion.bends_mm,
        notes=fusion.notes,
        files=names,
    )


def _cause(error: Exception) -> str:
    """Raises any error that is neither a refusal nor a want of memory."""
    if isinstance(error, InputError):
        return without_folders(str(error))
    if isinstance(error, MemoryError) or "memory" in str(error).lower():  # torch raises a plain RuntimeError
        return "There is not enough memory; close other programs, or use fewer or smaller clips."
    raise error


def _is_used(request: StudyRequest, result: Result) -> bool:
    return result.reliable or request.include_doubtful


def _resampled_file(request: StudyRequest, result: Result) -> str:
    return f"{result.name}.resampled.{request.format}"


def _fused_file(request: StudyRequest) -> str:
    return f"fused.{request.format}"
