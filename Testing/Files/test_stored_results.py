"""The commands that work from a stored result, and the ways in and out of SimpleITK."""

import csv
import json
import re
import shutil
from pathlib import Path

import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
from running import doubt_the_second_moving_view, run, run_batches_in_this_process
from writers import write_4d

from echo_multiview import (
    Clip,
    InputError,
    apply,
    from_sitk,
    fuse,
    read_mask,
    read_results,
    read_sequence,
    to_sitk,
    write_sequence,
)
from echo_multiview.core.grid import transform_points
from echo_multiview.files.landmarks import read_landmarks
from echo_multiview.files.names import distinct
from echo_multiview.files.record import read_record
from echo_multiview.preparation.source import Source
from echo_multiview.simulation.reposing import random_pose
from echo_multiview.studies import register as study_runs
from shared_data import DATA
from tracings import only_frames, volumes_ml


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [*csv.DictReader(file)]


def write_markups(path, points, kind="Fiducial"):
    marks = [{"label": f"p{n}", "position": (point * [-1, -1, 1]).tolist()} for n, point in enumerate(points)]
    path.write_text(json.dumps({"markups": [{"type": kind, "coordinateSystem": "RAS", "controlPoints": marks}]}))


@pytest.fixture(scope="module")
def registered(files, tmp_path_factory):
    """Of a reliable view and a doubtful one, fused."""
    folder = tmp_path_factory.mktemp("registered")
    clips = [files / f"{name}.mha" for name in ("apical", "offaxis1", "parasternal")]
    with pytest.MonkeyPatch.context() as patch:
        doubt_the_second_moving_view(patch)
        assert run("register", *clips, "--fuse --format mha -o", folder) == 3
    return folder


@pytest.fixture
def out(registered, among_files, tmp_path, monkeypatch):
    """A copy of that folder. Nothing may be registered again."""
    monkeypatch.setattr(study_runs, "register_views", None)
    return shutil.copytree(registered, tmp_path / "out")


def test_fuse_accepts_and_rejects_and_leaves_the_transforms_alone(out, capsys):
    (out / "offaxis1.tfm").write_text("refined by hand")
    decisions = "--accept parasternal.mha --reject OFFAXIS1 --no-bend"
    assert run("fuse", out / "result.json", "parasternal.mha apical.mha offaxis1.mha", decisions) == 0
    record = read_record(out)
    assert (record.fusion.views, record.fusion.left_out) == (["apical", "parasternal"], ["offaxis1"])
    assert record.decisions == {"offaxis1": "rejected", "parasternal": "accepted"}
    assert [result.reliable for result in record.results] == [True, False]
    assert (out / "offaxis1.tfm").read_text() == "refined by hand"
    assert "this one does not make: fused.mha" in capsys.readouterr().out
    assert ">accepted<" in (out / "review.html").read_text("utf-8")


def test_fuse_reports_only_what_it_changed_and_apply_heeds_its_decisions(out, tmp_path, capsys):
    before = {path.name: path.read_bytes() for path in out.glob("[!.]*")}
    clips = "apical.mha offaxis1.mha parasternal.mha"
    assert run("fuse", out, clips, "--format mha --no-bend --accept parasternal --reject offaxis1") == 0
    changed = sorted(name for name, content in before.items() if (out / name).read_bytes() != content)
    assert "fused.mha" in changed
    assert "offaxis1.tfm" not in changed
    assert f"Replaced from an earlier run: {', '.join(changed)}.\n" in capsys.readouterr().out
    write_markups(tmp_path / "valve.mrk.json", np.eye(3))
    for view, status, said in (("parasternal", 0, "you have accepted it"), ("offaxis1", 3, "You have rejected")):
        assert run("apply", out, tmp_path / "valve.mrk.json", "--view", view) == status
        assert said in capsys.readouterr().out


def test_a_stored_fused_clip_keeps_its_bends_when_its_header_is_moved(out):
    result, stored = read_results(out)[0], read_sequence(out / "fused.mha")
    motion, points = random_pose(np.random.default_rng(0), shift=300), np.full((1, 3), 70.0)
    write_sequence(stored.moved(motion), out / "fused.mha")
    expected = transform_points(motion, apply(result, points, onto=stored))
    np.testing.assert_allclose(apply(result, points, onto=read_sequence(out / "fused.mha")), expected, atol=1e-3)
    write_sequence(Clip(stored.frames[:3], stored.grid), out / "fused.mha")
    assert "is for other voxels or frames" in read_sequence(out / "fused.mha").notes[0]


