"""``review.html``: a study in motion, in one file."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..core.result import Result
from ..core.volumes import Volumes
from ..files.messages import without_folders
from ..files.record import FusionRecord, StudyRecord
from . import wording
from .cutting import Tiles, scale_bar
from .films import Films
from .markup import Html, badge, data_address, fill, joined, page, resource
from .scene import MovingView

_PLANES_AT_ONCE = 3
_CURVE_HEIGHT = 10  # in the units of its drawing, in which a frame is 1 wide


@dataclass(frozen=True)
class _Strip:
    """A row of tiles: one film in grey, or a second in magenta over the first in green."""

    caption: str
    film: str
    overlay: str = ""
    partners: Sequence[int | None] = ()  # the overlay's frame at each step


def review_page(
    title: str, record: StudyRecord, films: Films, fused: Sequence[Tiles] | None, pairing_plots: Mapping[str, bytes]
) -> str:
    """``fused`` is in step with the films; ``pairing_plots`` are PNG files, by view."""
    scene = films.scene
    strips = {"fixed": films.strip(films.fixed)}
    doubtful: list[Html] = []
    reliable: list[Html] = []
    links = []
    order = sorted(range(len(record.results)), key=lambda number: record.results[number].reliable)
    for number in order:
        result = record.results[number]
        view = scene.moving[number]
        rows = _view_rows(films, view, f"view{number}", strips) if view else []
        section = _view_section(result, f"view{number}", record, _tiles(films, rows), pairing_plots.get(result.name))
        (reliable if result.reliable else doubtful).append(section)
        links.append(_link(f"view{number}", result.name, wording.status(result)))
    fusion = Html()
    if record.fusion:
        rows = []
        if fused is not None:
            strips["fused"] = films.strip(fused)
            rows = [_Strip(f"{scene.fixed.clip.name} alone", "fixed"), _Strip("Fused", "fused")]
        fusion = _fusion_section(record.fusion, _tiles(films, rows))
        links.insert(len(doubtful), _link("fusion", "Fused clip", "fused"))

    images = (
        fill('<img id="film-$name" alt="" src="$source">', name=name, source=data_address(strip, "jpeg"))
        for name, strip in strips.items()
    )
    return page(
        "review",
        title or "Review of the alignment",
        summary=_summary(record),
        links=joined(links),
        faults=_notes(record.faults),
        sections=joined([*doubtful, fusion, *reliable]),
        planes=wording.planes(scene.has_cardiac_planes),
        axes_hidden=Html("" if len(scene.planes) > _PLANES_AT_ONCE else "hidden"),
        films=joined(images),
        **_timeline(films),
    )


def _summary(record: StudyRecord) -> str:
    doubtful = sum(not result.reliable for result in record.results)
    aligned = f"{wording.counted(len(record.results), 'view')} aligned to {record.results[0].fixed_view.name}"
    return f"{aligned}; {doubtful} doubtful" if doubtful else f"{aligned}; none is doubtful"


def _link(anchor: str, name: str, status: str) -> Html:
    return fill('<a href="#$anchor" class="$status">$name</a>', anchor=anchor, name=name, status=status)


def _view_rows(films: Films, view: MovingView, anchor: str, strips: dict[str, bytes]) -> list[_Strip]:
    """Adds the view's films to ``strips``."""
    pairs = films.partners(view)
    partners = [partner for _, partner in pairs]
    strips[f"{anchor}-before"] = films.strip(view.before(films.screen, pairs))
    strips[f"{anchor}-after"] = films.strip(view.after(films.screen, pairs))
    return [_Strip(when.title(), "fixed", f"{anchor}-{when}", partners) for when in ("before", "after")]


def _tiles(films: Films, rows: Sequence[_Strip]) -> Html:
    tiles = []
    for number, plane in enumerate(films.scene.planes):
        share, length = scale_bar(plane)
        axis = "long" if number < _PLANES_AT_ONCE else "short"
        values = {"plane": number, "axis": axis, "label": plane.label, "size": films.screen.size}
        tiles.append(fill(resource("tile.html"), **values, percent=f"{100 * share:.2f}", length=length))
    return joined(
        fill(
            resource("strip.html"),
            caption=row.caption,
            film=row.film,
            overlay=row.overlay,
            partners=json.dumps(row.partners),
            tiles=joined(tiles),
        )
        for row in rows
    )


