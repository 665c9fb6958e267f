"""Results that are stored and read again, that find their views, and that released versions wrote."""

import json
import re
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from echo_multiview import (
    Clip,
    Grid,
    InputError,
    Timing,
    fuse,
    read_results,
    read_sequence,
    read_transform,
    register,
    register_views,
    write_transform,
)
from echo_multiview.core.assignment import assign_results
from echo_multiview.core.grid import affine, transform_points
from echo_multiview.files.results import encode_results
from echo_multiview.simulation.reposing import random_pose
from echo_multiview.studies.sample import write_sample

RELEASED = Path(__file__).parents[1] / "Released/0.1.0"


@pytest.fixture(scope="module")
def clips(study):
    return [view.clip for view in study]


@pytest.fixture(scope="module")
def results(study, clips):
    return register_views(clips, masks=[view.mask for view in study])


def assert_same(first, second):
    if hasattr(first, "__dataclass_fields__"):
        for field in fields(first):
            assert_same(getattr(first, field.name), getattr(second, field.name))
    else:
        assert type(first) is type(second)
        np.testing.assert_equal(first, second)


def test_every_field_of_a_result_is_read_back(results, tmp_path):
    (tmp_path / "result.json").write_text(json.dumps(encode_results(results), allow_nan=False))
    for written, read in zip(results, read_results(tmp_path), strict=True):
        assert_same(written, read)


def test_results_find_their_views_by_content(clips, results):
    renamed = [replace(clip, name="view", frames=clip.frames.astype(np.float32)) for clip in clips]
    for views, given in (
        (clips, results[::-1]),
        (renamed, results[::-1]),
        (clips[::2], results),
        (clips[:2], results[0]),
    ):
        for clip, found in zip(views[1:], assign_results(views, given), strict=True):
            (own,) = (each for each, view in zip(results, clips[1:], strict=True) if view.grid is clip.grid)
            assert np.array_equal(found.moving_to_fixed, own.moving_to_fixed)
    assert np.array_equal(fuse(clips, results[::-1], mode="mean").frames, fuse(clips, results, mode="mean").frames)


def test_results_of_other_views_are_refused(clips, results, stranger):
    with pytest.raises(InputError, match="No result is for 'offaxis1', to judge by its voxels"):
        fuse([clips[0], stranger.clip], results[:1])
    with pytest.raises(InputError, match="aligned to 'apical', and the first view, 'parasternal', is not"):
        fuse([clips[2], clips[1]], results[:1])
    with pytest.raises(InputError, match="'offaxis1' had another spacing"):
        fuse([clips[0], clips[1].moved(affine(1.1 * np.eye(3)))], results[:1])
    with pytest.raises(InputError, match="must be a list of clips"):
        fuse(clips[0], results)


def test_a_result_follows_headers_that_have_moved(clips, results):
    motions = [random_pose(np.random.default_rng(seed), shift=300) for seed in range(2)]
    (found,) = assign_results([clip.moved(motion) for clip, motion in zip(clips, motions, strict=False)], results)
    point = clips[1].grid.centre
    np.testing.assert_allclose(
        transform_points(found.moving_to_fixed @ motions[1], point),
        transform_points(motions[0] @ results[0].moving_to_fixed, point),
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is damaged"),
        ("[1]", "is damaged"),
        ('{"format_version": 2}', "is damaged"),
        ('{"format_version": 9}', "later"),
    ],
)
def test_what_is_no_result_is_named(tmp_path, text, cause):
    (tmp_path / "result.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_results(tmp_path / "result.json")


def test_a_result_of_format_1_loads_whole_and_fuses_at_the_right_phase():
    folder = RELEASED / "out/p001"
    (result,) = read_results(folder / "result.json")
    assert (result.name, result.reliable, result.moving_timing) == ("parasternal", True, Timing(10, 3.455))
    assert (len(result.score_history), result.settings.nonrigid) == (6, "end-diastole")
    np.testing.assert_allclose(result.moving_to_fixed, read_transform(folder / "parasternal.tfm"), atol=1e-9)
    views = [read_sequence(RELEASED / f"{name}.seq.nrrd") for name in ("apical", "parasternal")]
    points = views[0].grid.centre + np.random.default_rng(0).normal(0, 30, (20, 3))
    stored = [*map(sitk.ReadTransform(str(folder / "parasternal.nonrigid-frame0.tfm")).TransformPoint, points)]
    bent = transform_points(np.linalg.inv(result.moving_to_fixed), result.deformations[0](points))
    np.testing.assert_allclose(bent, stored, atol=1e-6)

    released = read_sequence(folder / "fused.seq.nrrd").frames.astype(float)
    ours, out_of_phase = (fuse(views, [placed], bend=False).frames for placed in (result, result.moving_to_fixed))
    # The views are weighed differently now, so compare only what changes through the beat.
    error, error_out_of_phase = ((frames - released).std(0).mean() for frames in (ours, out_of_phase))
    assert error < error_out_of_phase / 1.5
    with pytest.raises(InputError, match="by its name, which is all that format 1 stored"):
        fuse([views[0], replace(views[1], name="other")], [result])


def test_the_released_python_examples_still_run(tmp_path, monkeypatch, capsys):
    write_sample(tmp_path, seed=0)
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (RELEASED / "scripting.md").read_text("utf-8"), re.DOTALL):
        exec(example, names)
    assert capsys.readouterr().out.startswith("True ")
    assert names["evaluation"].pose_error[1].tre < 3


def test_natural_arguments_are_accepted(clips, result, tmp_path):
    count = len(clips[1].frames)
    found = register(*clips[:2], moving_timing=(count, 0), start=result)
    assert found.moving_timing == Timing(count, 0)
    np.testing.assert_allclose(found.start, result.moving_to_fixed, atol=1e-9)
    write_transform(result, tmp_path / "a.tfm")
    np.testing.assert_allclose(read_transform(tmp_path / "a.tfm"), result.moving_to_fixed, atol=1e-9)


def test_a_grid_from_the_geometry_of_a_4d_image():
    direction = np.eye(4)
    direction[:3, :3] = random_pose(np.random.default_rng(0))[:3, :3]
    image = sitk.Image([7, 6, 5, 4], sitk.sitkUInt8)
    image.SetSpacing([1, 2, 3, 0.05])
    image.SetOrigin([10, 20, 30, 1])
    image.SetDirection(direction.ravel())
    frames, geometry = sitk.GetArrayFromImage(image), (image.GetSpacing(), image.GetOrigin(), image.GetDirection())
    grid = Clip(frames, Grid.from_geometry(frames.shape, *geometry)).grid
    expected = image.TransformIndexToPhysicalPoint([1, 2, 3, 0])[:3]
    np.testing.assert_allclose(transform_points(grid.index_to_world, [1, 2, 3]), expected)
    for size in (image.GetSize(), image.GetSize()[:3]):
        with pytest.raises(InputError, match="the reverse of ITK's size"):
            Clip(frames, Grid.from_geometry(size, *geometry))
    for arguments in (((5, 6),), ((5, 6, 7), (1, 2)), ((5, 6, 7), 1, 0, (1, 0, 0, 1)), ((5, 6, 7), "2 mm")):
        with pytest.raises(InputError, match="A grid's"):
            Grid.from_geometry(*arguments)


def test_clips_masks_and_results_print_as_a_line(study, result):
    for thing in (study[0].clip, study[0].mask, study[0].clip.grid, result):
        assert len(repr(thing)) < 200
        assert "\n" not in repr(thing)
    assert repr(study[0].clip).startswith("<Clip 'apical': ")
