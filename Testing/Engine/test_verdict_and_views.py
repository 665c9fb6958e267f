import numpy as np
import pytest

import hard_cases
from echo_multiview import register, register_views
from echo_multiview.core.grid import affine
from echo_multiview.core.poses import from_euler
from echo_multiview.preparation import view as preparation
from shared_data import error


@pytest.mark.parametrize("kind", ["another heart", "mirrored", "clutter", "no overlap", "too large", "too small"])
def test_impossible_pairs_are_doubtful_and_say_what_to_try(study, stranger, kind):
    random, (fixed, moving) = np.random.default_rng(0), study[:2]
    fixed, moving = {
        "another heart": lambda: (fixed, stranger),
        "mirrored": lambda: (fixed, hard_cases.mirrored(moving, random)),
        "clutter": lambda: (fixed, hard_cases.clutter_only(moving, random)),
        "no overlap": lambda: hard_cases.with_overlap(fixed, moving, 0, random),
        "too large": lambda: (fixed, hard_cases.with_wrong_spacing(moving, 1.2)),
        "too small": lambda: (fixed, hard_cases.with_wrong_spacing(moving, 0.83)),
    }[kind]()
    result = register(fixed.clip, moving.clip)
    assert not result.reliable
    assert any(advice in result.reason for advice in ("; check", "; add", "; record"))
    assert "spacing" in result.reason or not kind.startswith("too")


def test_a_method_stuck_far_from_the_answer_is_doubtful(study):
    centre = study[0].clip.grid.centre
    upside_down = affine(shift=centre) @ from_euler(np.array([180.0, 0, 0, 0, 0, 0])) @ affine(shift=-centre)
    result = register(study[0].clip, study[1].clip, method="ssd", start=upside_down)
    assert error(*study[:2], result.moving_to_fixed).failed
    assert not result.reliable
    assert "try method auto" in result.reason


def test_one_bad_view_is_named_and_drags_no_other(study, stranger):
    clips = [view.clip for view in study]
    clean, mixed = register_views(clips), register_views([clips[0], stranger.clip, *clips[1:]])
    assert [each.reliable for each in mixed] == [False, True, True]
    for expected, found in zip(clean, mixed[1:], strict=True):
        np.testing.assert_allclose(found.moving_to_fixed, expected.moving_to_fixed, atol=1e-3)


def test_a_bad_fixed_view_is_named(study, stranger):
    results = register_views([stranger.clip, study[0].clip, study[2].clip])
    assert not any(each.reliable for each in results)
    assert all("but not with the fixed view 'offaxis1'" in each.reason for each in results)


@pytest.mark.parametrize("method", ["auto", "pca"])
def test_a_view_that_misses_the_fixed_one_is_placed_through_its_neighbour(study, method):
    fixed, moving = hard_cases.with_overlap(study[0], study[2], 0, np.random.default_rng(5))
    far, near = register_views([fixed.clip, moving.clip, study[1].clip], method=method)
    assert (far.placed_through, near.placed_through) == ("offaxis1", None)
    assert far.reliable
    assert error(study[0], study[2], far.moving_to_fixed).tre < 4


@pytest.mark.parametrize("method", ["auto", "pca"])
def test_a_right_start_holds_for_a_view_that_meets_only_its_neighbour(study, method):
    fixed, moving = hard_cases.with_overlap(study[0], study[2], 0, np.random.default_rng(5))
    starts = [view.true_pose(study[0]) for view in (study[2], study[1])]
    far, _ = register_views([fixed.clip, moving.clip, study[1].clip], method=method, start=starts)
    assert (far.placed_through, far.reliable) == ("offaxis1", True)
    assert error(study[0], study[2], far.moving_to_fixed).tre < 4
    np.testing.assert_allclose(far.before, starts[0], atol=1e-6)


def test_each_view_is_prepared_once(study, monkeypatch):
    prepared, real = [], preparation.reduce_clip
    monkeypatch.setattr(
        preparation, "reduce_clip", lambda first, *rest: prepared.append(first.clip.name) or real(first, *rest)
    )
    register_views([view.clip for view in study])
    assert sorted(prepared) == ["apical", "offaxis1", "parasternal"]