def _view_section(result: Result, anchor: str, record: StudyRecord, tiles: Html, plot: bytes | None) -> Html:
    degrees, millimetres = wording.correction(result)
    facts = {
        "Uncertainty": result.uncertainty_mm is not None and wording.uncertainty(result),
        "Overlap": f"{result.overlap:.0%}",
        "Correlation": result.evidence and f"{result.evidence.image_agreement:.2f}",
        "Turned by": f"{degrees:.0f}°",
        "Heart moved by": f"{millimetres:.0f} mm",
        "Dice of the masks": result.dice and f"{result.dice.after:.2f}",
        "Beats": result.moving_rhythm and len(result.moving_rhythm.beats),
        "Frames paired": result.frame_pairing is not None
        and f"{result.frame_pairing.any(1).sum()} of {len(result.frame_pairing)}",
        "Aligned through": result.placed_through,
    }
    decision = record.decision(result)
    notes = [*result.notes, *([] if tiles else ["Its clip was not given, so it is not shown."])]
    return fill(
        resource("view.html"),
        anchor=anchor,
        status=wording.status(result),
        name=result.name,
        fixed_name=result.fixed_view.name,
        badges=joined([badge(wording.status(result)), badge(decision) if decision else ""]),
        reason=" ".join([result.reason, *wording.circumstances(result)]),
        hint=wording.what_to_look_for(result),
        facts=_facts(facts),
        notes=_notes(notes),
        tiles=tiles,
        pairing=fill(resource("pairing.html"), source=data_address(plot, "png")) if plot else "",
    )


def _fusion_section(fusion: FusionRecord, tiles: Html) -> Html:
    gain = fusion.field_of_view_gain
    facts = {
        "Field of view": gain and f"\N{MULTIPLICATION SIGN} {gain:.2f}",
        "Views": len(fusion.views),
        "Largest bend": any(fusion.bends_mm) and f"{max(fusion.bends_mm):.1f} mm",
        "Blending": gain and fusion.mode,
    }
    sentences = [f"Made of {', '.join(fusion.views)}." if gain else "Nothing was fused."]
    if fusion.left_out:
        sentences.append(f"Left out: {', '.join(fusion.left_out)}.")
    ventricle = fusion.ventricle
    return fill(
        resource("fusion.html"),
        reason=" ".join(sentences),
        facts=_facts(facts),
        notes=_notes([*fusion.notes, *(ventricle.notes if ventricle else ())]),
        ventricle=_ventricle(ventricle) if ventricle else "",
        tiles=tiles,
    )


def _ventricle(volumes: Volumes) -> Html:
    rows = (
        fill(
            '<tr class="$kind"><td>$frame<td>$name<td>$volume$mark',
            kind="named" if phase.name else "",
            frame=phase.frame,
            name=phase.name,
            volume=f"{phase.volume_ml:.0f} ml",
            mark=" *" if phase.touches_edge else "",
        )
        for phase in sorted(volumes.phases, key=lambda phase: not phase.name)
    )
    is_cut = any(phase.touches_edge for phase in volumes.phases)
    return fill(
        resource("ventricle.html"),
        ejection=wording.ejection_fraction(volumes),
        rows=joined(rows),
        footnote=f"* {wording.AT_THE_EDGE}" if is_cut else "",
    )


def _facts(facts: Mapping[str, object]) -> Html:
    """Those that have a value."""
    template = "<div><dt>$name<dd>$value</div>"
    return joined(fill(template, name=name, value=value) for name, value in facts.items() if value)


def _notes(notes: Iterable[str]) -> Html:
    return joined(fill("<li>$note", note=without_folders(note)) for note in dict.fromkeys(notes))


def _timeline(films: Films) -> dict[str, object]:
    """The fixed view's played frames: what each is called, and its contraction as a curve."""
    frames = films.frames
    names = {frame: f"Frame {frame}" for frame in frames}
    curve = ""
    if rhythm := films.scene.results[0].fixed_rhythm:
        for beat in rhythm.beats:
            for frame, moment in ((beat.end_diastole, "end-diastole"), (beat.end_systole, "end-systole")):
                if frame is not None and frame in names:
                    names[frame] += f", {moment}"
        contraction = rhythm.contraction[frames]
        known = np.flatnonzero(np.isfinite(contraction))
        if len(known) > 1:  # with systole at the top, as in the pairing plot
            depths = (contraction[known].max() - contraction) / (np.ptp(contraction[known]) or 1)
            curve = " ".join(f"{step},{_CURVE_HEIGHT * depths[step]:.2f}" for step in known)
    return {
        "frame_names": json.dumps([*names.values()]),
        "last_step": len(frames) - 1,
        "step_seconds": f"{films.frame_seconds * frames.step:.4f}",
        "curve": curve,
        "curve_box": f"0 -1 {max(1, len(frames) - 1)} {_CURVE_HEIGHT + 2}",
    }