def test_fuse_into_another_folder_with_masks_merges_the_ventricle(out, study, tmp_path, monkeypatch):
    looked_at, find_sector = [], Source.of
    monkeypatch.setattr(Source, "of", lambda clip, *rest: looked_at.append(clip.name) or find_sector(clip, *rest))
    masks = []
    for option, view in (("--fixed-mask", study[0]), ("--moving-mask", study[1])):
        masks += [option, tmp_path / f"{view.clip.name}.nrrd"]
        write_sequence(only_frames(view.mask, [0, int(view.contraction.argmax())]), masks[-1])
    assert run("fuse", out, "apical.mha offaxis1.mha -o", tmp_path / "new", *masks) == 3
    assert sorted(looked_at) == ["apical", "offaxis1"]  # once for the pictures, the fusion and the ventricle
    fused = read_sequence(tmp_path / "new/fused.seq.nrrd")
    assert np.array_equal(fused.frames, read_sequence(out / "fused.mha").frames)
    ventricle = read_mask(tmp_path / "new/ventricle.seq.nrrd", clip=fused)
    listed = rows(tmp_path / "new/ventricle.csv")
    assert [(int(row["frame"]), row["phase"]) for row in listed] == [
        *zip(ventricle.frame_numbers, ("end-diastole", "end-systole"), strict=True)
    ]
    assert [float(row["volume_ml"]) for row in listed] == pytest.approx(volumes_ml(ventricle), rel=1e-4)
    assert len(read_results(tmp_path / "new")) == 2


def test_fuse_takes_a_released_result(released):
    clips = [released / f"{name}.seq.nrrd" for name in ("apical", "parasternal")]
    (before,) = read_results(released / "out/p001")
    assert run("fuse", released / "out/p001", *clips, "--mode mean") == 0
    (after,) = read_results(released / "out/p001")
    np.testing.assert_allclose(after.moving_to_fixed, before.moving_to_fixed)
    assert after.deformations.keys() == before.deformations.keys()
    assert read_record(released / "out/p001").fusion.mode == "mean"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("fuse apical.mha offaxis1.mha --accept nobody", "not among the moving views: offaxis1, parasternal"),
        ("fuse apical.mha offaxis1.mha --accept offaxis1 --reject offaxis1", "both accepted and rejected"),
        ("fuse apical.mha offaxis1.mha --accept parasternal", "its clip is not given"),
        ("fuse apical.mha stranger.mha", "No result is for 'stranger'"),
        ("fuse stranger.mha offaxis1.mha", "None of the clips is the fixed view"),
        ("apply offaxis1_lv.nrrd", "Say with --view"),
        ("apply offaxis1_lv.nrrd --view stranger.mha", "none of the result's views"),
        ("apply apical_lv.nrrd --view apical", "only onto the fused clip"),
        ("apply offaxis1_lv.nrrd gone.nrrd --view offaxis1", "does not exist"),
    ],
)
def test_bad_input_gets_one_sentence_and_changes_nothing(out, capsys, arguments, cause):
    before = {path: path.read_bytes() for path in out.iterdir()}
    command, rest = arguments.split(" ", 1)
    assert run(command, out, rest) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert {path: path.read_bytes() for path in out.iterdir()} == before


def test_a_batch_only_fuses_again_when_a_decision_changes(files, tmp_path, monkeypatch):
    run_batches_in_this_process(monkeypatch)
    doubt_the_second_moving_view(monkeypatch)

    def batch(accept, reject):
        clips = ",".join(str(files / f"{name}.mha") for name in ("apical", "offaxis1", "parasternal"))
        (tmp_path / "t.csv").write_text(f"id,fixed,moving 1,moving 2,Accept,Rejected\np,{clips},{accept},{reject}")
        return run("batch", tmp_path / "t.csv", "--fuse --no-bend -o", tmp_path), rows(tmp_path / "summary.csv")

    status, (first, _) = batch("", "")
    assert status == 3
    result = read_results(tmp_path / "p")[0]
    cosine = (np.trace(result.moving_to_fixed[:3, :3]) - 1) / 2
    assert float(first["rotation_degrees"]) == pytest.approx(np.degrees(np.arccos(cosine)), abs=0.01)
    assert (first["beats"], float(first["correlation"]) > 0.7, float(first["shift_mm"]) > 1) == ("1", True, True)

    monkeypatch.setattr(study_runs, "register_views", None)
    status, (misspelt, _) = batch("parastrnal", "")
    assert (status, "'parastrnal' cannot be accepted" in misspelt["reason"]) == (2, True)
    status, (again, accepted) = batch("parasternal", "")
    assert (status, accepted["status"], accepted["decision"]) == (0, "doubtful", "accepted")
    assert float(again["field_of_view_gain"]) > float(first["field_of_view_gain"])
    assert batch("", "offaxis1; parasternal")[0] == 0
    assert not list(tmp_path.glob("p/fused.*"))


