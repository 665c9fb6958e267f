"""``echo-multiview fuse``: a study's outputs again, from a stored result and without registering."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.assignment import assign_results
from ..core.clip import Clip, Mask
from ..core.errors import InputError
from ..core.identity import ViewIdentity
from ..core.progress import Progress
from ..core.result import Result
from ..files.record import ACCEPTED, Fingerprints, read_record, study_folder
from ..files.results import FORMAT_VERSION, RESULT_FILE, read_results
from .decisions import decide
from .reading import Study
from .request import StudyRequest
from .writing import Finished, StudyWriter


def fuse(
    request: StudyRequest,
    study: Study,
    source: Path,
    path: Path,
    progress: Progress,
    fingerprints: Fingerprints | None = None,
) -> Finished:
    """From the result in the file ``source`` into the folder ``path``, which may be its own."""
    stored = read_results(source)
    clips, masks, results = _matched(study, stored)
    decisions = decide(request, [stored[0].fixed_view.name, *(result.name for result in stored)])
    for clip, result in zip(clips[1:], results, strict=True):
        if clip is None and decisions.get(result.name) == ACCEPTED:
            raise InputError(f"'{result.name}' is accepted, but its clip is not given.")

    is_in_place = (path / RESULT_FILE).exists() and source.samefile(path / RESULT_FILE)
    earlier = read_record(path) if is_in_place else None
    kept = []
    if earlier and earlier.format_version == FORMAT_VERSION and all(map(_is_unmoved, stored, results)):
        fingerprints = fingerprints or earlier.fingerprints
        for result, clip, files in zip(results, clips[1:], earlier.view_files, strict=True):
            # Its picture is drawn again if it can be, as masks and decisions change the planes.
            pictures = [f"{result.name}.png"] if clip is None else []
            kept += [name for name in files if (name.endswith(".tfm") or name in pictures) and (path / name).exists()]
    folder = study_folder(path, request.inputs if is_in_place else [*request.inputs, source])
    writer = StudyWriter(request, clips, masks, results, decisions, fingerprints or Fingerprints())
    return writer.write(folder, progress, kept)


def _is_unmoved(stored: Result, present: Result) -> bool:
    return np.array_equal(stored.moving_to_fixed, present.moving_to_fixed)


def _matched(study: Study, stored: Sequence[Result]) -> tuple[list[Clip | None], list[Mask | None], list[Result]]:
    """The fixed view, then an entry for each result. Clips take their stored names, and results the present headers."""
    fixed_view = stored[0].fixed_view
    first = next((n for n, clip in enumerate(study.clips) if fixed_view.is_same_view(ViewIdentity.of(clip))), None)
    if first is None:
        raise InputError(f"None of the clips is the fixed view, '{fixed_view.name}', as it was registered.")
    if first and any(study.masks):
        raise InputError(f"With masks, give the fixed view, '{fixed_view.name}', first.")
    fixed = replace(study.clips[first], name=fixed_view.name)
    others = [number for number in range(len(study.clips)) if number != first]
    if len(others) > len(stored):
        raise InputError(f"{len(study.clips)} clips are given, but the result is for {len(stored) + 1}.")

    assigned = assign_results([fixed, *(study.clips[number] for number in others)], stored)
    given = {
        each.name: (each, number) for each, number in zip(assigned, others, strict=True) if isinstance(each, Result)
    }
    clips: list[Clip | None] = [fixed]
    masks = [study.masks[first]]
    results = []
    for result in stored:
        if result.name in given:
            result, number = given[result.name]
            clip = replace(study.clips[number], name=result.name)
            result = replace(result, moving_view=ViewIdentity.of(clip))
            clips.append(clip)
            masks.append(study.masks[number])
        else:
            result = result.moved(fixed_view.motion_since(fixed), np.eye(4))
            clips.append(None)
            masks.append(None)
        results.append(replace(result, fixed_view=ViewIdentity.of(fixed)))
    return clips, masks, results
