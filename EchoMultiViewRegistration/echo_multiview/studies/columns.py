"""What the headings of a table of studies mean. One that looks like ours is used or refused, never passed over."""

from __future__ import annotations

import difflib
import re
from dataclasses import dataclass
from functools import lru_cache

from ..core.errors import InputError
from ..core.limits import MOST_VIEWS
from ..files.tables import Table

FIXED, MOVING = "fixed", "moving"
CLIP = ""
ACCEPT, REJECT = "accept", "reject"
NAME_HEADINGS = ("study", "id", "studyid")  # the first that is filled; never "name", which is usually the patient's

_DETAILS = (CLIP, "mask", "maskframe", "masklabel", "spacing", "timing", "start", "landmarks", "truth", "kind")
_SHARED = ("maskframe", "masklabel", "spacing", "timing", "start", "kind")  # one cell may serve several views
_OF_MOVING_VIEWS = ("start", "truth")
_OTHER_NAMES = {
    "segmentation": "mask",
    "seg": "mask",
    "lvmask": "mask",
    "labelmap": "mask",
    "frame": "maskframe",
    "label": "masklabel",
    "voxelsize": "spacing",
    "voxelspacing": "spacing",
    "pixelspacing": "spacing",
    "beatframes": "timing",
    "edframe": "timing",
    "esframe": "timing",
    "transform": "start",
    "starttransform": "start",
    "initialtransform": "start",
    "startpose": "start",
    "groundtruth": "truth",
}
_COMMON_WORDS = ("frame", "label", "kind")  # ours only next to "fixed" or "moving"
_EMPTY_ENDING = re.compile(r"(filename|filepath|file|path|mm|number|index|value)$")
_DECISION_HEADING = re.compile(f"({ACCEPT}|{REJECT})(ed)?(views?)?")
_LONGEST_HEADING = 60
_MISSPELLING_LIKENESS = 0.8
_DECISION_LIKENESS = 0.83  # which lets "project" and "subject" pass


@dataclass(frozen=True)
class Column:
    role: str  # FIXED, MOVING, or empty for every view
    number: int | None = None
    detail: str = CLIP

    @property
    def view(self) -> Column:
        return Column(self.role, self.number)


class Columns:
    """Raises ``InputError`` for a filled column whose meaning is in doubt."""

    def __init__(self, table: Table, source: str) -> None:
        self._source = source
        self._headings = table.headings
        self._places: dict[Column | str, int] = {}
        self.unused: list[str] = []  # the headings of the filled columns that mean nothing to us

        filled = {place for row in table.rows for place, cell in enumerate(row.cells) if cell}
        parsed = [_parse(heading) for heading in table.headings]
        moving = {column for column in parsed if _is_moving_view(column) and column}
        self.moving_views = sorted(moving, key=lambda view: view.number or 0)
        if len(moving) >= MOST_VIEWS:
            raise InputError(
                f"'{source}' has {len(moving)} columns of moving views, and the limit is {MOST_VIEWS - 1}."
            )
        for place, (heading, column) in enumerate(zip(table.headings, parsed, strict=True)):
            if place not in filled or not heading:
                continue
            if column is not None:
                self._add(self._resolve(column, heading), place)
            elif _plain(heading) in NAME_HEADINGS:
                self._add(_plain(heading), place)
            elif decision := _DECISION_HEADING.fullmatch(_plain(heading)):
                self._add(decision[1], place)
            elif meant := _resembled(heading):
                raise self._refusal(heading, f"looks like '{meant}'; call it that, or something unlike it")
            else:
                self.unused.append(heading)

    def name(self, cells: list[str]) -> str:
        return self._first_filled(cells, [*NAME_HEADINGS])

    def decided(self, cells: list[str], decision: str) -> str:
        """The views that the row lists under ``ACCEPT`` or ``REJECT``."""
        return self._first_filled(cells, [decision])

    def cell(self, cells: list[str], view: Column, detail: str) -> str:
        """The view's own, or else one that it shares; empty if there is none."""
        choices: list[Column | str] = [Column(view.role, view.number, detail)]
        if detail in _SHARED:
            if Column(view.role) not in self.moving_views:  # or "moving spacing" would be that one view's
                choices.append(Column(view.role, None, detail))
            if view.role == MOVING or detail not in _OF_MOVING_VIEWS:
                choices.append(Column("", None, detail))
        return self._first_filled(cells, choices)

    def headings_of(self, *details: str) -> list[str]:
        places = [place for key, place in self._places.items() if isinstance(key, Column) and key.detail in details]
        return [self._headings[place] for place in places]

    def _first_filled(self, cells: list[str], choices: list[Column | str]) -> str:
        for choice in choices:
            place = self._places.get(choice, len(cells))
            if place < len(cells) and cells[place]:
                return cells[place]
        return ""

    def _add(self, key: Column | str, place: int) -> None:
        if key in self._places:
            first, second = self._headings[self._places[key]], self._headings[place]
            raise InputError(
                f"'{self._source}' has two columns for one thing, '{first}' and '{second}'; "
                "remove one, or number them, as in 'moving 1' and 'moving 2'."
            )
        self._places[key] = place

    def _resolve(self, column: Column, heading: str) -> Column:
        """With the number that its view's own column has."""
        role = column.role
        number = column.number
        detail = column.detail
        if detail in _OF_MOVING_VIEWS and role == FIXED:
            raise self._refusal(heading, "applies only to moving views")
        if number is not None and role == FIXED:
            raise self._refusal(heading, "has a number, but a study has one fixed view")
        if not role and number is None and detail in _SHARED:
            return column
        if not role and detail not in _OF_MOVING_VIEWS:
            raise self._refusal(heading, f"names no view; call it 'fixed {heading}' or 'moving {heading}'")
        if role == FIXED or Column(MOVING, number) in self.moving_views:
            return Column(role or MOVING, number, detail)
        if number == 1 and Column(MOVING) in self.moving_views:
            return Column(MOVING, None, detail)
        if number is not None:
            raise self._refusal(heading, f"belongs to no view, as there is no column 'moving {number}'")
        if detail in _SHARED:
            return Column(MOVING, None, detail)
        if len(self.moving_views) == 1:
            return Column(MOVING, self.moving_views[0].number, detail)
        example = f"moving {self.moving_views[0].number} {detail}"
        raise self._refusal(heading, f"could belong to any moving view; number it, as in '{example}'")

    def _refusal(self, heading: str, cause: str) -> InputError:
        return InputError(f"The column '{' '.join(heading.split())}' of '{self._source}' {cause}.")


