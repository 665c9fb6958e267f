import gzip
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from running import run
from writers import volume_image, write_4d, write_qlab

from echo_multiview import read_sequence, read_transform, register, write_sequence, write_transform
from echo_multiview.core.grid import affine, transform_points
from echo_multiview.core.rhythm import Beat, Rhythm
from echo_multiview.core.settings import OPTIONS
from echo_multiview.review.cutting import Screen
from echo_multiview.review.pictures import overlay_rows
from echo_multiview.review.scene import Scene
from echo_multiview.simulation.reposing import random_pose
from echo_multiview.studies.sample import write_sample
from shared_data import error


def record(folder):
    return json.loads((folder / "result.json").read_text())


def test_the_sample_is_aligned_fused_and_drawn(tmp_path, capsys):
    assert run("sample", "-o", tmp_path) == 0
    assert "parasternal.png" in capsys.readouterr().out
    np.testing.assert_allclose(
        read_transform(tmp_path / "parasternal.tfm")[:3, :3],
        read_transform(tmp_path / "study/parasternal_truth.tfm")[:3, :3],
        atol=0.04,
    )
    assert (
        read_sequence(tmp_path / "fused.seq.nrrd").frame_times
        == read_sequence(tmp_path / "study/apical.seq.nrrd").frame_times
    )
    assert record(tmp_path)["fusion"]["field_of_view_gain"] > 1.5
    picture = np.asarray(Image.open(tmp_path / "offaxis1.png")).astype(int)
    before, after = (np.corrcoef(half[half.min(-1) > 30].T)[0, 1] for half in (picture[90:390], picture[424:724]))
    assert after > before + 0.15  # green against magenta, where both views see


def test_simpleitk_reproduces_the_alignment_on_oblique_left_handed_off_origin_grids(study, tmp_path):
    random, views = np.random.default_rng(1), []
    for view in study[::2]:
        pose, grid = random_pose(random, shift=900), view.clip.grid
        mirrored_grid = grid.part((grid.size[0] - 1, 0, 0), (-1, 1, 1), grid.shape).moved(pose)
        clip = replace(view.clip, frames=view.clip.frames[..., ::-1], grid=mirrored_grid)
        views.append(replace(view, clip=clip, to_heart=view.to_heart @ np.linalg.inv(pose)))
        write_sequence(clip, tmp_path / f"{clip.name}.seq.nrrd")
    assert (
        run("register", tmp_path / "apical.seq.nrrd", tmp_path / "parasternal.seq.nrrd", "-o", tmp_path, "--resample")
        == 0
    )
    matrix = np.array(record(tmp_path)["views"][0]["moving_to_fixed"])
    assert error(*views, matrix).tre < 2.5

    fixed, moving = (volume_image(view.clip.frames[0], view.clip.grid) for view in views)
    transform, point = sitk.ReadTransform(str(tmp_path / "parasternal.tfm")), views[1].clip.grid.centre
    np.testing.assert_allclose(transform.TransformPoint(transform_points(matrix, point)), point, atol=1e-6)
    theirs = sitk.GetArrayFromImage(sitk.Resample(moving, fixed, transform, outputPixelType=sitk.sitkFloat32))
    inside = sitk.GetArrayFromImage(sitk.Resample(sitk.Cast(moving > 0, sitk.sitkFloat32), fixed, transform)) > 0.9999
    ours, header = nrrd.read(str(tmp_path / "parasternal.resampled.seq.nrrd"))
    assert np.percentile(np.abs(ours[0].T - theirs)[inside], 99) <= 0.51
    assert [*map(float, header["axis 0 index values"].split())] == pytest.approx(views[1].clip.frame_times)


