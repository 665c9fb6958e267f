"""How each result stands, in its node's attributes, in a table node and in words."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence

import vtk

from echo_multiview.core.kinds import DESCRIPTIONS
from echo_multiview.core.result import Result
from echo_multiview.core.rhythm import Rhythm
from echo_multiview.core.timing import Timing
from echo_multiview.files.tables import as_text
from echo_multiview.review import wording

from .alignment import Alignment
from .mrml import Node, Scene, add_node, nodes_of
from .slice_planes import describe_planes
from .standing import Standing, Verdict

Cell = str | float | None


def results_table(scene: Scene) -> Node | None:
    return next(iter(nodes_of(scene, "vtkMRMLTableNode", "results")), None)


def add_results_table(scene: Scene) -> None:
    if results_table(scene) is None:
        add_node(scene, "vtkMRMLTableNode", "Echo registration results", "results")


def publish(scene: Scene, alignments: list[Alignment]) -> None:
    rows = []
    for alignment in alignments:
        standing = alignment.standing
        _label(alignment.node, standing)
        rows.append(_row(alignment, standing))
    whole = [each.node for each in alignments]
    for node in nodes_of(scene, "vtkMRMLTransformNode", "alignment"):
        if node not in whole:
            _label(node, Standing(Verdict.OUTDATED, "One of its views was deleted, or its record cannot be read."))
    if (table := results_table(scene)) is not None:
        fill_table(table, {heading: [row[heading] for row in rows] for heading in (rows[0] if rows else ())})


def describe(alignment: Alignment) -> str:
    result = alignment.result
    standing = alignment.standing
    state = "applied" if standing.is_applied else "shown, but not applied" if standing.is_displayed else "not applied"
    lines = [
        f"{alignment.moving.name} to {alignment.fixed.name}: {standing.verdict.value}, and {state}. {standing.reason}"
    ]
    if standing.uncertainty_mm is not None:
        lines.append(
            f"The error is probably below {standing.uncertainty_mm:.1f} mm."
            if standing.verdict is Verdict.RELIABLE
            else f"Uncertainty: {standing.uncertainty_mm:.1f} mm, if this is the right pose at all."
        )
    if standing.is_as_found:
        lines += _scores(result)
    moving_beats = _beats(result.moving_rhythm, result.moving_timing)
    fixed_beats = _beats(result.fixed_rhythm, result.fixed_timing)
    lines.append(f"{alignment.moving.name}: {DESCRIPTIONS[result.moving_kind]}; {moving_beats}")
    lines.append(f"{alignment.fixed.name}: {DESCRIPTIONS[result.fixed_kind]}; {fixed_beats}")
    if result.frame_pairing is not None and (unpaired := int((~result.frame_pairing.any(1)).sum())):
        lines.append(f"No frame matches {unpaired} of the fixed view's {len(result.frame_pairing)}.")
    lines.append(f"{result.seconds:.2f} s on the {'GPU' if result.device == 'cuda' else 'CPU'}.")
    return "\n".join(filter(None, [*lines, describe_planes(alignment.node), *result.notes]))


def describe_fused(sequence: Node) -> str:
    names, bends = (json.loads(sequence.GetAttribute(key)) for key in ("views", "bendsMm"))
    gain = float(sequence.GetAttribute("fieldOfViewGain"))
    sentences = [f"Fused {len(names)} views. The field of view is {gain:.2f} times the fixed view's."]
    if any(bends):
        sentences.append(f"The largest bend of a view is {max(bends):.1f} mm (root mean square).")
    sentences += [sequence.GetAttribute("ventricle"), describe_planes(sequence), sequence.GetAttribute("notes")]
    return " ".join(filter(None, sentences))


def better(result: Result) -> str:
    return "higher" if result.higher_is_better else "lower"


def fill_table(table: Node, columns: Mapping[str, Sequence[Cell]]) -> None:
    """A column with text or gaps in it holds text, since NaN does not survive saving."""
    arrays = [_array(heading, values) for heading, values in columns.items()]
    present = [table.GetTable().GetColumn(number) for number in range(table.GetNumberOfColumns())]
    if [*map(_content, arrays)] == [*map(_content, present)]:
        return
    state = table.StartModify()
    table.RemoveAllColumns()
    for array in arrays:
        table.AddColumn(array)
    table.SetUseColumnTitleAsColumnHeader(True)
    table.SetLocked(True)
    table.EndModify(state)


def _array(heading: str, values: Sequence[Cell]) -> Node:
    is_numeric = all(isinstance(value, float) for value in values)
    array = vtk.vtkDoubleArray() if is_numeric else vtk.vtkStringArray()
    array.SetName(heading)
    for value in values:
        array.InsertNextValue(value if is_numeric else "" if value is None else str(value))
    return array


def _content(array: Node) -> list[str]:
    return [array.GetName(), *(array.GetVariantValue(row).ToString() for row in range(array.GetNumberOfValues()))]


def _label(node: Node, standing: Standing) -> None:
    node.reliable = standing.verdict is Verdict.RELIABLE
    node.verdict = standing.verdict.value
    node.reason = standing.reason
    node.uncertainty_mm = standing.uncertainty_mm
    node.SetAttribute("verdict", node.verdict)
    node.SetAttribute("reliable", "true" if node.reliable else "false")
    node.SetAttribute("reason", standing.reason)
    node.SetAttribute("uncertainty_mm", None if node.uncertainty_mm is None else f"{node.uncertainty_mm:.2f}")


def _scores(result: Result) -> list[str]:
    before, after = (
        "no overlap" if each is None else f"{each:.3g}" for each in (result.score_before, result.score_after)
    )
    lines = [
        f"The sectors overlap by {result.overlap:.0%}.",
        f"Score ({result.metric}, {better(result)} is better): {before} before, {after} after.",
    ]
    if result.dice:
        lines.append(f"Dice where both views see: {result.dice.before:.2f} before, {result.dice.after:.2f} after.")
    if fit := result.landmarks:
        lines.append(
            f"The {fit.count} pairs of landmarks lie {fit.final_residual_mm:.1f} mm apart, "
            f"and {fit.residual_mm:.1f} mm at best (root mean square)."
        )
    if result.placed_through:
        lines.append(f"Placed through {result.placed_through}.")
    return lines


def _beats(rhythm: Rhythm | None, timing: Timing) -> str:
    if rhythm is None:
        systole = "" if timing.end_systole is None else f", end-systole at {timing.end_systole:.1f}"
        return f"a beat of {timing.beat_frames:.1f} frames, end-diastole at {timing.end_diastole:.1f}{systole}."
    return f"{wording.beats(rhythm)}."


def _row(alignment: Alignment, standing: Standing) -> dict[str, Cell]:
    result = alignment.result
    return {
        "Moving": as_text(alignment.moving.name),
        "Fixed": as_text(alignment.fixed.name),
        "Verdict": standing.verdict.value,
        "Applied": "yes" if standing.is_applied else "no",
        "Uncertainty (mm)": standing.uncertainty_mm,
        "Overlap": result.overlap,
        "Landmarks' residual (mm)": result.landmarks.final_residual_mm if result.landmarks else None,
        "Moving kind": result.moving_kind,
        "Fixed kind": result.fixed_kind,
        "Method": result.settings.method,
        "Metric": result.metric,
        "Better": better(result),
        "Score before": result.score_before,
        "Score after": result.score_after,
        "Dice before": result.dice.before if result.dice else None,
        "Dice after": result.dice.after if result.dice else None,
        "Beats": float(len(result.moving_rhythm.beats)) if result.moving_rhythm else None,
        "Frames to a beat": float(result.moving_timing.beat_frames),
        "End-diastole": float(result.moving_timing.end_diastole),
        "Device": result.device,
        "Seconds": result.seconds,
        "Reason": as_text(" ".join([standing.reason, *result.notes])),
    }
