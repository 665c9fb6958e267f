"""Views that share only a slab: alone, in a study, and with landmarks."""

import numpy as np
import pytest

import hard_cases
from echo_multiview import register, register_views
from echo_multiview.registration import placement
from shared_data import error

X, Y, LONG_AXIS = np.eye(3)
MID_VENTRICLE = 46.6  # mm along the long axis of the study's heart


@pytest.fixture(scope="module")
def slab(study):
    return hard_cases.with_slab(study[0], study[2], 18, np.random.default_rng(0))


def test_views_that_can_slide_along_the_ventricle_are_doubtful(study):
    near_the_apex = hard_cases.cut_in_heart(study[0], LONG_AXIS, MID_VENTRICLE + 5)
    near_the_base = hard_cases.cut_in_heart(study[2], -LONG_AXIS, 5 - MID_VENTRICLE)
    result = register(near_the_apex.clip, near_the_base.clip)
    assert not result.reliable
    assert result.evidence.standard_error_mm > 4


def test_a_view_that_meets_each_placed_one_too_little_is_found_in_their_union(study, monkeypatch):
    first = hard_cases.cut_in_heart(hard_cases.cut_in_heart(study[0], LONG_AXIS, MID_VENTRICLE + 16), Y, 8.5)
    second = hard_cases.cut_in_heart(hard_cases.cut_in_heart(study[1], -LONG_AXIS, 16 - MID_VENTRICLE), Y, 8.5)
    across = hard_cases.cut_in_heart(study[2], -Y, 8.5)
    matches, match = [], placement.match
    monkeypatch.setattr(placement, "match", lambda *given: matches.append(match(*given)) or matches[-1])
    _, result = register_views([first.clip, second.clip, across.clip])
    assert [each.is_reliable for each in matches] == [True, False, False, True]
    assert result.reliable
    assert error(study[0], study[2], result.moving_to_fixed).tre < min(3, result.uncertainty_mm)


def test_landmarks_and_a_slab_do_better_together(slab):
    result = register(*(view.clip for view in slab), **hard_cases.clicks(*slab, np.random.default_rng(1), error=5))
    assert result.reliable
    found, clicked = (error(*slab, pose).tre for pose in (result.moving_to_fixed, result.before))
    assert found < min(2, clicked)
    assert result.landmarks.residual_mm < result.landmarks.final_residual_mm < 6


def test_landmarks_that_the_images_contradict_are_named(study):
    clicks = hard_cases.clicks(*study[:2], np.random.default_rng(0))
    clicks["moving_landmarks"] += 25 * X
    result = register(study[0].clip, study[1].clip, **clicks)
    assert not result.reliable
    assert "check the landmarks" in result.reason


def test_landmarks_do_not_vouch_for_another_heart(study, stranger):
    clicks = hard_cases.clicks(study[0], stranger, np.random.default_rng(0))
    assert not register(study[0].clip, stranger.clip, **clicks).reliable
