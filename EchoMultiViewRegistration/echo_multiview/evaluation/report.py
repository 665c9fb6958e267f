"""Trials as CSV files and one self-contained HTML page."""

from __future__ import annotations

import base64
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from .. import __version__
from ..files.messages import without_folders
from ..files.output_folder import OutputFolder, by_opening
from ..files.tables import write_table
from . import charts, significance
from .cases import Cases
from .trials import Trial

RESULTS_FILE = "results.csv"
FRAMES_FILE = "frames.csv"
REPORT_FILE = "report.html"
FILES = (RESULTS_FILE, FRAMES_FILE, REPORT_FILE)
_MEASURES = {
    "tre_after": "TRE (mm)",
    "translation_after": "Translation error (mm)",
    "rotation_after": "Rotation error (degrees)",
    "landmarks_after": "Landmark error (mm)",
    "dice_after": "Dice where both see",
    "whole_dice_after": "Dice of whole masks",
    "ncc_after": "NCC",
    "seconds": "Time (s)",
}
_PLOTTED = ("tre_after", "rotation_after", "landmarks_after", "dice_after", "seconds")
_TESTED = ("tre_after", "landmarks_after", "dice_after")
_SETTINGS_SHOWN = {"metric": "Metric", "optimizer": "Optimiser", "seed": "Seed", "given_masks": "Given masks"}
_PERCENTILES = {"Min": 0, "25%": 25, "50%": 50, "75%": 75, "Max": 100}
_COUNTS: dict[str, Callable[[dict[str, Any]], bool]] = {
    "Failed": lambda run: run["failed"],
    "Failed but called reliable": lambda run: run["failed"] and run["reliable"],
    "Failed at the centre": lambda run: run["failed_at_centre"],
}
_TITLE = "Echo registration report"
_PAGE_OPENING = f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{_TITLE}</title>'
_OPENINGS = {
    RESULTS_FILE: "experiment,pair,method,reliable,",
    FRAMES_FILE: "experiment,pair,method,frame,",
    REPORT_FILE: _PAGE_OPENING,
}
_TERMS = (
    "A failure is a target registration error (TRE) over 10 mm or a rotation error over 10°. A failure at the centre, "
    "as Peressutti et al. count them, takes the translation error there in place of the TRE. NCC is squared, and taken "
    "over the overlap. Dice and NCC are means over the frames that have masks; where a method bends only end-diastole, "
    "all are scored there alone. For research, not for diagnosis."
)
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 88rem; margin: 2rem auto; padding: 0 1rem; color: #222 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 13px }
th, td { padding: .3rem .4rem; border-bottom: 1px solid #ddd; text-align: right; vertical-align: bottom }
td { white-space: nowrap } .wide { overflow-x: auto }
th:first-child, td:first-child { text-align: left; white-space: normal; overflow-wrap: anywhere; min-width: 11rem }
img { max-width: 100% } h2 { margin-top: 3rem; border-bottom: 2px solid #222 }
figure { display: inline-block; width: 23.5rem; margin: .4rem .6rem .4rem 0; font-size: 13px }
summary { cursor: pointer }
"""


def report_folder(path: Path, cases: Cases) -> OutputFolder:
    return OutputFolder(path, REPORT_FILE, cases.inputs, by_opening(_OPENINGS))


def write_report(
    folder: OutputFolder, cases: Cases, sections: Iterable[str], trials: Mapping[str, list[Trial]], faults: list[str]
) -> None:
    """``trials`` are by experiment."""
    items = "".join(f"<li>{escape(without_folders(fault))}" for fault in faults)
    not_run = f"<h2>Not run</h2><ul>{items}</ul>" if faults else ""
    page = (
        f"{_PAGE_OPENING}<style>{_STYLE}</style>"
        f"<h1>{_TITLE}</h1><p>EchoMultiViewRegistration {__version__}. {escape(cases.source)} {_TERMS}</p>"
        f"{not_run}{''.join(sections)}</html>"
    )
    run_rows = []
    frame_rows: list[dict[str, Any]] = []
    for experiment, group in trials.items():
        for trial in group:
            names = {"experiment": experiment, "pair": trial.pair, "method": trial.variant}
            run_rows.append(names | trial.values)
            frame_rows += [names | values for values in _by_frame(trial)]
    with folder.replacing() as drafts:
        for name, rows in ((RESULTS_FILE, run_rows), (FRAMES_FILE, frame_rows)):
            columns = dict.fromkeys(column for row in rows for column in row)
            write_table(drafts.add(name), list(columns), rows)
        drafts.add(REPORT_FILE).write_text(page, "utf-8", errors="replace")


def _by_frame(trial: Trial) -> Iterator[dict[str, Any]]:
    for frame, (before, after) in trial.evaluation.frames.items():
        values: dict[str, Any] = {"frame": frame}
        values |= {f"{name}_before": value for name, value in asdict(before).items()}
        values |= {f"{name}_after": value for name, value in asdict(after).items()}
        yield values


def section(title: str, text: str, *parts: str) -> str:
    return f"<h2>{escape(title)}</h2><p>{escape(text)}</p>{''.join(parts)}"


def image(data: bytes, description: str, kind: str = "png") -> str:
    return f'<img alt="{escape(description)}" src="data:image/{kind};base64,{base64.b64encode(data).decode()}">'


def comparison(trials: list[Trial]) -> str:
    if not trials:
        return "<p>No run gave a result.</p>"
    measures = {key: series for key in _MEASURES if (series := _by_method(trials, partial(_value, key)))}
    plotted = {_MEASURES[key]: measures[key] for key in _PLOTTED if key in measures}
    by_iteration = {"NCC": _by_method(trials, lambda trial: [each.ncc for each in trial.evaluation.by_iteration])}
    with_dice = [trial for trial in trials if "dice_after" in trial.values]
    if with_dice:
        by_iteration[_MEASURES["dice_after"]] = _by_method(
            with_dice, lambda trial: [each.dice for each in trial.evaluation.by_iteration]
        )
    parts = [
        _methods(trials),
        "<h3>Medians (75th percentiles)</h3>",
        _summary(trials, measures),
        image(charts.box_plots(plotted), "Box plots of each measure by method"),
        "<h3>By iteration</h3>",
        image(charts.curves(by_iteration), "Mean NCC and Dice by iteration"),
    ]
    if with_dice:
        parts += [_percentiles(with_dice), _correlation(with_dice)]
    parts += [_tests(key, trials) for key in _TESTED if key in measures]
    return "".join(parts)


def _value(key: str, trial: Trial) -> Any:
    return trial.values.get(key)


def _by_method(trials: list[Trial], value: Callable[[Trial], Any]) -> dict[str, list[Any]]:
    series: dict[str, list[Any]] = {}
    for trial in trials:
        if (found := value(trial)) is not None:
            series.setdefault(trial.variant, []).append(found)
    return series


def _summary(trials: list[Trial], measures: Mapping[str, charts.Series]) -> str:
    rows = []
    for method, runs in _by_method(trials, lambda trial: trial.values).items():
        judged = [run for run in runs if "failed" in run]
        failures = [sum(map(rule, judged)) if judged else "" for rule in _COUNTS.values()]
        spread = [
            "{:.3g} ({:.3g})".format(*np.percentile(series[method], [50, 75])) if method in series else ""
            for series in measures.values()
        ]
        rows.append([method, len(runs), sum(not run["reliable"] for run in runs), *failures, *spread])
    return _table(["Method", "Runs", "Doubtful", *_COUNTS, *(_MEASURES[key] for key in measures)], rows)


def _percentiles(trials: list[Trial]) -> str:
    def gain(trial: Trial) -> float:
        return trial.values["whole_dice_after"] - trial.values["whole_dice_before"]

    rows: list[list[str]] = []
    overlays: list[str] = []
    for method, group in _by_method(trials, lambda trial: trial).items():
        ranked = sorted(group, key=gain)
        chosen = {name: ranked[round(share / 100 * (len(ranked) - 1))] for name, share in _PERCENTILES.items()}
        rows.append(
            [method, *(f"{gain(each):+.3f} to {each.values['whole_dice_after']:.3f}" for each in chosen.values())]
        )
        figures = "".join(
            f"<figure>{image(each.picture, 'Overlay before and after', 'jpeg')}<figcaption>{name}: "
            f"{escape(each.pair)}</figcaption></figure>"
            for name, each in chosen.items()
            if each.picture
        )
        if method != "none":
            summary = f"<summary>Overlays for {escape(method)}</summary>"
            overlays.append(f"<details{'' if overlays else ' open'}>{summary}{figures}</details>")
    return (
        "<h3>Pairs ranked by their gain in whole-mask Dice</h3>"
        + _table(["Method", *_PERCENTILES], rows)
        + "".join(overlays)
    )


def _correlation(trials: list[Trial]) -> str:
    points = _by_method(trials, lambda trial: (trial.values["ncc_after"], trial.values["whole_dice_after"]))
    ncc, dice = np.concatenate([*points.values()]).T
    if len(ncc) < 3 or not (np.ptp(ncc) and np.ptp(dice)):
        return ""
    r, p = stats.pearsonr(ncc, dice)
    chart = image(charts.scatter(points, "NCC", _MEASURES["whole_dice_after"]), "Dice against NCC")
    return f"<h3>NCC and Dice</h3><p>Pearson's r = {r:.2f} (p = {p:.2g}) over {len(ncc)} runs.</p>{chart}"


def _methods(trials: list[Trial]) -> str:
    """What each one ran, and a warning of any that was scored by masks that it had seen."""
    rows = []
    favoured = []
    for method, runs in _by_method(trials, lambda trial: trial.values).items():
        rows.append([method, *(", ".join(sorted({str(run[key]) for run in runs})) for key in _SETTINGS_SHOWN)])
        if any(run["given_masks"] for run in runs):
            favoured.append(method)
    note = "No method was given masks; where there are any, they only score."
    if favoured:
        note = f"Given the very masks that score them, so that their Dice is flattered: {'; '.join(favoured)}."
    return f"<h3>What ran</h3>{_table(['Method', *_SETTINGS_SHOWN.values()], rows)}<p><b>{escape(note)}</b></p>"


def _tests(key: str, trials: list[Trial]) -> str:
    by_pair = _by_method(trials, lambda trial: (trial.pair, trial.values[key]) if key in trial.values else None)
    samples = [dict(runs) for runs in by_pair.values()]
    parts = []
    for test in filter(None, [significance.unpaired(samples), significance.paired(samples)]):
        rows = []
        for number, method in enumerate(by_pair):
            lower_triangle = [f"{value:.2g}" for value in test.pairwise[number, :number]]
            rows.append([f"{number + 1}. {method}", *lower_triangle, *[""] * (len(samples) - 1 - number)])
        parts.append(f"<p>{escape(test.text)}</p>" + _table(["", *map(str, range(1, len(samples)))], rows))
    return f"<h3>Do the methods differ in {escape(_MEASURES[key])}?</h3>{''.join(parts)}" if parts else ""


def _table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    head = "".join(f"<th>{escape(heading)}" for heading in headings)
    body = "".join("<tr>" + "".join(f"<td>{escape(str(cell))}" for cell in row) for row in rows)
    return f'<div class="wide"><table><tr>{head}{body}</table></div>'
