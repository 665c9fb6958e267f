"""The files that ``--fuse`` adds to a study's folder."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict

import torch

from ..core.clip import Clip, Mask
from ..core.errors import InputError
from ..core.progress import Progress
from ..core.result import Result
from ..core.volumes import Volumes
from ..files.fused import FusedFrom, mappings_file, write_mappings
from ..files.output_folder import Drafts
from ..files.record import FusionRecord
from ..files.sequences import mask_frames, write_frames
from ..files.tables import write_table
from ..fusion.fusion import Fusion
from ..fusion.ventricle import Ventricle, merge_tracings
from ..review.films import Films, FusedFilm
from ..review.pictures import as_png
from .request import StudyRequest

FIELD_OF_VIEW_FILE = "field-of-view.png"
_ANIMATION_FILE = "fused.gif"
_MAPPINGS_FILE = mappings_file("fused")
_VOLUMES_FILE = "ventricle.csv"
_VOLUME_COLUMNS = ("frame", "phase", "volume_ml", "touches_edge", "views")


def fusion_files(request: StudyRequest, with_ventricle: bool) -> list[str]:
    names = [_fused_file(request), _MAPPINGS_FILE, FIELD_OF_VIEW_FILE, _ANIMATION_FILE]
    return [*names, _ventricle_file(request), _VOLUMES_FILE] if with_ventricle else names


def write_fusion(
    request: StudyRequest,
    clips: Sequence[Clip],
    masks: Sequence[Mask | None],
    results: Sequence[Result],
    left_out: Sequence[str],
    films: Films,
    drafts: Drafts,
    device: torch.device,
    progress: Progress,
) -> tuple[FusionRecord, FusedFilm | None]:
    """Of all these views, doubtful or not. ``left_out`` names the study's others."""
    mode = str(request.fuse)
    known = films.scene.sources
    fusion = Fusion(clips, results, mode, True, device, progress, known=known, **asdict(request.fusion_options))
    left_out = [*left_out, *fusion.left_out]
    if len(fusion.view_names) == 1:
        return FusionRecord(mode, left_out=left_out, notes=[*fusion.notes, "That leaves nothing to fuse."]), None
    notes = [*fusion.notes]
    try:
        ventricle = merge_tracings(clips, masks, fusion, lambda clip: known[clip].sector, Progress())
    except InputError as error:
        ventricle = None
        notes.append(f"The ventricle was not merged. {error}")

    film = FusedFilm(films, fusion.grid, fusion.mappings)
    unit = clips[0].time_unit
    with drafts.group() as names:
        write_frames(
            film.watch(fusion.frames()), fusion.grid, drafts.add(_fused_file(request)), fusion.frame_times, unit
        )
        gain = fusion.field_of_view_gain
        origin = FusedFrom(fusion.view_names, left_out, gain, fusion.mappings, fusion.bends_mm, fusion.view_identities)
        write_mappings(origin, fusion.grid, drafts.add(_MAPPINGS_FILE))
        drafts.add(FIELD_OF_VIEW_FILE).write_bytes(as_png(film.picture(gain)))
        film.save_animation(drafts.add(_ANIMATION_FILE), len(fusion.view_names))
        if ventricle:
            _write_ventricle(request, ventricle, fusion, unit, drafts)
    volumes = ventricle and Volumes(ventricle.phases, ventricle.ejection_fraction, ventricle.notes)
    return FusionRecord(mode, fusion.view_names, left_out, gain, fusion.bends_mm, notes, names, volumes), film


def _write_ventricle(request: StudyRequest, ventricle: Ventricle, fusion: Fusion, unit: str, drafts: Drafts) -> None:
    frames = mask_frames(ventricle.mask, fusion.frame_count)
    write_frames(frames, fusion.grid, drafts.add(_ventricle_file(request)), fusion.frame_times, unit)
    rows = (asdict(phase) | {"phase": phase.name, "views": "; ".join(phase.views)} for phase in ventricle.phases)
    write_table(drafts.add(_VOLUMES_FILE), _VOLUME_COLUMNS, rows)


def _fused_file(request: StudyRequest) -> str:
    return f"fused.{request.format}"


def _ventricle_file(request: StudyRequest) -> str:
    return f"ventricle.{request.format}"
