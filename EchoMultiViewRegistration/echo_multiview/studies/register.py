"""``echo-multiview register``: from a study's files to a folder of results."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path

from ..core.progress import Progress
from ..files.record import Fingerprints, study_folder
from ..registration.register import register_views
from .decisions import decide
from .reading import Study
from .request import StudyRequest
from .writing import Finished, StudyWriter


def run(
    request: StudyRequest, study: Study, path: Path, progress: Progress, fingerprints: Fingerprints | None = None
) -> Finished:
    decisions = decide(request, [clip.name for clip in study.clips])
    registered = 0.3 if request.fuse else 0.8  # of the time
    results = register_views(
        study.clips,
        start=study.starts,
        masks=study.masks,
        timings=study.timings,
        kinds=[view.kind for view in request.views],
        landmarks=study.landmarks,
        progress=progress.part(0, registered).as_callback,
        **asdict(request.settings),
    )
    writer = StudyWriter(request, study.clips, study.masks, results, decisions, fingerprints or Fingerprints())
    return writer.write(study_folder(path, request.inputs), progress.part(registered, 1))
