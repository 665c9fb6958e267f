"""``index.html``: a cohort at a glance."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote

from ..files.messages import without_folders
from ..files.record import PAGE_FILE, THUMBNAIL_FILE, StudyRecord
from . import wording
from .markup import Html, badge, fill, joined, page, resource

_URGENCY = ("failed", "not run", "doubtful", "decided", "reliable")


@dataclass(frozen=True)
class Listed:
    """A study that failed, or has not been run, has no record."""

    name: str
    folder_name: str
    record: StudyRecord | None
    fault: str = ""

    @property
    def status(self) -> str:
        if self.record is None:
            return "failed" if self.fault else "not run"
        if self.record.faults:
            return "failed"
        if self.record.has_open_doubt:
            return "doubtful"
        return "reliable" if all(result.reliable for result in self.record.results) else "decided"


def index_page(studies: Sequence[Listed]) -> str:
    counts = Counter(study.status for study in studies)
    totals = (
        fill("<li><b>$count</b> $badge", count=counts[each], badge=badge(each)) for each in _URGENCY if counts[each]
    )
    rows = map(_row, sorted(studies, key=lambda study: _URGENCY.index(study.status)))
    title = "1 study" if len(studies) == 1 else f"{len(studies)} studies"
    return page("index", title, totals=joined(totals), rows=joined(rows))


def _row(study: Listed) -> Html:
    record = study.record
    results = record.results if record else ()
    name: str = study.name
    thumbnail = Html()
    if record and PAGE_FILE in record.files:
        folder = quote(study.folder_name, errors="surrogateescape")
        name = fill('<a href="$folder/$page">$name</a>', folder=folder, page=PAGE_FILE, name=study.name)
        if THUMBNAIL_FILE in record.files:
            thumbnail = fill(resource("thumbnail.html"), folder=folder, page=PAGE_FILE, picture=THUMBNAIL_FILE)
    remarks = [study.fault, *(record.faults if record else ())]
    remarks += [f"{result.name}: {result.reason}" for result in results if not result.reliable]
    views = (
        fill('<li class="$status">$name', status=record.decision(result) or wording.status(result), name=result.name)
        for result in results
        if record
    )
    fusion = record and record.fusion
    uncertainties = [result.uncertainty_mm for result in results if result.uncertainty_mm is not None]
    ejection = fusion.ventricle.ejection_fraction if fusion and fusion.ventricle else None
    is_cut = bool(fusion and fusion.ventricle and fusion.ventricle.is_ejection_cut)
    numbers = [
        _number("Uncertainty", max(uncertainties, default=None), "{:.1f} mm"),
        _number("Overlap", min((result.overlap for result in results), default=None), "{:.0%}"),
        _number("Field of view", fusion.field_of_view_gain if fusion else None, "\N{MULTIPLICATION SIGN} {:.2f}"),
        _number("EF", ejection, "{:.0%} *" if is_cut else "{:.0%}"),
    ]
    return fill(
        resource("study.html"),
        thumbnail=thumbnail,
        name=name,
        sorted_name=study.name,
        remarks=without_folders(" ".join(filter(None, remarks))),
        urgency=_URGENCY.index(study.status),
        badge=badge(study.status),
        view_count=len(results) or "",
        views=joined(views),
        numbers=joined(numbers),
    )


def _number(label: str, value: float | None, form: str) -> Html:
    template = '<td class="number" data-label="$label" data-value="$value">$text'
    if value is None:
        return fill(template, label=label, value="", text="")
    return fill(template, label=label, value=f"{value:.6g}", text=form.format(value))
