"""A job's files, read. It needs no torch, so a bad file is refused without waiting for that."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from ..clip import Clip, Mask
from ..files.clips import read_sequence
from ..files.masks import read_mask
from ..files.names import distinct, existing
from ..files.transforms import read_transform
from ..grid import Matrix
from ..limits import check_view_count
from ..timing import Timing
from .job import Job, ViewFiles

_OUR_NAMES = ["field-of-view"]


@dataclass(frozen=True)
class Study:
    """A job's files, read."""

    clips: list[Clip]
    masks: list[Mask | None]
    timings: list[Timing | None]
    starts: list[str | Matrix]

    @classmethod
    def read(cls, job: Job) -> Study:
        check_view_count(len(job.views))
        for path in job.inputs:
            existing(path)
        starts = [read_transform(view.start) if isinstance(view.start, Path) else view.start for view in job.views[1:]]
        # Decompression takes most of the time, and releases the GIL.
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            clips = [
                *pool.map(lambda view: read_sequence(view.clip, spacing=view.spacing, planar=job.planar), job.views)
            ]
            masks = [*pool.map(_read_mask, job.views)]
        names = distinct([clip.name for clip in clips[1:]], _OUR_NAMES)
        clips[1:] = [replace(clip, name=name) for clip, name in zip(clips[1:], names, strict=True)]
        return cls(clips, masks, [Timing(*view.timing) if view.timing else None for view in job.views], starts)


def _read_mask(view: ViewFiles) -> Mask | None:
    if view.mask is None:
        return None
    return read_mask(view.mask, label=view.mask_label, frame=view.mask_frame, spacing=view.spacing)