def test_masks_settings_and_a_start_file_reach_the_result(study, among_files, tmp_path):
    write_transform(study[1].true_pose(study[0]), tmp_path / "start.h5")
    details = "--fixed-mask apical_lv.nrrd --moving-mask offaxis1_lv.nrrd --moving-timing 12,0,5"
    method = "--metric pca --optimizer particle-filter --particles 50 --iterations 4 --seed 5"
    start = "--translation-limit 2 --rotation-limit 2 --start", tmp_path / "start.h5"
    assert run("register apical.mha offaxis1.mha -o", tmp_path, details, method, *start) == 0
    (view,) = record(tmp_path)["views"]
    assert record(tmp_path)["format_version"] == 2
    assert (view["scores"]["metric"], view["seed"], len(view["scores"]["by_iteration"])) == ("pca", 5, 4)
    assert view["timing"] == {"beat_frames": 12, "end_diastole": 0, "end_systole": 5}
    assert view["scores"]["dice"]["after"] > 0.9
    np.testing.assert_allclose(view["start"], study[1].true_pose(study[0]), atol=1e-6)


def test_the_bspline_file_moves_points_as_we_do(study, tmp_path):
    clips = [
        view.clip.moved(random_pose(np.random.default_rng(seed), shift=300)) for seed, view in enumerate(study[:2])
    ]
    result = register(*clips, nonrigid="end-diastole")
    write_transform(result.moving_to_fixed, tmp_path / "bent.tfm", result.deformations[0])
    points = clips[0].grid.centre + np.random.default_rng(0).normal(0, 70, (300, 3))
    theirs = [*map(sitk.ReadTransform(str(tmp_path / "bent.tfm")).TransformPoint, points)]
    np.testing.assert_allclose(
        theirs, transform_points(np.linalg.inv(result.moving_to_fixed), result.deformations[0](points)), atol=1e-6
    )
    assert np.abs(result.deformations[0](points) - points).max() > 0.5


def test_a_doubtful_view_exits_3_and_is_neither_fused_nor_resampled(among_files, tmp_path):
    arguments = "register apical.mha stranger.mha offaxis1.mha --resample --fuse -o", tmp_path
    assert run(*arguments) == 3
    assert record(tmp_path)["fusion"]["left_out"] == ["stranger"]
    assert [path.name for path in tmp_path.glob("*resampled*")] == ["offaxis1.resampled.seq.nrrd"]
    assert run(*arguments, "--include-doubtful") == 3
    assert (tmp_path / "stranger.resampled.seq.nrrd").exists()
    assert run(*arguments) == 3
    assert not (tmp_path / "stranger.resampled.seq.nrrd").exists()


def test_the_fused_clip_has_the_format_frames_and_voxels_asked_for(study, among_files, tmp_path):
    options = "--fuse --no-bend --beat-frames 5 --fused-voxel-size 4 --resample --format nii.gz"
    assert run("register apical.mha offaxis1.mha", options, "-o", tmp_path) == 0
    fused = nibabel.load(tmp_path / "fused.nii.gz")
    assert (fused.shape[3], fused.header.get_zooms()[:3]) == (5, (4, 4, 4))
    assert nibabel.load(tmp_path / "offaxis1.resampled.nii.gz").shape[:3] == tuple(study[0].clip.grid.size)
    assert record(tmp_path)["fusion"]["bends_mm"] == [0, 0]


def test_the_overlay_shows_the_paired_frame_where_it_had_drifted(study, result):
    fixed = study[0].clip
    count = len(fixed.frames)
    drift = np.array([9.0, -6.0, 3.0])
    moving = replace(fixed, frames=np.roll(fixed.frames, 4, 0)).moved(affine(shift=drift))
    steady = Rhythm(np.zeros(count), np.zeros(count), np.zeros((count, 3)), (Beat(1, 5),))
    paired = replace(
        result,
        moving_to_fixed=np.eye(4),
        frame_pairing=np.roll(np.eye(count), 4, 1),
        fixed_rhythm=steady,
        moving_rhythm=replace(steady, drift=np.tile(drift, (count, 1))),
    )
    scene = Scene([fixed, moving], [paired], [None, None], [True])
    before, after = overlay_rows(scene, scene.moving[0], Screen(scene.planes, 100))
    assert "frames 1 and 5" in before.caption
    grey, coloured = (np.percentile(np.ptp(row.tiles, axis=-1), 99.5) for row in (after, before))
    assert grey < 3 < 80 < coloured


