"""A study's ``result.json`` as a whole: its results, and what was made of them."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.result import Result
from ..core.volumes import TracedPhase, Volumes
from .output_folder import Drafts, OutputFolder
from .results import FORMAT_VERSION, RESULT_FILE, decode_results, encode_results

PAGE_FILE = "review.html"
THUMBNAIL_FILE = "thumbnail.jpg"
ACCEPTED, REJECTED = "accepted", "rejected"


@dataclass(frozen=True)
class FusionRecord:
    """It has no views and no files where nothing was fused; the notes or the study's faults then say why."""

    mode: str
    views: Sequence[str] = ()
    left_out: Sequence[str] = ()
    field_of_view_gain: float | None = None
    bends_mm: Sequence[float] = ()  # in the order of the views
    notes: Sequence[str] = ()
    files: Sequence[str] = ()
    ventricle: Volumes | None = None


@dataclass(frozen=True)
class Fingerprints:
    """Hashes by which a batch knows what is left to do."""

    registration: str | None = None  # of the inputs and settings
    outputs: str | None = None  # of what is to be made of the results


@dataclass(frozen=True)
class StudyRecord:
    results: Sequence[Result]
    view_files: Sequence[Sequence[str]]  # for each result, the names of its outputs
    fusion: FusionRecord | None = None
    faults: Sequence[str] = ()  # a sentence for each output that was asked for and could not be made
    fingerprints: Fingerprints = field(default_factory=Fingerprints)
    decisions: Mapping[str, str] = field(default_factory=dict)  # the user's, by view: ACCEPTED or REJECTED
    review_files: Sequence[str] = ()
    format_version: int = FORMAT_VERSION  # of the file that it was read from

    @property
    def files(self) -> list[str]:
        """The names of all outputs but the record itself."""
        names = [name for files in self.view_files for name in files]
        return [*names, *(self.fusion.files if self.fusion else ()), *self.review_files]

    @property
    def has_open_doubt(self) -> bool:
        """Whether some view is doubtful, and neither accepted nor rejected."""
        return not all(result.reliable or self.decision(result) for result in self.results)

    def decision(self, result: Result) -> str:
        return self.decisions.get(result.name, "")


def write_record(record: StudyRecord, drafts: Drafts) -> None:
    content = encode_results(record.results)
    for view, files in zip(content["views"], record.view_files, strict=True):
        view["decision"] = record.decisions.get(view["name"])
        view["files"] = list(files)
    if record.fusion:
        content["fusion"] = asdict(record.fusion)
    content["faults"] = list(record.faults)
    content["files"] = list(record.review_files)
    if record.fingerprints.registration:
        content["fingerprint"] = record.fingerprints.registration
        content["outputs_fingerprint"] = record.fingerprints.outputs
    drafts.add(RESULT_FILE).write_text(json.dumps(content, indent=2, allow_nan=False) + "\n")


def read_record(folder: Path, name: str = RESULT_FILE) -> StudyRecord | None:
    """That of an earlier run, without its B-splines; ``None`` if there is none that can be read."""
    try:
        content = json.loads((folder / name).read_bytes())
        return StudyRecord(
            results=decode_results(content, RESULT_FILE),
            view_files=[_names(view["files"]) for view in content["views"]],
            fusion=_decode_fusion(content["fusion"]) if "fusion" in content else None,
            faults=content.get("faults", ()),
            fingerprints=Fingerprints(content.get("fingerprint"), content.get("outputs_fingerprint")),
            decisions={view["name"]: view["decision"] for view in content["views"] if view.get("decision")},
            review_files=_names(content.get("files", ())),
            format_version=content["format_version"],
        )
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def study_folder(path: Path, inputs: Sequence[Path]) -> OutputFolder:
    return OutputFolder(path, RESULT_FILE, inputs, _recorded_files)


def transform_file(view_name: str) -> str:
    return f"{view_name}.tfm"


def _recorded_files(folder: Path) -> Iterator[str]:
    """Those that the record lists, but for a transform that has been changed since."""
    record = read_record(folder)
    if record is None:
        return
    poses = {transform_file(result.name): result for result in record.results}
    yield RESULT_FILE
    for name in record.files:
        if name not in poses or _holds_pose(folder / name, poses[name]):
            yield name


def _holds_pose(path: Path, result: Result) -> bool:
    from .transforms import read_transform  # needs SimpleITK, which is slow to import

    try:
        return np.allclose(read_transform(path), result.moving_to_fixed, atol=1e-4)
    except InputError:
        return False


def _decode_fusion(content: dict[str, Any]) -> FusionRecord:
    stored = content.get("ventricle")
    ventricle = stored and replace(Volumes(**stored), phases=[TracedPhase(**phase) for phase in stored["phases"]])
    return replace(FusionRecord(**content), files=_names(content["files"]), ventricle=ventricle)


def _names(files: Sequence[str]) -> list[str]:
    return [Path(name).name for name in files]
