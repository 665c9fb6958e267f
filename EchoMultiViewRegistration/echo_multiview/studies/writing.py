"""From a study's results to the files in its folder.

To add an output, write it to ``drafts.add(name)``. It is then listed in the record, never replaces a file of the
user's, and leaves the folder when a later run does not make it.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import torch

from ..core.clip import Clip, Mask
from ..core.deformation import Deformation
from ..core.errors import InputError
from ..core.progress import Progress
from ..core.result import Result
from ..files.messages import without_folders
from ..files.output_folder import Changes, Drafts, OutputFolder
from ..files.record import (
    ACCEPTED,
    PAGE_FILE,
    THUMBNAIL_FILE,
    Fingerprints,
    FusionRecord,
    StudyRecord,
    transform_file,
    write_record,
)
from ..files.results import deformation_file
from ..files.sequences import write_frames
from ..files.transforms import write_transform
from ..numerics.devices import run_on_device
from ..preparation.carrying import resample_frames
from ..review.films import Films, FusedFilm
from ..review.page import review_page
from ..review.pairing import draw_pairing
from ..review.pictures import as_jpeg, as_png, draw_result, draw_thumbnail
from ..review.scene import Scene
from .fusing import fusion_files, write_fusion
from .request import StudyRequest

_UNFINISHED = "The run ended before it had written the review page, or the resampled or fused clips."
_NOTHING_TO_FUSE = (
    "Nothing was fused, as no moving view is reliable; 'echo-multiview fuse' with --accept takes one all the same."
)
_ALL_OF_ANOTHER_KIND = "Nothing was fused, as no moving view is of the fixed view's kind."
_ALL_REJECTED = "Nothing was fused, as every moving view is doubtful, rejected or not given."


@dataclass(frozen=True)
class Finished:
    record: StudyRecord
    changes: Changes


class StudyWriter:
    """``clips`` and ``masks`` have the fixed view first, then one for each result; ``None`` for one not given."""

    def __init__(
        self,
        request: StudyRequest,
        clips: Sequence[Clip | None],
        masks: Sequence[Mask | None],
        results: Sequence[Result],
        decisions: Mapping[str, str],
        fingerprints: Fingerprints,
    ) -> None:
        assert clips[0] is not None
        self._request = request
        self._fixed = clips[0]
        self._masks = masks
        self._record = StudyRecord(results, [], fingerprints=fingerprints, decisions=decisions)
        # By the result's number.
        self._used = {
            number: clip for number, clip in enumerate(clips[1:]) if clip and self._is_wanted(results[number])
        }
        self._scene = Scene(clips, results, masks, [number in self._used for number in range(len(results))])
        self._pairing_plots = {result.name: as_png(plot) for result in results if (plot := draw_pairing(result))}

    def write(self, folder: OutputFolder, progress: Progress, kept: Collection[str] = ()) -> Finished:
        """The transforms are in place before the large clips are begun, so they outlive even a kill for want of memory.

        ``kept`` names the views' own files that the folder already has for these results.
        """
        request = self._request
        large_files = [self._resampled_file(number) for number in self._used if request.resample]
        if request.fuse and self._used:
            large_files += fusion_files(request, with_ventricle=any(self._used_masks))
        folder.check([*large_files, PAGE_FILE, THUMBNAIL_FILE])

        with folder.replacing(keep=kept) as drafts:
            view_files = []
            for number, result in enumerate(self._record.results):
                progress.part(0, 1, f"Writing {result.name}")()
                view_files.append(self._write_view(number, drafts, kept))
            record = replace(self._record, view_files=view_files, fusion=self._nothing_fused())
            if large_files:
                write_record(replace(record, faults=[_UNFINISHED]), drafts)
            else:
                record = self._finished(record, drafts, progress)
        if large_files:
            with folder.replacing(keep=record.files) as drafts:
                record = self._finished(record, drafts, progress)
        return Finished(record, folder.changes)

    def _finished(self, record: StudyRecord, drafts: Drafts, progress: Progress) -> StudyRecord:
        """Writes the large clips, the page, and the record that lists them."""
        films = Films(self._scene)
        fused = None
        if self._request.resample:
            record = self._with_resampled(record, drafts)
        if self._request.fuse and self._used:
            record, fused = self._with_fusion(record, films, drafts, progress)
        record = self._with_page(record, films, fused, drafts)
        write_record(record, drafts)
        return record

    def _is_wanted(self, result: Result) -> bool:
        if decision := self._record.decision(result):
            return decision == ACCEPTED
        return result.reliable or self._request.include_doubtful

    @property
    def _used_masks(self) -> list[Mask | None]:
        return [self._masks[0], *(self._masks[number + 1] for number in self._used)]

    @property
    def _left_out(self) -> list[str]:
        return [result.name for number, result in enumerate(self._record.results) if number not in self._used]

    def _nothing_fused(self) -> FusionRecord | None:
        if not self._request.fuse:
            return None
        all_doubtful = not self._record.decisions and not any(result.reliable for result in self._record.results)
        cause = _NOTHING_TO_FUSE if all_doubtful else _ALL_REJECTED
        if all(result.moving_kind != result.fixed_kind for result in self._record.results):
            cause = _ALL_OF_ANOTHER_KIND
        notes = [] if self._used else [cause]
        return FusionRecord(self._request.fuse, left_out=self._left_out, notes=notes)

    def _write_view(self, number: int, drafts: Drafts, kept: Collection[str]) -> list[str]:
        result = self._record.results[number]
        view = self._scene.moving[number]
        transforms: dict[str, Deformation | None] = {transform_file(result.name): None}
        transforms |= {deformation_file(result.name, frame): each for frame, each in result.deformations.items()}
        picture = f"{result.name}.png"
        plot = f"{result.name}.pairing.png"
        with drafts.group() as names:
            for name, deformation in transforms.items():
                if name not in kept:
                    write_transform(result, drafts.add(name), deformation)
            if view and picture not in kept:
                drafts.add(picture).write_bytes(as_png(draw_result(self._scene, view)))
            if result.name in self._pairing_plots and plot not in kept:
                drafts.add(plot).write_bytes(self._pairing_plots[result.name])
        return [name for name in (*transforms, picture, plot) if name in names or name in kept]

    def _with_resampled(self, record: StudyRecord, drafts: Drafts) -> StudyRecord:
        grid = self._fixed.grid
        view_files = [list(files) for files in record.view_files]
        faults = list(record.faults)
        for number, moving in self._used.items():
            result = record.results[number]
            try:
                with drafts.group() as names:
                    frames = resample_frames(moving.moved(result.moving_to_fixed), grid)
                    path = drafts.add(self._resampled_file(number))
                    write_frames(frames, grid, path, moving.frame_times, moving.time_unit)
                view_files[number].extend(names)
            except (InputError, MemoryError, RuntimeError) as error:
                faults.append(f"'{result.name}' was not resampled. {_cause(error)}")
        return replace(record, view_files=view_files, faults=faults)

    def _with_fusion(
        self, record: StudyRecord, films: Films, drafts: Drafts, progress: Progress
    ) -> tuple[StudyRecord, FusedFilm | None]:
        clips = [self._fixed, *self._used.values()]
        results = [record.results[number] for number in self._used]

        def job(device: torch.device) -> tuple[FusionRecord, FusedFilm | None]:
            inputs = clips, self._used_masks, results
            return write_fusion(self._request, *inputs, self._left_out, films, drafts, device, progress)

        try:
            (fusion, film), notes = run_on_device(self._request.settings.device, job)
        except (InputError, MemoryError, RuntimeError) as error:
            return replace(record, faults=[*record.faults, f"The views were not fused. {_cause(error)}"]), None
        return replace(record, fusion=replace(fusion, notes=[*notes, *fusion.notes])), film

    def _with_page(self, record: StudyRecord, films: Films, fused: FusedFilm | None, drafts: Drafts) -> StudyRecord:
        page = review_page(self._request.name, record, films, fused.in_step() if fused else None, self._pairing_plots)
        with drafts.group() as names:
            drafts.add(PAGE_FILE).write_text(page, "utf-8", errors="replace")
            if views := [view for view in self._scene.moving if view]:
                least_sure = min(views, key=lambda view: (view.result.reliable, -(view.result.uncertainty_mm or 0)))
                drafts.add(THUMBNAIL_FILE).write_bytes(as_jpeg(draw_thumbnail(self._scene, least_sure)))
        return replace(record, review_files=names)

    def _resampled_file(self, number: int) -> str:
        return f"{self._record.results[number].name}.resampled.{self._request.format}"


def _cause(error: Exception) -> str:
    """Raises any error that is neither a refusal nor a want of memory."""
    if isinstance(error, InputError):
        return without_folders(str(error))
    if isinstance(error, MemoryError) or "memory" in str(error).lower():  # torch raises a plain RuntimeError
        return "There is not enough memory; close other programs, or use fewer or smaller clips."
    raise error
