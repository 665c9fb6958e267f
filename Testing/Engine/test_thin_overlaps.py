"""Views that share only a slab: alone, in a study, and with landmarks."""

from dataclasses import replace

import numpy as np
import pytest

import hard_cases
from echo_multiview import register, register_views
from echo_multiview.registration import placement
from shared_data import FAR, NEAR, error, pairs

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


def test_the_union_of_placed_views_holds_a_view_better_than_any_one(study, monkeypatch):
    first = hard_cases.cut_in_heart(hard_cases.cut_in_heart(study[0], LONG_AXIS, MID_VENTRICLE + 25), Y, 18)
    second = hard_cases.cut_in_heart(hard_cases.cut_in_heart(study[1], -LONG_AXIS, 10 - MID_VENTRICLE), Y, 18)
    across = hard_cases.cut_in_heart(study[2], -Y, 18)
    in_single_views, match = [], placement.match

    def doubting_single_views(pair, *rest):
        found = match(pair, *rest)
        if pair.moving.name != across.clip.name or len(in_single_views) == 2:
            return found
        in_single_views.append(found.evidence)
        return replace(found, evidence=replace(found.evidence, rival=1.0))

    monkeypatch.setattr(placement, "match", doubting_single_views)
    _, result = register_views([first.clip, second.clip, across.clip])
    assert result.reliable
    assert result.evidence.patches > max(each.patches for each in in_single_views)
    assert result.evidence.standard_error_mm < min(each.standard_error_mm for each in in_single_views)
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


@pytest.mark.shared
def test_a_sliver_that_correlates_by_chance_does_not_displace_the_right_pose():
    fixed, moving = hard_cases.with_overlap(
        *pairs(NEAR + FAR)[13], 0.4, None, np.array([-0.237277, -0.248843, 0.93903])
    )
    assert error(fixed, moving, register(fixed.clip, moving.clip).moving_to_fixed).tre < 3