def test_a_stored_fused_clip_bends_data_as_the_one_in_memory_does(out, study):
    result = read_results(out)[0]
    stored = read_sequence(out / "fused.mha")
    in_memory = fuse([read_sequence(f"{name}.mha") for name in ("apical", "offaxis1")], [result])
    assert run("apply", out, "offaxis1_lv.nrrd --view offaxis1.mha --format nrrd --onto", out / "fused.mha") == 0
    written, _ = nrrd.read(str(out / "offaxis1_lv.on-fused.nrrd"), index_order="C")
    expected = apply(result, study[1].mask, onto=in_memory).voxels
    assert (np.moveaxis(written, -1, 0) != expected).mean() < 1e-6
    rigid = apply(result, study[1].mask, onto=Clip(stored.frames, stored.grid)).voxels
    assert (rigid != expected).mean() > 1e-4


@pytest.mark.parametrize("name", ["valve.mrk.json", "valve.fcsv"])
def test_markups_keep_their_labels_and_type(out, tmp_path, capsys, name):
    points = np.random.default_rng(0).normal(70, 20, (4, 3))
    write_markups(tmp_path / "valve.mrk.json", points, "ClosedCurve")
    lines = (f"{n},{-x},{-y},{z},0,0,0,1,1,1,0,p{n},Jane,\n" for n, (x, y, z) in enumerate(points))
    (tmp_path / "valve.fcsv").write_text("# CoordinateSystem = RAS\n" + "".join(lines))
    assert run("apply", out, tmp_path / name, "--view parasternal") == 3
    assert "DOUBTFUL" in capsys.readouterr().out
    written = out / name.replace("valve", "valve.on-apical")
    carried, labels = read_landmarks(written)
    np.testing.assert_allclose(carried, transform_points(read_results(out)[1].moving_to_fixed, points))
    assert labels == ["p0", "p1", "p2", "p3"]
    assert "Jane" not in written.read_text()
    assert ("ClosedCurve" in written.read_text()) == name.endswith(".json")


def test_a_segmentation_keeps_its_overlapping_segments_and_its_frame(out, study, tmp_path):
    mask, frame = study[1].mask, int(study[1].contraction.argmax())
    layers = np.stack([mask.voxels[frame] * 4, mask.voxels[0] * 1], -1).astype(np.uint8)
    header = {
        "space": "left-posterior-superior",
        "kinds": ["list", "domain", "domain", "domain"],
        "space directions": [[np.nan] * 3, *mask.grid.index_to_world[:3, :3].T],
        "space origin": mask.grid.origin,
    }
    for layer, (name, value) in enumerate((("Cavity", 4), ("Outline", 1))):
        keys = {"ID": name, "Name": name, "Layer": layer, "LabelValue": value}
        header |= {f"Segment{layer}_{key}": str(entry) for key, entry in keys.items()}
    nrrd.write(str(tmp_path / "lv.seg.nrrd"), layers.T, header)
    assert run("apply", out, tmp_path / "lv.seg.nrrd", f"--view offaxis1 --frame {frame} --onto apical.mha") == 0
    listed = rows(out / "lv.on-apical.labels.csv")
    assert [(row["segment"], row["label"]) for row in listed] == [("Cavity", "4"), ("Outline", "1")]
    for row, drawn in zip(listed, (frame, 0), strict=True):
        carried = read_mask(out / row["file"], label=row["label"])
        assert study[0].contraction[list(carried.frame_numbers)].min() > 0.9
        assert volumes_ml(carried)[0] == pytest.approx(volumes_ml(mask)[drawn], rel=0.03)


