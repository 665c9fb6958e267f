"""Carrying a view's images through a mapping, each kind in its own way: masks, label maps, and measured values."""

from __future__ import annotations

import numbers
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.clip import Clip, Mask
from ..core.errors import InputError
from ..core.labels import is_label_map
from ..core.limits import check_size
from ..core.mapping import ViewMapping, normalise_rows
from ..core.mask_times import MaskTimes
from ..numerics.tensors import CPU
from ..preparation.carrying import carry_frames, carry_mask
from ..preparation.scanned import channel_without_writing, writing_note
from ..preparation.sector import enclosed
from ..preparation.source import Source
from ..preparation.statistics import inspect_clip
from .drawn_frames import for_drawings, homeless_note

_MOST_EDGES_WITHIN_LABELS = 0.25  # the share of neighbouring labelled voxels that differ


def check_frame(frame: int | None, count: int, owner: str) -> None:
    if frame is not None and not (isinstance(frame, numbers.Integral) and 0 <= frame < count):
        raise InputError(f"{owner} has frames 0 to {count - 1}, and no frame {frame!r}.")


def carried_mask(mask: Mask, mapping: ViewMapping, onto: Clip) -> Mask:
    count = len(mapping.moving_drift)
    if mask.times is not None:
        mask = replace(mask, frame_numbers=_frames_at(mask.times, mask.name, count), times=None)
    mask = mask.drawings()
    for frame in mask.frame_numbers:
        check_frame(frame, count, f"The view of '{mask.name}'")
    return carry_mask(mask, for_drawings(mapping, mask.frame_numbers), onto.grid)


def carried_clip(
    clip: Clip, mapping: ViewMapping, onto: Clip, frame: int | None, interpolation: str | None, is_the_view: bool
) -> Clip:
    """``is_the_view`` if it is the recording that was registered, and not a channel that lies on that."""
    check_size(clip.name, onto.grid.shape, len(onto.frames))
    count = len(mapping.moving_drift)
    notes = []
    is_labels = interpolation in (None, "nearest") and has_labels(clip.frames)
    if is_labels and interpolation is None:
        notes.append(f"'{clip.name}' was taken for a label map, so its values were not blended.")
    if not is_labels and (plain := _without_writing(clip, is_the_view)) is not None:
        clip = replace(clip, frames=plain)
        notes.append(writing_note(clip.name))
    if len(clip.frames) == 1 and frame is None and count > 1:
        notes.append(f"'{clip.name}' is a single volume, and was taken to belong to frame 0.")
    numbers = _frame_numbers(clip, frame, count, is_labels)
    held = {number: each for number, each in zip(numbers, clip.frames, strict=True) if not is_labels or each.any()}
    if is_labels or len(held) < count:
        notes += homeless_note(clip.name, mapping, [*held])
        mapping = for_drawings(mapping, [*held])
    if not mapping.frame_pairing.any():
        raise InputError(f"No frame of '{onto.name}' shows the state of the heart that '{clip.name}' does.")

    frames = np.zeros((len(onto.frames), *onto.grid.shape), clip.frames.dtype)
    label = _only_label(clip.frames) if is_labels else None
    if label is not None:
        mask = carry_mask(Mask(np.stack([*held.values()]) != 0, clip.grid, clip.name, tuple(held)), mapping, onto.grid)
        for number, voxels in zip(mask.frame_numbers, mask.voxels, strict=True):
            frames[number][voxels] = label
    else:
        chosen = "nearest" if is_labels else interpolation or "linear"
        for number, carried in enumerate(_carried_frames(clip, held, mapping, onto, chosen)):
            frames[number] = carried
    if empty := np.count_nonzero(~mapping.frame_pairing.any(1)):
        notes.append(f"{empty} of the {len(frames)} frames are empty: '{clip.name}' has nothing for their state.")
    return Clip(frames, onto.grid, clip.name, onto.frame_times, onto.time_unit, tuple(notes))