def is_header(cells: list[str]) -> bool:
    columns = [_parse(cell) for cell in cells]
    return Column(FIXED) in columns and any(map(_is_moving_view, columns))


def _is_moving_view(column: Column | None) -> bool:
    return column is not None and column.role == MOVING and column.detail == CLIP


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).casefold()


@lru_cache(1024)
def _parse(heading: str) -> Column | None:
    """Case, punctuation and the order of the parts are free: ``moving 2 mask`` is ``Mask_Moving2``."""
    numbers = re.findall(r"\d+", heading)
    if len(heading) > _LONGEST_HEADING or len(numbers) > 1:
        return None
    role, rest = _split_role(heading)
    number = int(numbers[0]) if numbers else None
    if role and rest == CLIP:
        is_a_path = re.search(r"[/\\]", heading)  # such as "moving/2", in a row below the header
        return None if is_a_path else Column(role, number)
    for detail in _DETAILS[1:]:
        if detail in _COMMON_WORDS and not role:
            continue
        if _EMPTY_ENDING.sub("", rest).removesuffix("s") == detail.removesuffix("s"):
            return Column(role, number, detail)
    return None


def _split_role(heading: str) -> tuple[str, str]:
    """``fixed``, ``moving`` or nothing, and the other letters."""
    letters = re.sub(r"\d", "", _plain(heading))
    for role in (FIXED, MOVING):
        if role in letters:
            return role, letters.replace(role, "", 1)
    return "", letters


def _resembled(heading: str) -> str | None:
    """The heading of ours that this one misspells, or says in other words."""
    if len(heading) > _LONGEST_HEADING:
        return None
    role, rest = _split_role(heading)
    rest = _EMPTY_ENDING.sub("", rest)
    if rest in _OTHER_NAMES and (role or rest not in _COMMON_WORDS):
        return _spelt_out(role, _OTHER_NAMES[rest])
    typed = role + rest
    for decision in (ACCEPT, REJECT):
        if (role and rest.startswith(decision)) or difflib.get_close_matches(typed, [decision], 1, _DECISION_LIKENESS):
            return decision
    for our_role in (FIXED, MOVING, ""):
        for detail in _DETAILS:
            ours = our_role + detail
            is_comparable = (
                ours not in ("", *_COMMON_WORDS) and typed[:1] == ours[0] and abs(len(typed) - len(ours)) <= 1
            )
            if is_comparable and difflib.SequenceMatcher(None, typed, ours).ratio() >= _MISSPELLING_LIKENESS:
                return _spelt_out(our_role, detail)
    return None


def _spelt_out(role: str, detail: str) -> str:
    return f"{role} {detail.replace('mask', 'mask ')}".strip()
