"""What the commands tell the terminal."""

from __future__ import annotations

import sys
import textwrap
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ..core.result import Result
from ..core.volumes import Volumes
from ..files.output_folder import Changes
from ..files.record import PAGE_FILE, FusionRecord, StudyRecord
from ..review import wording
from ..studies.summary import Outcome
from ..studies.table import INDEX_FILE, SUMMARY_FILE, Cohort

_LINE_LENGTH = 110
_GLUE = "\N{NO-BREAK SPACE}"


def print_study(record: StudyRecord, changes: Changes, folder: Path) -> None:
    first = record.results[0]
    if first.fixed_rhythm:
        print(f"{first.fixed_view.name} (fixed): {wording.beats(first.fixed_rhythm)}")
    for result, files in zip(record.results, record.view_files, strict=True):
        print(f"{result.name}: {wording.verdict(result)}", *result.notes, *_decision(record, result))
        if circumstances := wording.circumstances(result):
            print(" ", *circumstances)
        if result.moving_rhythm:
            print(f"  {wording.beats(result.moving_rhythm)}")
        print(f"  {result.overlap:.0%} overlap, {result.seconds:.2f} s on {result.device}; {_see(folder, files)}")
    if record.fusion:
        _print_fusion(record.fusion, folder)
    print(f"To watch it beat, open {folder / PAGE_FILE}")
    for sentence in changes.sentences():
        print(sentence)
    for fault in record.faults:
        print(f"echo-multiview: {fault}", file=sys.stderr)


def print_cohort(cohort: Cohort, outcomes: Sequence[Outcome], changes: Changes, folder: Path) -> None:
    """Only what needs the user's eye."""
    counts: Counter[str] = Counter()
    for entry, outcome in zip(cohort.entries, outcomes, strict=True):
        if outcome.record is None:
            counts["failed"] += 1
            print(f"{entry.name}: failed. {outcome.fault}")
            continue
        for result in outcome.record.results:
            counts[wording.status(result)] += 1
            if not result.reliable:
                decision = _decision(outcome.record, result)
                print(f"{entry.name}, {result.name}: {wording.verdict(result)}", *result.notes, *decision)
        for sentence in (*outcome.record.faults, *outcome.changes.sentences()):
            print(f"{entry.name}: {sentence}")
    totals = ", ".join(f"{count} {status}" for status, count in counts.items())
    print(*changes.sentences(), f"{totals}; see {folder / INDEX_FILE} and {folder / SUMMARY_FILE}", sep="\n")


def print_unused(headings: Sequence[str]) -> None:
    if headings:
        print(f"These columns are not used: {', '.join(headings)}.")


def _print_fusion(fusion: FusionRecord, folder: Path) -> None:
    if fusion.field_of_view_gain is None:
        for note in fusion.notes:
            print(note)
        return
    sentences = [f"Fused: {fusion.field_of_view_gain:.2f} times the field of view."]
    bends = [f"{name} by {bend:.1f} mm" for name, bend in zip(fusion.views, fusion.bends_mm, strict=True) if bend]
    if bends:
        sentences.append(f"Bent: {', '.join(bends)}.")
    if fusion.left_out:
        sentences.append(f"Left out: {', '.join(fusion.left_out)}.")
    print(*sentences, *fusion.notes)
    print(f"  {_see(folder, fusion.files)}")
    if fusion.ventricle:
        _print_volumes(fusion.ventricle)


def _print_volumes(volumes: Volumes) -> None:
    print(f"Ventricle: {wording.ejection_fraction(volumes)}", *volumes.notes)
    listed = [
        f"{phase.volume_ml:.0f} ml{'*' if phase.touches_edge else ''} in frame {phase.frame}"
        + (f" ({phase.name})" if phase.name else "")
        for phase in volumes.phases
    ]
    unbreakable = ", ".join(each.replace(" ", _GLUE) for each in listed)
    lines = textwrap.fill(
        unbreakable, _LINE_LENGTH, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False
    )
    print(lines.replace(_GLUE, " "))
    if any(phase.touches_edge for phase in volumes.phases):
        print(f"  * {wording.AT_THE_EDGE}")


def _decision(record: StudyRecord, result: Result) -> list[str]:
    return [f"You have {decision} it."] if (decision := record.decision(result)) else []


def _see(folder: Path, files: Sequence[str]) -> str:
    return "see " + " and ".join(str(folder / name) for name in files if name.endswith((".png", ".gif")))
