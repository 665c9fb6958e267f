"""A result's charts: the score by iteration, and the two views' beats with the frames that are paired."""

from __future__ import annotations

import numpy as np

from echo_multiview.core.rhythm import Rhythm

from .alignment import Alignment
from .mrml import Node, add_node, nodes_of
from .playback import steady_partners
from .reports import better, fill_table

SCORE_CHART, BEAT_CHART = "chart", "beatChart"  # the references by which a result's node finds them

_MOVING_CURVE_DROP = 1.5  # so that it lies clear below the fixed view's, and the pairs show between the two
_GREY, _GREEN, _MAGENTA = (0.7, 0.7, 0.7), (0.0, 0.6, 0.0), (0.8, 0.0, 0.8)

Point = tuple[float, float]


def update_plots(alignment: Alignment) -> None:
    _plot_scores(alignment)
    _plot_beats(alignment)


def _plot_scores(alignment: Alignment) -> None:
    result = alignment.result
    name = f"{alignment.moving.name} score by iteration"
    known = [(float(number), score) for number, score in enumerate(result.score_history, 1) if score is not None]
    table = _part(alignment, "vtkMRMLTableNode", "history", name)
    fill_table(table, {"Iteration": [number for number, _ in known], "Score": [score for _, score in known]})
    series = _part(alignment, "vtkMRMLPlotSeriesNode", "series", name)
    _set_columns(series, table, "Iteration", "Score")
    chart = _part(alignment, "vtkMRMLPlotChartNode", SCORE_CHART, name)
    chart.SetAndObservePlotSeriesNodeID(series.GetID())
    chart.SetTitle(alignment.moving.name)
    chart.SetLegendVisibility(False)
    chart.SetXAxisTitle("Iteration")
    chart.SetYAxisTitle(f"{result.metric} ({better(result)} is better)")


def _plot_beats(alignment: Alignment) -> None:
    result = alignment.result
    name = f"{alignment.moving.name} beats"
    fixed, moving = _curve(result.fixed_rhythm, 0.0), _curve(result.moving_rhythm, _MOVING_CURVE_DROP)
    if not fixed or not moving:
        alignment.node.SetNodeReferenceID(BEAT_CHART, None)
        return
    # A series is one unbroken line. This one visits each partner and comes back, and runs on under the fixed curve.
    partners = steady_partners(alignment.mapping())
    pairs = []
    for frame, point in fixed.items():
        partner = partners.get(frame)
        pairs += [point, moving[partner], point] if partner is not None and partner in moving else [point]
    lines = {
        "Pairs": (pairs, "Paired frames", _GREY),
        "Fixed": ([*fixed.values()], alignment.fixed.name, _GREEN),
        "Moving": ([*moving.values()], alignment.moving.name, _MAGENTA),
    }
    table = _part(alignment, "vtkMRMLTableNode", "beats", name)
    chart = _part(alignment, "vtkMRMLPlotChartNode", BEAT_CHART, name)
    chart.RemoveAllPlotSeriesNodeIDs()
    row_count = max(len(pairs), len(moving))
    columns = {}
    for key, (points, _, _) in lines.items():
        padded = points + [points[-1]] * (row_count - len(points))
        columns[f"{key} frame"] = [frame for frame, _ in padded]
        columns[f"{key} height"] = [height for _, height in padded]
    fill_table(table, columns)
    for key, (_, legend, colour) in lines.items():
        series = _part(alignment, "vtkMRMLPlotSeriesNode", f"beats{key}", name)
        series.SetName(legend if key == "Pairs" else f"{legend} contraction")
        _set_columns(series, table, f"{key} frame", f"{key} height")
        series.SetColor(*colour)
        series.SetMarkerStyle(series.MarkerStyleNone if key == "Pairs" else series.MarkerStyleCircle)
        chart.AddAndObservePlotSeriesNodeID(series.GetID())
    chart.SetTitle("Beats and paired frames")
    chart.SetXAxisTitle("Frame")
    chart.SetYAxisTitle(f"Contraction (the moving view's, less {_MOVING_CURVE_DROP})")


def _curve(rhythm: Rhythm | None, drop: float) -> dict[int, Point]:
    """By frame, without the black and corrupt ones."""
    heights = [] if rhythm is None else (rhythm.contraction - drop).tolist()
    return {frame: (float(frame), height) for frame, height in enumerate(heights) if np.isfinite(height)}


def _set_columns(series: Node, table: Node, across: str, up: str) -> None:
    series.SetAndObserveTableNodeID(table.GetID())
    series.SetPlotType(series.PlotTypeScatter)
    series.SetXColumnName(across)
    series.SetYColumnName(up)


def _part(alignment: Alignment, kind: str, role: str, name: str) -> Node:
    """The result's own node of that role; or else one that no result uses any more, or a new one."""
    node = alignment.node.GetNodeReference(role)
    if node is None:
        scene = alignment.node.GetScene()
        in_use = [each.node.GetNodeReference(role) for each in Alignment.all_of(alignment.moving)]
        spare = [
            each
            for each in nodes_of(scene, kind, role)
            if each.GetNodeReference("moving") is alignment.moving.node and each not in in_use
        ]
        node = spare[0] if spare else add_node(scene, kind, name, role)
        node.SetNodeReferenceID("moving", alignment.moving.node.GetID())
        alignment.node.SetNodeReferenceID(role, node.GetID())
    return node
