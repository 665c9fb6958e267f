"""A request's files, read. It needs no torch, so a bad file is refused without waiting for that."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ..core.clip import Clip, Mask
from ..core.errors import InputError
from ..core.grid import Matrix
from ..core.labels import is_label_map
from ..core.limits import check_view_count
from ..core.timing import Timing
from ..files.clips import read_sequence
from ..files.landmarks import Points, read_landmark_pairs
from ..files.masks import read_mask
from ..files.names import distinct, existing
from ..files.transforms import read_transform
from .request import StudyRequest, ViewFiles

_OUR_NAMES = ["field-of-view"]


@dataclass(frozen=True)
class Study:
    """A request's files, read."""

    clips: list[Clip]
    masks: list[Mask | None]
    timings: list[Timing | None]
    starts: list[str | Matrix]
    landmarks: list[tuple[Points, Points] | None]  # as the starts, for each moving view

    @classmethod
    def read(cls, request: StudyRequest) -> Study:
        check_view_count(len(request.views))
        for path in request.inputs:
            existing(path)
        starts = [
            read_transform(view.start) if isinstance(view.start, Path) else view.start for view in request.views[1:]
        ]
        landmarks = [read_landmark_pairs(*view.landmarks) if view.landmarks else None for view in request.views[1:]]
        # Decompression takes most of the time, and releases the GIL.
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            clips = [*pool.map(partial(_read_clip, planar=request.planar), request.views)]
            masks = [*pool.map(_read_mask, request.views, clips)]
        names = distinct([clip.name for clip in clips[1:]], _OUR_NAMES)
        clips[1:] = [replace(clip, name=name) for clip, name in zip(clips[1:], names, strict=True)]
        timings = [Timing(*view.timing) if view.timing else None for view in request.views]
        return cls(clips, masks, timings, starts, landmarks)


def _read_clip(view: ViewFiles, planar: bool) -> Clip:
    clip = read_sequence(view.clip, spacing=view.spacing, planar=planar)
    if is_label_map(clip.frames):
        raise InputError(f"'{view.clip}' is a segmentation (a label map), not a clip; give it as a mask.")
    return clip


def _read_mask(view: ViewFiles, clip: Clip) -> Mask | None:
    if view.mask is None:
        return None
    return read_mask(view.mask, label=view.mask_label, frame=view.mask_frame, spacing=view.spacing, clip=clip)
