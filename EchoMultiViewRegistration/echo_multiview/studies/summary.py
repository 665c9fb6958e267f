"""What a batch leaves beside its studies' folders: ``summary.csv`` and ``index.html``."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..core.volumes import END_DIASTOLE_NAME, END_SYSTOLE_NAME
from ..files.messages import without_folders
from ..files.output_folder import Changes, OutputFolder, by_opening
from ..files.record import FusionRecord, StudyRecord
from ..files.results import RESULT_FILE
from ..files.tables import write_table
from ..review import wording
from ..review.cohort import Listed, index_page
from .table import INDEX_FILE, SUMMARY_FILE, Cohort, Entry

_COLUMNS = (
    "study",
    "view",
    "status",
    "reason",
    "overlap",
    "metric",
    "score_before",
    "score_after",
    "dice",
    "seconds",
    "folder",
    "uncertainty_mm",
    "correlation",
    "rotation_degrees",
    "shift_mm",
    "beats",
    "field_of_view_gain",
    "decision",
    "kind",
    "landmark_residual_mm",
    "end_diastolic_ml",
    "end_systolic_ml",
    "ejection_fraction",
    "ventricle_touches_edge",
)
_RELEASED_HEADER = "study,view,status,reason,overlap,metric,score_before,score_after,dice,seconds,folder\n"


@dataclass(frozen=True)
class Outcome:
    """Of one study. With neither a record nor a fault, it has not been run."""

    record: StudyRecord | None = None
    fault: str = ""
    changes: Changes = field(default_factory=Changes)


def write_summary(cohort: Cohort, outcomes: list[Outcome], path: Path) -> OutputFolder:
    rows = [
        row
        for entry, outcome in zip(cohort.entries, outcomes, strict=True)
        for row in _rows(entry, outcome, path / entry.folder_name)
    ]
    studies = [
        Listed(entry.name, entry.folder_name, outcome.record, outcome.fault)
        for entry, outcome in zip(cohort.entries, outcomes, strict=True)
    ]
    folder = OutputFolder(path, SUMMARY_FILE, [cohort.path], by_opening({SUMMARY_FILE: _RELEASED_HEADER}))
    with folder.replacing() as drafts:
        write_table(drafts.add(SUMMARY_FILE), _COLUMNS, rows)
        drafts.add(INDEX_FILE).write_text(index_page(studies), "utf-8", errors="replace")
    return folder


def _rows(entry: Entry, outcome: Outcome, folder: Path) -> Iterator[dict[str, Any]]:
    record = outcome.record
    if outcome.fault:
        yield {"study": entry.name, "status": "failed", "reason": without_folders(outcome.fault)}
    elif record is None:
        reason = "What its folder holds is not the finished result." if (folder / RESULT_FILE).exists() else ""
        yield {"study": entry.name, "status": "not run", "reason": reason}
    else:
        fusion_notes = record.fusion.notes if record.fusion else ()
        for result in record.results:
            degrees, millimetres = wording.correction(result)
            yield _fusion_cells(record.fusion) | {
                "study": entry.name,
                "view": result.name,
                "status": wording.status(result),
                "reason": without_folders(" ".join([result.reason, *result.notes, *fusion_notes, *record.faults])),
                "overlap": result.overlap,
                "metric": result.metric,
                "score_before": result.score_before,
                "score_after": result.score_after,
                "dice": result.dice.after if result.dice else None,
                "seconds": result.seconds,
                "folder": entry.folder_name,
                "uncertainty_mm": result.uncertainty_mm,
                "correlation": result.evidence and result.evidence.image_agreement,
                "rotation_degrees": degrees,
                "shift_mm": millimetres,
                "beats": result.moving_rhythm and len(result.moving_rhythm.beats),
                "decision": record.decision(result),
                "kind": result.moving_kind,
                "landmark_residual_mm": result.landmarks and result.landmarks.final_residual_mm,
            }


def _fusion_cells(fusion: FusionRecord | None) -> dict[str, Any]:
    cells: dict[str, Any] = {"field_of_view_gain": fusion and fusion.field_of_view_gain}
    if fusion and (ventricle := fusion.ventricle):
        volumes = {phase.name: phase.volume_ml for phase in ventricle.phases}
        cells["end_diastolic_ml"] = volumes.get(END_DIASTOLE_NAME)
        cells["end_systolic_ml"] = volumes.get(END_SYSTOLE_NAME)
        cells["ejection_fraction"] = ventricle.ejection_fraction
        cells["ventricle_touches_edge"] = ventricle.is_ejection_cut
    return cells
