"""The report's figures, as PNG bytes."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from ..core.grid import Floats
from .landscape import STEPS

_SPAN_FOR_A_LOG_SCALE = 30  # the largest value over the least

Series = Mapping[str, Sequence[Any]]  # by method


def box_plots(measures: Mapping[str, Series]) -> bytes:
    labels = [*dict.fromkeys(label for series in measures.values() for label in series)]
    figure = Figure(figsize=(3 + 2.4 * len(measures), 1 + 0.34 * len(labels)), layout="constrained")
    for axes, (title, series) in zip(
        figure.subplots(1, len(measures), sharey=True, squeeze=False)[0], measures.items(), strict=True
    ):
        values = [series.get(label, []) for label in labels]
        axes.boxplot(values, orientation="horizontal", widths=0.6, flierprops={"markersize": 3})
        everything: Floats = np.concatenate(values)
        has_unit = "(" in title  # Dice has none, and stays linear
        if has_unit and 0 < _SPAN_FOR_A_LOG_SCALE * everything.min() < everything.max():
            axes.set_xscale("log")
            axes.tick_params(axis="x", which="minor", labelbottom=False)
        axes.set_xlabel(title)
        axes.grid(axis="x", alpha=0.3)
    axes.set_yticks(range(1, len(labels) + 1), labels)
    axes.invert_yaxis()
    return _png(figure)


def curves(measures: Mapping[str, Series]) -> bytes:
    """The mean over the pairs; a run that has ended keeps its last value."""
    figure = Figure(figsize=(3.5 + 4 * len(measures), 3.6), layout="constrained")
    for axes, (title, series) in zip(
        figure.subplots(1, len(measures), squeeze=False)[0], measures.items(), strict=True
    ):
        for number, (label, runs) in enumerate(series.items()):
            length = max(map(len, runs))
            axes.plot(
                np.mean([np.pad(run, (0, length - len(run)), "edge") for run in runs], 0),
                label=label,
                color=_colour(number),
            )
        axes.set(xlabel="Iteration (0 is before)", ylabel=title, xscale="symlog", xlim=(0, None))
        axes.grid(alpha=0.3)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right upper", fontsize=8, frameon=False)
    return _png(figure)


def scatter(points: Series, across: str, up: str) -> bytes:
    figure = Figure(figsize=(8, 3.6), layout="constrained")
    axes = figure.subplots()
    for number, (label, pairs) in enumerate(points.items()):
        axes.plot(*np.transpose(pairs), "o", markersize=4, label=label, color=_colour(number))
    axes.set(xlabel=across, ylabel=up)
    figure.legend(loc="outside right upper", fontsize=8, frameon=False)
    return _png(figure)


def landscapes(costs: Mapping[str, Floats], truth: Sequence[float]) -> bytes:
    """Two cuts through each metric's costs ``[x, y, angle]``, through the true pose, which a cross marks."""
    figure = Figure(figsize=(1 + 2.8 * len(costs), 5.4), layout="constrained")
    x, y, angle = (int(abs(STEPS - value).argmin()) for value in truth)
    for column, (title, cost) in zip(figure.subplots(2, len(costs), squeeze=False).T, costs.items(), strict=True):
        for axes, cut, label, mark in (
            (column[0], cost[:, :, angle], "y (mm)", y),
            (column[1], cost[:, y], "angle (degrees)", angle),
        ):
            mesh = axes.pcolormesh(STEPS, STEPS, cut.T, vmin=0, vmax=1)
            axes.plot(STEPS[x], STEPS[mark], "w+")
            axes.set(xlabel="x (mm)", ylabel=label, aspect="equal")
        column[0].set_title(title)
    figure.colorbar(mesh, ax=figure.axes, label="Cost, scaled to 0..1", shrink=0.6)
    return _png(figure)


def _colour(number: int) -> Any:
    """The map pairs a strong and a pale shade of ten hues; the strong ones are used first."""
    shade, hue = divmod(number, 10)
    return colormaps["tab20"](2 * hue + shade % 2)


def _png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=110)
    return file.getvalue()