def test_inputs_with_one_name_do_not_collide(among_files, tmp_path):
    for folder, name in (("a", "offaxis1"), ("b", "parasternal")):
        (tmp_path / folder).mkdir()
        shutil.copy(f"{name}.mha", tmp_path / folder / ("view.1.mha" if folder == "a" else "VIEW.1.mha"))
    assert run("register apical.mha", tmp_path / "a/view.1.mha", tmp_path / "b/VIEW.1.mha", "-o", tmp_path / "out") == 0
    assert sorted(path.name for path in (tmp_path / "out").glob("*.tfm")) == ["VIEW.1_2.tfm", "view.1.tfm"]


def test_no_output_overwrites_an_input(study, among_files, tmp_path, capsys):
    write_sequence(study[0].clip, tmp_path / "fused.seq.nrrd")
    write_transform(np.eye(4), tmp_path / "offaxis1.tfm")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert run("register", tmp_path / "fused.seq.nrrd", "parasternal.mha --fuse -o", tmp_path) == 2
    assert run("register apical.mha offaxis1.mha --start", tmp_path / "offaxis1.tfm", "-o", tmp_path) == 2
    assert capsys.readouterr().err.count("would overwrite an input") == 2
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_no_patient_detail_reaches_an_output(study, tmp_path, capsys):
    write_qlab(study[0].clip, tmp_path / "a.dcm", patient="Secretname^Jane")
    write_4d(
        study[1].clip.frames,
        study[1].clip.grid,
        tmp_path / "b.nrrd",
        {"PatientName": "Secretname", "NRRD_content": "Secretname"},
    )
    assert run("register", tmp_path / "a.dcm", tmp_path / "b.nrrd", "-o", tmp_path / "out", "--fuse", "--resample") == 0
    for path in (tmp_path / "out").iterdir():
        content = path.read_bytes()
        content += gzip.decompress(content.split(b"\n\n", 1)[1]) if path.suffix == ".nrrd" else b""
        assert b"Secretname" not in content
        assert str(tmp_path).encode() not in content
    assert "Secretname" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.mha"], "missing.mha' does not exist"),
        (["junk.mha"], "junk.mha' is damaged"),
        (["blank.mha"], "'blank' is blank"),
        (["still.mha", "--method", "pca"], "'still' has only 1 frame"),
        (["still.mha", "--fixed-mask", "blank.mha"], "blank.mha' is empty"),
        (["still.mha", "still.mha", "--moving-mask", "still.mha"], "once for each"),
        (["still.mha", "--gamma", "7"], "gamma must be"),
        (["still.mha", "--beat-frames", "20"], "only with --fuse"),
        (["still.mha", "--fuse", "--fused-voxel-size", "0"], "voxel size must be"),
        (["still.mha", "--spacing", "0"], "spacing must be"),
        (["still.mha", "-o", "junk.mha"], "Cannot write into 'junk.mha'"),
    ],
)
def test_bad_input_gets_one_sentence_and_leaves_nothing(study, files, tmp_path, monkeypatch, capfd, arguments, cause):
    monkeypatch.chdir(tmp_path)
    clip = study[1].clip
    (tmp_path / "junk.mha").write_text("junk")
    write_4d(0 * clip.frames, clip.grid, tmp_path / "blank.mha")
    write_4d(clip.frames[:1], clip.grid, tmp_path / "still.mha")
    assert run("register", "-o", "out", files / "apical.mha", *arguments) == 2
    (line,) = capfd.readouterr().err.splitlines()
    assert cause in line
    assert not (tmp_path / "out").exists()


def test_the_python_examples_in_the_docs_run(tmp_path, monkeypatch, capsys):
    write_sample(tmp_path, seed=0)
    monkeypatch.chdir(tmp_path)
    page, names = (Path(__file__).parents[2] / "docs/scripting.md").read_text("utf-8"), {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    assert capsys.readouterr().out.startswith("True ")
    assert names["evaluation"].pose_error[1].tre < 3
    assert [name for name in OPTIONS if f"`{name}`" not in page] == []
