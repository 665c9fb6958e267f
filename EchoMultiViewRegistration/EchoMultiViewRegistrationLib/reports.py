"""The results as a table node, and the score by iteration as a plot."""

from __future__ import annotations

from typing import Any

import vtk

from echo_multiview.files.tables import as_text

from .alignment import Alignment
from .mrml import Node, Scene, add_node, nodes_of


def results_table(scene: Scene) -> Node | None:
    return next(iter(nodes_of(scene, "vtkMRMLTableNode", "results")), None)


def update_table(scene: Scene) -> None:
    rows = [_row(alignment) for alignment in Alignment.all_in(scene)]
    if rows:
        table = results_table(scene) or add_node(scene, "vtkMRMLTableNode", "Echo registration results", "results")
        _fill(table, {heading: [row[heading] for row in rows] for heading in rows[0]})


def update_plot(alignment: Alignment) -> None:
    scene, record, scores = alignment.node.GetScene(), alignment.record, alignment.record["scores"]

    def part(kind: str, role: str) -> Node:
        # One set for each moving view, passed on from result to result.
        found = [
            node for node in nodes_of(scene, kind, role) if node.GetNodeReference("moving") is alignment.moving.node
        ]
        node = found[0] if found else add_node(scene, kind, f"{record['name']} score by iteration", role)
        node.SetNodeReferenceID("moving", alignment.moving.node.GetID())
        alignment.node.SetNodeReferenceID(role, node.GetID())
        return node

    table = part("vtkMRMLTableNode", "history")
    series, chart = part("vtkMRMLPlotSeriesNode", "series"), part("vtkMRMLPlotChartNode", "chart")
    known = [(float(number), score) for number, score in enumerate(scores["by_iteration"], 1) if score is not None]
    _fill(table, {"Iteration": [number for number, _ in known], "Score": [score for _, score in known]})
    series.SetAndObserveTableNodeID(table.GetID())
    series.SetPlotType(series.PlotTypeScatter)
    series.SetXColumnName("Iteration")
    series.SetYColumnName("Score")
    chart.SetAndObservePlotSeriesNodeID(series.GetID())
    chart.SetTitle(record["name"])
    chart.SetLegendVisibility(False)
    chart.SetXAxisTitle("Iteration")
    chart.SetYAxisTitle(f"{scores['metric']} ({better(scores)} is better)")


def better(scores: dict[str, Any]) -> str:
    return "higher" if scores["higher_is_better"] else "lower"


def _row(alignment: Alignment) -> dict[str, str | float | None]:
    record = alignment.record
    scores, dice = record["scores"], record["scores"]["dice"] or {}
    return {
        "Moving": as_text(alignment.moving.name),
        "Fixed": as_text(alignment.fixed.name),
        "Verdict": "reliable" if record["reliable"] else "doubtful",
        "Applied": "yes" if alignment.is_accepted else "no",
        "Overlap": scores["overlap"],
        "Method": record["settings"]["method"],
        "Metric": scores["metric"],
        "Better": better(scores),
        "Score before": scores["before"],
        "Score after": scores["after"],
        "Dice before": dice.get("before"),
        "Dice after": dice.get("after"),
        "Frames to a beat": float(record["timing"]["beat_frames"]),
        "End-diastole": float(record["timing"]["end_diastole"]),
        "Device": record["device"],
        "Seconds": record["seconds"],
        "Reason": " ".join([record["reason"], *record["notes"]]),
    }


def _fill(table: Node, columns: dict[str, list[Any]]) -> None:
    """A column with text or gaps in it holds text, since NaN does not survive saving."""
    state = table.StartModify()
    table.RemoveAllColumns()
    for heading, values in columns.items():
        numeric = all(isinstance(value, float) for value in values)
        column = vtk.vtkDoubleArray() if numeric else vtk.vtkStringArray()
        column.SetName(heading)
        for value in values:
            column.InsertNextValue(value if numeric else "" if value is None else str(value))
        table.AddColumn(column)
    table.SetUseColumnTitleAsColumnHeader(True)
    table.SetLocked(True)
    table.EndModify(state)