def test_landmarks_and_kinds_reach_the_engine(study, among_files, tmp_path, monkeypatch):
    points = np.random.default_rng(0).normal(70, 25, (4, 3))
    write_markups(tmp_path / "f.mrk.json", points)
    write_markups(tmp_path / "m.mrk.json", points + 1)
    told = []

    def register_views(clips, **choices):
        told.append(choices)
        raise InputError("Enough.")

    monkeypatch.setattr(study_runs, "register_views", register_views)
    run_batches_in_this_process(monkeypatch)
    marks = (
        "--fixed-landmarks",
        tmp_path / "f.mrk.json",
        "--moving-landmarks - --moving-landmarks",
        tmp_path / "m.mrk.json",
    )
    run("register apical.mha offaxis1.mha parasternal.mha --moving-kind MR -o", tmp_path, *marks)
    clips = ",".join(str(Path(f"{view.clip.name}.mha").absolute()) for view in study)
    headings = "fixed,moving 1,moving 2,moving kind,kind,fixed landmarks,moving 2 landmarks"
    (tmp_path / "t.csv").write_text(f"{headings}\n{clips},MR,control,f.mrk.json,m.mrk.json")
    run("batch", tmp_path / "t.csv", "-o", tmp_path)
    assert [choices["kinds"] for choices in told] == [[None, "mr", "mr"]] * 2
    for choices in told:
        assert choices["landmarks"][0] is None
        np.testing.assert_allclose(choices["landmarks"][1], [points, points + 1])


def test_a_clip_goes_to_simpleitk_and_back(study, tmp_path):
    clip = study[0].clip.moved(random_pose(np.random.default_rng(0), shift=300))
    image = to_sitk(clip)
    assert image.GetSize() == (*clip.grid.size, len(clip.frames))
    assert image[3, 4, 30, 2] == to_sitk(clip, frame=2)[3, 4, 30] == clip.frames[2, 30, 4, 3]
    place = transform_points(clip.grid.index_to_world, (3, 4, 30))
    assert image.TransformIndexToPhysicalPoint((3, 4, 30, 2)) == pytest.approx([*place, clip.frame_times[2]])
    assert from_sitk(image).frame_times == pytest.approx(clip.frame_times)
    write_sequence(clip, tmp_path / "a.seq.nrrd")  # which SimpleITK reads as a 3D image of vectors
    write_4d(clip.frames, clip.grid, tmp_path / "a.nii.gz")
    for each in (image, *(sitk.ReadImage(str(tmp_path / name)) for name in ("a.seq.nrrd", "a.nii.gz"))):
        back = from_sitk(each)
        assert np.array_equal(back.frames, clip.frames)
        assert back.grid.matches(clip.grid)
    volume = Clip.from_array(clip.frames[0], clip.grid.spacing, clip.grid.origin, clip.grid.direction)
    assert from_sitk(to_sitk(volume)).grid.matches(clip.grid)
    assert sitk.GetArrayFromImage(to_sitk(study[0].mask, frame=1)).sum() == study[0].mask.voxels[1].sum()


@pytest.mark.shared
def test_simpleitks_real_images_are_the_clips_that_we_read():
    for name in ("greedy-tee/img4d.nii.gz", "sunnybrook-cine-mr/SCD0000101_cine.mha"):
        ours, theirs = read_sequence(DATA / "real" / name), from_sitk(sitk.ReadImage(str(DATA / "real" / name)))
        assert np.array_equal(ours.frames, theirs.frames)
        assert ours.grid.matches(theirs.grid)


def test_the_examples_of_the_manual_run(study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for view in study[::2]:
        write_sequence(view.clip, f"{view.clip.name}.seq.nrrd")
        write_sequence(only_frames(view.mask, [0, int(view.contraction.argmax())]), f"{view.clip.name}_lv.seq.nrrd")
    write_sequence(study[2].clip, "doppler.nii.gz")
    write_markups(tmp_path / "valve.mrk.json", np.eye(3))
    page, names = (Path(__file__).parents[2] / "docs/apply.md").read_text("utf-8"), {}
    for language, example in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "python":
            exec(example, names)
        else:
            commands = example.replace("\\\n", "").splitlines()
            assert [run(command.removeprefix("echo-multiview ")) for command in commands] == [0] * len(commands)
    assert 0.3 < names["ventricle"].ejection_fraction < 0.7
    theirs = sitk.GetArrayFromImage(names["resampled"])
    ours = names["aligned"].frames[names["result"].frame_pairing[:, 0].argmax()]
    assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.97


def test_many_equal_names_are_numbered_in_order():
    assert distinct(["a", "A", "a_3", "a"], ["a_2"]) == ["a", "A_4", "a_3", "a_5"]
    assert distinct(["a"] * 10_000)[-1] == "a_10000"
