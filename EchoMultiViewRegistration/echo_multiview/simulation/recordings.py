"""Recordings as clinics make them, each with one kind of trouble."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..core.errors import InputError
from ..core.grid import transform_points
from . import beats
from .beats import RESTING_INTERVAL, HeartStates
from .cine_mr import plan_stack, record_cine
from .heart import Heart
from .misplacement import bending_offsets, breathing_poses, stitching_offsets
from .reposing import random_pose
from .study import WINDOWS, SimulatedView, check_window, echo_view, set_up_scanner, view_with_truth

RECORDINGS = {
    "fast": "One beat at 125 to 145 a minute, about half of which is systole",
    "fibrillation": "Four beats of 0.45 to 1.15 s and of unequal strength, with no atrial kick, starting anywhere",
    "ectopic": "Three beats' time, with an early weak beat and its long pause",
    "part-beat": "55 to 70% of one beat, starting anywhere",
    "slow": "Four to six frames a beat, for 1.2 to 1.7 beats",
    "breathing": "About three beats, while the heart drifts by up to 6 mm from its mean position",
    "dropped": "One beat with three frames missing, as its frame times show",
    "doubled": "One beat with three frames stored twice, which its frame times do not show",
    "bent": "The heart is deformed by 3 mm RMS, with no affine part",
    "stitched": "Four sub-volumes, each shifted by 2 mm (SD on each axis)",
    "zoomed": "A sector of about 34 by 38 degrees",
    "contrast": "A contrast agent makes the blood bright, and shadows what lies behind it",
    "mr": "A short-axis cine MR: bright blood, and 8 mm slices, each from its own breath-hold",
}

_ZOOMED_HALF_ANGLES = (17, 19)
_FRAMES_TO_A_RACING_BEAT = (8, 13)
_FRAME_RATES_OF_LONG_CLIPS = (12, 17)  # a second
_FAULTY_FRAMES = 3
_FRAMES_OF_A_CINE = (20, 25)


def simulate_recording(
    kind: str,
    window: str = "offaxis1",
    *,
    seed: int = 0,
    spacing: float = 2.0,
    size: tuple[int, int, int] | None = None,
    haze: float = 0.2,
) -> SimulatedView:
    """One of the ``RECORDINGS``, of the heart that ``simulate_study`` scans for the same ``seed``.

    The other arguments are as there. The probe is placed anew for each kind. An MR has no window, and
    ``spacing`` or ``size`` sets only its pixels; its header is oblique, and says nothing of the heart's pose.
    """
    if kind not in RECORDINGS:
        raise InputError(f"There is no recording '{kind}'; choose from {', '.join(RECORDINGS)}.")
    check_window(window)
    heart = Heart(np.random.default_rng(seed))
    random = np.random.default_rng([seed, [*WINDOWS].index(window), [*RECORDINGS].index(kind), 2])
    if kind == "mr":
        return _cine_mr(heart, spacing, size, haze, random)

    hold = replace(WINDOWS[window], half_angles=_ZOOMED_HALF_ANGLES) if kind == "zoomed" else WINDOWS[window]
    scanner, frames_to_a_beat = set_up_scanner(heart, hold, spacing, size, haze, random)
    states = _draw_states(kind, frames_to_a_beat, random)

    if kind == "bent":
        scanner.points += bending_offsets(scanner, random)
    if kind == "stitched":
        scanner.points += stitching_offsets(scanner, random)
    if kind == "breathing":
        poses = breathing_poses(heart, states.times, random)
        shifts = np.array([transform_points(pose, heart.centre) - heart.centre for pose in poses])
        view = echo_view(kind, scanner, states, *scanner.record(states, poses))
        return replace(view, drift=shifts @ view.to_heart[:3, :3])

    frames, masks = scanner.record(states, contrast=kind == "contrast")
    if kind in ("dropped", "doubled"):
        stored, states = _with_faulty_frames(kind, states, random)
        frames, masks = frames[stored], masks[stored]
    return echo_view(kind, scanner, states, frames, masks)


def _cine_mr(
    heart: Heart, spacing: float, size: tuple[int, int, int] | None, haze: float, random: np.random.Generator
) -> SimulatedView:
    frame_count = random.choice(_FRAMES_OF_A_CINE)
    states = beats.steady_states(np.arange(frame_count) / frame_count, beats.draw_systole(random))
    to_heart = random_pose(random, heart.centre)
    stack = plan_stack(heart, spacing, size, random)
    header = stack.moved(np.linalg.inv(to_heart))
    return view_with_truth("mr", header, to_heart, states, *record_cine(heart, stack, states, haze, random))


def _draw_states(kind: str, frames_to_a_beat: int, random: np.random.Generator) -> HeartStates:
    systole = beats.draw_systole(random)
    long_clip_frame_time = 1 / random.uniform(*_FRAME_RATES_OF_LONG_CLIPS)
    anywhere = random.uniform()
    match kind:
        case "fast":
            beat = beats.racing_beat(systole, random)
            times = np.linspace(0, beat.interval, random.integers(*_FRAMES_TO_A_RACING_BEAT), endpoint=False)
            return beats.beat_by_beat_states([beat], times)
        case "fibrillation":
            run = beats.fibrillating_beats(systole, random)
            times = np.arange(0, sum(beat.interval for beat in run), long_clip_frame_time)
            return beats.beat_by_beat_states(run, times + anywhere * run[0].interval)
        case "ectopic":
            run = beats.ectopic_beats(systole, random)
            times = np.arange(0, 3 * RESTING_INTERVAL, long_clip_frame_time)
            return beats.beat_by_beat_states(run, times + anywhere * run[0].interval)
        case "part-beat":
            elapsed = np.arange(round(frames_to_a_beat * random.uniform(0.55, 0.7))) / frames_to_a_beat
            return beats.steady_states(elapsed, systole, anywhere)
        case "slow":
            elapsed = np.arange(0, random.uniform(1.2, 1.7), 1 / random.uniform(4, 6))
            return beats.steady_states(elapsed, systole, anywhere)
        case "breathing":
            elapsed = np.arange(0, random.uniform(2.8, 3.2), long_clip_frame_time / RESTING_INTERVAL)
            return beats.steady_states(elapsed, systole, anywhere)
        case _:
            return beats.steady_states(np.arange(frames_to_a_beat) / frames_to_a_beat, systole)


def _with_faulty_frames(
    kind: str, states: HeartStates, random: np.random.Generator
) -> tuple[NDArray[np.int64], HeartStates]:
    """The frames that get stored, and their states. The first and last are spared, so the clip still spans its beat."""
    frames = np.arange(len(states.times))
    faulty = random.choice(frames[1:-1], _FAULTY_FRAMES, replace=False)
    if kind == "dropped":
        stored = np.delete(frames, faulty)
        times = states.times[stored]
    else:
        stored = np.sort(np.concatenate([frames, faulty]))
        times = states.times[1] * np.arange(len(stored))
    return stored, HeartStates(times, states.modes[stored], states.valves[stored], states.emptying[stored])
