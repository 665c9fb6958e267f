"""``echo-multiview apply``: files that lie on one view, carried onto the fixed or the fused clip."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..core.clip import Clip
from ..core.errors import InputError
from ..core.identity import ViewIdentity
from ..core.mask_times import MaskTimes
from ..core.result import Result
from ..files.channels import Channel, read_channels
from ..files.clips import read_sequence
from ..files.fused import mappings_file
from ..files.landmarks import MARKUPS_EXTENSIONS, moved_markups
from ..files.names import distinct, existing, extension, view_name
from ..files.output_folder import Drafts, OutputFolder
from ..files.record import ACCEPTED, REJECTED, read_record
from ..files.results import read_results
from ..files.sequences import write_sequence
from ..files.tables import write_table
from ..fusion.applying import apply
from ..fusion.channels import has_labels
from ..fusion.fusion import Fused
from .decisions import find_view
from .request import ApplyRequest


@dataclass(frozen=True)
class Applied:
    sentences: list[str]  # for the terminal
    has_open_doubt: bool


@dataclass(frozen=True)
class _Route:
    result: Result | None  # None for the fixed view's own data
    view: Clip | None  # if its file was given
    onto: Clip


def run(request: ApplyRequest, path: Path) -> Applied:
    """Each input's outputs are a set of their own, so that many runs can share a folder with each other and a study."""
    inputs = [request.result, *map(existing, request.data)]
    inputs += [each for each in (request.onto, request.view and Path(request.view)) if isinstance(each, Path)]
    route = _route(request, read_results(request.result))
    sentences, has_open_doubt = _verdict(route.result, request.result)
    sentences += route.onto.notes
    if request.onto and not isinstance(route.onto, Fused) and not _is_fixed(route):
        sentences.append(f"'{route.onto.name}' is taken to lie in the fixed view's space; nothing is bent onto it.")

    for source, name in zip(request.data, distinct(map(view_name, request.data)), strict=True):
        stem = f"{name}.on-{route.onto.name}"
        ending = MARKUPS_EXTENSIONS.get(extension(source), f".{request.format}")
        folder = OutputFolder(path, stem + ending, inputs)
        folder.check([stem + ending])
        if extension(source) in MARKUPS_EXTENSIONS:
            text = moved_markups(
                source, lambda points: apply(route.result, points, onto=route.onto, frame=request.frame)
            )
            with folder.replacing() as drafts:
                drafts.add(stem + ending).write_text(text, "utf-8")
        else:
            channels = read_channels(source, request.spacing, request.planar, route.view)
            carried = [replace(each, clip=_carried(each, route, request)) for each in channels]
            sentences += dict.fromkeys(note for each in carried for note in each.clip.notes)
            with folder.replacing() as drafts:
                _write_channels(carried, stem, ending, drafts)
        sentences += [f"Wrote {path / written}" for written in drafts.names]
        sentences += folder.changes.sentences()
    return Applied(sentences, has_open_doubt)


def _verdict(result: Result | None, source: Path) -> tuple[list[str], bool]:
    """What there is to say against using the result, and whether the user has yet to accept it."""
    if result is None:
        return [], False
    record = read_record(source.parent, source.name)
    decision = record.decision(result) if record else ""
    if decision == REJECTED:
        return [f"You have rejected the alignment of '{result.name}'."], True
    if result.reliable:
        return [], False
    if decision == ACCEPTED:
        return [f"The alignment of '{result.name}' is doubtful, but you have accepted it."], False
    return [f"The alignment of '{result.name}' is DOUBTFUL."], True


def _is_fixed(route: _Route) -> bool:
    return route.result is not None and route.result.fixed_view.is_same_view(ViewIdentity.of(route.onto))


def _route(request: ApplyRequest, results: Sequence[Result]) -> _Route:
    onto = _read_onto(request, results[0])
    names = [*(result.name for result in results), results[0].fixed_view.name]
    view = None
    if request.view is None:
        if len(results) > 1:
            raise InputError(f"Say with --view which view the data lie on: {', '.join(names)}.")
        return _Route(results[0], None, onto)
    if request.view not in names and Path(request.view).expanduser().exists():
        view = read_sequence(request.view, spacing=request.spacing, planar=request.planar)
        identities = [*(result.moving_view for result in results), results[0].fixed_view]
        same = [each.name for each in identities if each.is_same_view(ViewIdentity.of(view))]
        name = view.name if view.name in same else next(iter(same), None)
    else:
        name = find_view(request.view, names)
    if name is None:
        raise InputError(f"'{request.view}' is none of the result's views, which are {', '.join(names)}.")
    result = next((result for result in results if result.name == name), None)
    if result is None and not isinstance(onto, Fused):
        raise InputError(
            f"'{name}' is the fixed view, so its data can go only onto the fused clip; give that as --onto."
        )
    return _Route(result, view, onto)


def _read_onto(request: ApplyRequest, result: Result) -> Clip:
    """Without a file, a blank stand-in for the fixed view, which has no frame times."""
    if request.onto is not None:
        is_fused = (request.onto.parent / mappings_file(view_name(request.onto))).exists()
        return read_sequence(request.onto, spacing=None if is_fused else request.spacing, planar=request.planar)
    grid = result.fixed_view.grid
    if grid is None or result.frame_pairing is None:
        raise InputError("A result of format 1 does not hold the fixed view's grid; give the clip as --onto.")
    return Clip(np.broadcast_to(np.uint8(0), (len(result.frame_pairing), *grid.shape)), grid, result.fixed_view.name)


def _carried(channel: Channel, route: _Route, request: ApplyRequest) -> Clip:
    clip = _on_its_frames(channel.clip, route.view)
    interpolation = request.interpolation or ("nearest" if channel.labels else None)
    frame = request.frame if len(clip.frames) == 1 else None
    return apply(route.result, clip, onto=route.onto, frame=frame, interpolation=interpolation)


def _on_its_frames(clip: Clip, view: Clip | None) -> Clip:
    """A label sequence that has only the traced frames, with blank ones between, so that it has all the view's."""
    if view is None or clip.frame_times is None or len(clip.frames) in (1, len(view.frames)):
        return clip
    times = MaskTimes(clip.frame_times, clip.time_unit, tuple(range(len(clip.frames))))
    numbers = times.frames_in(len(view.frames), view.frame_times, view.time_unit)
    if numbers is None or not has_labels(clip.frames):
        return clip
    frames = np.zeros((len(view.frames), *clip.grid.shape), clip.frames.dtype)
    frames[list(numbers)] = clip.frames
    return replace(clip, frames=frames, frame_times=view.frame_times)


def _write_channels(channels: Sequence[Channel], stem: str, ending: str, drafts: Drafts) -> None:
    rows = []
    for number, channel in enumerate(channels, 1):
        name = stem + ending if number == 1 else f"{stem}.layer{number}{ending}"
        write_sequence(channel.clip, drafts.add(name))
        rows += [{"file": name, "label": value, "segment": segment} for value, segment in channel.labels.items()]
    if rows:
        write_table(drafts.add(f"{stem}.labels.csv"), ("file", "label", "segment"), rows)
