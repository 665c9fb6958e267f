"""A study as files and choices: what ``register`` is given once, and ``batch`` and ``evaluate`` for each row."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from ..core.settings import Settings

CLIP_FORMATS = ("seq.nrrd", "nrrd", "nii.gz", "nii", "mha")
TIMING_FORM = "BEAT[,ED[,ES]]"


@dataclass(frozen=True)
class ViewFiles:
    clip: Path
    mask: Path | None = None
    mask_label: str | None = None
    mask_frame: int = 0
    spacing: tuple[float, ...] | None = None
    timing: tuple[float, ...] | None = None  # frames to a beat, then the frames of end-diastole and end-systole
    start: Path | str = "search"
    kind: str | None = None
    landmarks: tuple[Path, ...] = ()  # for a moving view: the fixed view's markups, and its own


@dataclass(frozen=True)
class FusionOptions:
    """As ``fuse`` takes them."""

    bend: bool = True
    beat_frames: int | None = None
    voxel_size: float | None = None


@dataclass(frozen=True)
class StudyRequest:
    views: tuple[ViewFiles, ...]  # the fixed one first
    settings: Settings = field(default_factory=Settings)
    planar: bool = False
    fuse: str | None = None  # the mode
    fusion_options: FusionOptions = field(default_factory=FusionOptions)
    resample: bool = False
    include_doubtful: bool = False
    format: str = CLIP_FORMATS[0]
    accept: tuple[str, ...] = ()  # views to use although they are doubtful, by name
    reject: tuple[str, ...] = ()  # and to leave out
    name: str = ""  # from a table

    @property
    def inputs(self) -> list[Path]:
        named = [each for view in self.views for each in (view.clip, view.mask, view.start, *view.landmarks)]
        return [each for each in named if isinstance(each, Path)]


@dataclass(frozen=True)
class ApplyRequest:
    result: Path
    data: tuple[Path, ...]
    view: str | None = None  # its name, or its clip's path
    onto: Path | None = None
    frame: int | None = None
    interpolation: str | None = None
    spacing: tuple[float, ...] | None = None
    planar: bool = False
    format: str = CLIP_FORMATS[0]


def start_choice(text: str, path: Path | None = None) -> Path | str:
    """One of the two words, or else a transform file; ``path`` if ``text`` has been located already."""
    if text.lower() in ("search", "current"):
        return text.lower()
    return path or Path(text).expanduser()