def has_labels(frames: NDArray[Any]) -> bool:
    """Whole numbers in flat regions: a few labels, however thin, or any number of thicker ones on a ground of 0."""
    frame = next((frame for frame in frames if frame.any()), None)
    if frame is None or frame.dtype.kind == "b":
        return frame is not None
    if not np.array_equal(frame, np.round(frame)):
        return False
    if is_label_map(frames):
        return True
    labelled = frame != 0
    others = labelled & (frame != np.median(frame[labelled]))  # a channel's "no flow" may fill most of its sector
    both_labelled = others[..., 1:] & others[..., :-1]
    edges = (frame[..., 1:] != frame[..., :-1]) & both_labelled
    return bool(edges.sum() < _MOST_EDGES_WITHIN_LABELS * both_labelled.sum()) and not labelled.all()


def _without_writing(clip: Clip, is_the_view: bool) -> NDArray[Any] | None:
    """None if it has none."""
    if not is_the_view:
        return channel_without_writing(clip.frames, _padding(clip.frames) or 0.0)
    statistics = inspect_clip(clip).without_writing()
    return statistics.clip.frames if statistics.had_writing else None


def _only_label(frames: NDArray[Any]) -> Any:
    """``None`` if there are several. With one it is a mask, whose shape can be found between drawings."""
    label = frames.max() or frames.min()
    return label if all(((frame == 0) | (frame == label)).all() for frame in frames) else None


def _frame_numbers(clip: Clip, frame: int | None, count: int, is_labels: bool) -> Sequence[int]:
    """Of its view's ``count`` frames, the one that each of its own belongs to. A label map follows a mask's rules."""
    own = len(clip.frames)
    if own == 1:
        check_frame(frame, count, f"The view of '{clip.name}'")
        return [frame or 0]
    if frame is not None:
        raise InputError(f"'{clip.name}' has {own} frames; a frame can be named only for a single volume.")
    if own > count or (own < count and not is_labels):
        raise InputError(f"'{clip.name}' has {own} frames, but its view has {count}; save it with the view's frames.")
    if clip.frame_times is None:
        return range(own)
    return _frames_at(MaskTimes(clip.frame_times, clip.time_unit, tuple(range(own))), clip.name, count)


def _frames_at(times: MaskTimes, name: str, count: int) -> tuple[int, ...]:
    """A result does not hold its view's frame times, so an item for every frame, or frame numbers, are needed."""
    frames = times.frames_in(count, None, "")
    if frames is None:
        raise InputError(
            f"'{name}' has {len(times.values)} frames where its view has {count}, and only the view's frame times can "
            "say which they are; give its clip, as --view or in read_mask(..., clip=)."
        )
    return frames


def _carried_frames(
    clip: Clip, held: dict[int, NDArray[Any]], mapping: ViewMapping, onto: Clip, interpolation: str
) -> Iterator[NDArray[Any]]:
    """From the frames that are ``held``, by their numbers in the view."""
    count = len(mapping.moving_drift)
    source = _as_source(clip)
    if len(held) < count:
        mapping = replace(mapping, frame_pairing=normalise_rows(mapping.frame_pairing * np.isin(range(count), [*held])))
    if len(clip.frames) < count:
        frames = np.zeros((count, *clip.grid.shape), clip.frames.dtype)
        frames[[*held]] = [*held.values()]
        source = replace(source, frames=frames)
    return carry_frames(source, mapping, onto.grid, interpolation)


def _as_source(clip: Clip) -> Source:
    """With its values untouched. Its padding is never blended in."""
    padding = _padding(clip.frames)
    has_value = np.zeros(clip.grid.shape, bool)
    for frame in clip.frames:
        has_value |= np.isfinite(frame) & (True if padding is None else frame != padding)
    if not has_value.any():
        has_value[:] = True
    statistics = replace(inspect_clip(clip), clip=clip, padding=padding or 0.0)
    return Source(clip.frames, clip.grid, enclosed(has_value), statistics, CPU)


def _padding(frames: NDArray[Any]) -> float | None:
    """The finite value that fills most of the corners, if one does."""
    ends = [0, -1]
    values, counts = np.unique(frames[np.ix_(range(len(frames)), ends, ends, ends)], return_counts=True)
    commonest = float(values[counts.argmax()])
    return commonest if counts.max() > counts.sum() / 2 and np.isfinite(commonest) else None
