"""Cine MR and contrast echo, against plain echo and against each other."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import clinic_cases
from clinic_cases import echo_like_copy, pairing_error
from echo_multiview import Clip, InputError, fuse, register, register_views
from echo_multiview.preparation.statistics import inspect_clip
from echo_multiview.simulation import simulate_recording, simulate_study
from echo_multiview.simulation.reposing import reposed_pair
from shared_data import REAL_CLIPS, error, real_clip

SUBJECT = {"seed": 40, "spacing": 2.5}
CINE = "sunnybrook-cine-mr/SCD0000{}01_cine.mha"


@cache
def recording(kind, window="offaxis1"):
    return simulate_study([window], **SUBJECT)[0] if kind == "echo" else simulate_recording(kind, window, **SUBJECT)


@pytest.mark.parametrize("kinds", [("echo", "mr"), ("mr", "echo"), ("echo", "contrast"), ("contrast", "mr")])
def test_kinds_are_found_and_aligned(kinds):
    fixed, moving = recording(kinds[0], "apical"), recording(kinds[1])
    result = register(fixed.clip, moving.clip, fixed_mask=fixed.mask, moving_mask=moving.mask)
    assert (result.fixed_kind, result.moving_kind) == kinds
    assert error(fixed, moving, result.moving_to_fixed).tre < 4
    assert pairing_error(result.frame_pairing, fixed, moving) < 0.1
    assert fixed.contraction[result.fixed_rhythm.beats[0].end_systole] > 0.85
    assert result.dice.after > 0.85


@pytest.mark.parametrize("pixel", [3, 4.5])
def test_cine_mr_with_coarse_pixels_is_still_mr_and_coarse_echo_still_echo(pixel):
    clip = simulate_recording("mr", seed=2, spacing=pixel).clip
    assert inspect_clip(clip).with_kind(None).kind == "mr"
    assert inspect_clip(clip).clip is clip  # its air is not padding
    echo = recording("echo").clip
    frames = echo.frames[:, ::2, ::2, ::2]
    assert inspect_clip(Clip(frames, echo.grid.part(0, 2, frames.shape[1:]))).with_kind(None).kind == "echo"


def test_two_contrast_clips_align_and_fuse():
    fixed, moving = recording("contrast", "apical"), recording("contrast")
    result = register(fixed.clip, moving.clip)
    assert error(fixed, moving, result.moving_to_fixed).tre < 4
    assert fuse([fixed.clip, moving.clip], result, include_doubtful=True, bend=False).left_out == ()


@pytest.mark.parametrize("method", ["pca", "particle-filter"])
def test_the_papers_methods_see_dark_blood_too(method):
    fixed, moving = recording("echo", "apical"), recording("mr")
    assert error(fixed, moving, register(fixed.clip, moving.clip, method=method).moving_to_fixed).tre < 5


def test_fusion_leaves_another_kind_out_and_says_so():
    clips = [recording("echo", "apical").clip, recording("echo").clip, recording("mr").clip]
    fused = fuse(clips, register_views(clips), include_doubtful=True, bend=False)
    assert (fused.view_names, fused.left_out) == (("apical", "offaxis1"), (clips[2].name,))
    assert f"'{clips[2].name}' is left out: it is cine MR, and 'apical' is plain echo." in fused.notes


def test_a_kind_given_by_hand_wins():
    fixed, moving = recording("echo", "apical"), recording("mr")
    single = [replace(view.clip, frames=view.clip.frames[:1], frame_times=None) for view in (fixed, moving)]
    result = register(*single, fixed_kind="echo", moving_kind="contrast")
    assert (result.fixed_kind, result.moving_kind) == ("echo", "contrast")
    with pytest.raises(InputError, match="one of echo, contrast, mr, not 'ct'"):
        register(*single, moving_kind="ct")


@pytest.mark.shared
def test_no_plain_echo_is_taken_for_another_kind():
    recordings = [(name, kind) for name in clinic_cases.SUBJECTS for kind in clinic_cases.kinds(name)]
    for name, kind in recordings:
        found = inspect_clip(clinic_cases.recording(name, kind).clip).with_kind(None).kind
        assert found == (kind if kind in ("contrast", "mr") else "echo"), (name, kind)
    assert {inspect_clip(real_clip(name)).with_kind(None).kind for name in REAL_CLIPS} == {"echo"}


@pytest.mark.shared
def test_the_outside_cines_align_to_echo():
    for fixed, moving in clinic_cases.pairs("mr"):
        result = register(fixed.clip, moving.clip)
        assert result.reliable
        assert error(fixed, moving, result.moving_to_fixed).tre < 2


@pytest.mark.shared
def test_a_real_cine_finds_its_echo_like_copy_and_not_another_patients():
    cine, copy = echo_like_copy(real_clip(CINE.format(3)), seed=50)
    result = register(copy.clip, cine.clip)
    assert (result.fixed_kind, result.moving_kind) == ("echo", "mr")
    assert error(copy, cine, result.moving_to_fixed).tre < 2
    assert not register(copy.clip, real_clip(CINE.format(4)), fixed_kind="echo").reliable


@pytest.mark.shared
def test_a_cine_that_looks_like_a_sector_is_tried_as_mr_too():
    fixed, moving = reposed_pair(real_clip(CINE.format(3)), seed=0)
    assert inspect_clip(moving.clip).with_kind(None).kind == "echo"
    result = register(fixed.clip, moving.clip)
    assert (result.fixed_kind, result.moving_kind, result.reliable) == ("mr", "mr", True)
    assert np.argmax(result.fixed_rhythm.contraction) in (5, 6, 7, 8)  # its readers traced end-systole on frame 6
