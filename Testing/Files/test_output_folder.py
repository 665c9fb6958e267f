"""Runs into a folder that already holds something. The engine's answers are stored ones, so that runs are quick."""

import json
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from running import run

from echo_multiview import (
    Clip,
    Grid,
    InputError,
    read_results,
    read_sequence,
    read_transform,
    write_sequence,
    write_transform,
)
from echo_multiview.core.grid import affine
from echo_multiview.core.identity import ViewIdentity
from echo_multiview.core.landmarks import LandmarkFit
from echo_multiview.core.mapping import ViewMapping
from echo_multiview.core.rhythm import Beat, Rhythm
from echo_multiview.core.timing import Timing
from echo_multiview.review import films, pictures
from echo_multiview.studies import fusing
from echo_multiview.studies import register as study_runs

FRAMES = 4
ALWAYS_WRITTEN = {"result.json", "review.html", "thumbnail.jpg", "b.tfm", "b.png", "b.pairing.png"}
VIEWS = ["a", "b", "c", "doubtful"]


class StandInFusion:
    """Its frames are the fixed view's plus one for each view fused."""

    failure = None

    def __init__(self, clips, results, *choices, **more):
        self.fixed, self.grid = clips[0], clips[0].grid
        self.view_names = tuple(clip.name for clip in clips)
        self.view_identities = self.left_out = ()
        self.field_of_view_gain = 1.5
        self.notes = ()
        self.frame_times = None
        self.bends_mm = [0.0] * len(self.view_names)
        self.mappings = [ViewMapping.steady(np.eye(4), np.eye(FRAMES))] * len(clips)

    def frames(self):
        for frame in self.fixed.frames:
            yield frame + len(self.view_names)
            if self.failure:
                raise self.failure


@pytest.fixture
def out(result, tmp_path, monkeypatch):
    """The output folder, beside small clips on grids of their own. Each run gives new poses."""
    monkeypatch.chdir(tmp_path)
    noise = np.random.default_rng(0)
    for number, name in enumerate(VIEWS):
        frames = noise.integers(1, 100, (FRAMES, 6, 7, 8 + number), np.uint8)
        write_sequence(Clip(frames, Grid.from_geometry(frames.shape[1:], 10)), f"{name}.mha")
    rhythm = Rhythm(np.arange(FRAMES) / FRAMES, np.array([0, 0.5, 1, 0.5]), np.zeros((FRAMES, 3)), (Beat(0, 2),))

    def register_views(clips, **choices):
        return [
            replace(
                result,
                fixed_view=ViewIdentity.of(clips[0]),
                moving_view=ViewIdentity.of(clip),
                moving_to_fixed=affine(shift=noise.normal(size=3)),
                reliable=clip.name != "doubtful",
                fixed_timing=Timing(FRAMES),
                moving_timing=Timing(FRAMES),
                frame_pairing=np.eye(FRAMES),
                fixed_rhythm=rhythm,
                moving_rhythm=rhythm,
                uncertainty_mm=2.34,
                moving_kind="mr" if clip.name == "doubtful" else "echo",
                landmarks=LandmarkFit(4, 1.23, 2.0),
            )
            for clip in clips[1:]
        ]

    monkeypatch.setattr(study_runs, "register_views", register_views)
    monkeypatch.setattr(fusing, "Fusion", StandInFusion)
    monkeypatch.setattr(StandInFusion, "failure", None)
    monkeypatch.setattr(pictures, "TILE", 16)
    monkeypatch.setattr(films, "_TILE_SIZES", (8, 8))
    return tmp_path / "out"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*") if not path.name.endswith(".checksums")}


def record(folder):
    return json.loads((folder / "result.json").read_text())


def listed(folder):
    parts = [*record(folder)["views"], record(folder).get("fusion", {"files": []}), record(folder)]
    return {"result.json", *(name for part in parts for name in part["files"])}


def test_the_verdict_comes_with_its_uncertainty_beats_and_plot(out, capsys):
    assert run("register a.mha b.mha -o out") == 0
    printed = capsys.readouterr().out
    assert "Uncertainty 2.3 mm." in printed
    assert "4 landmarks fit to 1.2 mm alone, and to 2.0 mm under this pose" in printed
    assert printed.count("1 beat; end-diastole in frame 0; end-systole in frame 2") == 2
    assert contents(out).keys() == ALWAYS_WRITTEN


@pytest.mark.parametrize(
    "name", ["b.tfm", "result.json", "review.html", "fused.gif", "fused.seq.nrrd", "b.resampled.seq.nrrd"]
)
def test_a_users_file_in_the_way_is_refused(out, capsys, name):
    out.mkdir()
    (out / name).write_text("mine")
    assert run("register a.mha b.mha -o out --fuse --resample") == 2
    assert f"{name}' would overwrite a file" in capsys.readouterr().err
    assert contents(out) == {name: b"mine"}


def test_a_rerun_says_what_it_replaces_removes_and_leaves(out, capsys):
    run("register a.mha b.mha c.mha -o out --fuse --resample")
    assert "earlier run" not in capsys.readouterr().out
    (out / "c.tfm").write_text("refined by hand")
    assert run("register c.mha b.mha -o out") == 0
    replaced, removed, left = (line.split(": ")[1] for line in capsys.readouterr().out.splitlines()[-3:])
    assert {"b.tfm", "result.json"} <= set(replaced.rstrip(".").split(", ")) <= ALWAYS_WRITTEN
    assert "b.resampled.seq.nrrd" in removed
    assert "fused.seq.nrrd" in removed
    assert left == "c.tfm."
    assert contents(out).keys() == listed(out) | {"c.tfm"}


def test_deleting_the_record_does_not_disown_the_rest(out):
    run("register a.mha b.mha -o out --fuse")
    (out / "result.json").unlink()
    assert run("register a.mha b.mha -o out") == 0
    assert contents(out).keys() == listed(out)


def test_a_released_folder_is_ours_but_for_a_transform_changed_since(out, released, capsys):
    folder = released / "out/p001"
    write_transform(np.eye(4), folder / "parasternal.tfm")
    assert run("register a.mha b.mha -o", folder) == 0
    assert contents(folder).keys() == listed(folder) | {"parasternal.tfm"}


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        (InputError("'/home/jane/fused' has too many voxels."), "'fused' has too many voxels."),
        (MemoryError(), "not enough memory"),
        (
            RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes."),
            "not enough memory",
        ),
    ],
)
def test_a_fusion_that_fails_keeps_the_transforms(out, capsys, failure, cause):
    run("register a.mha b.mha -o out --fuse")
    StandInFusion.failure = failure
    assert run("register a.mha b.mha -o out --fuse") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert cause in record(out)["faults"][0]
    assert contents(out).keys() == listed(out) == ALWAYS_WRITTEN


def test_one_view_alone_is_no_fusion(out, capsys):
    assert run("register a.mha doubtful.mha -o out --fuse") == 3
    printed = capsys.readouterr().out
    assert "Nothing was fused" in printed
    assert " mm or more." in printed
    assert "It is cine MR, aligned to plain echo." in printed
    assert record(out)["fusion"]["left_out"] == ["doubtful"]
    assert not list(out.glob("f*"))


def fail_at_move(number, patch):
    """As if the run were stopped just before a file took its place."""
    moves = iter(range(1000))
    move = Path.replace

    def replace_or_stop(source, target):
        if next(moves) == number:
            raise KeyboardInterrupt
        return move(source, target)

    patch.setattr(Path, "replace", replace_or_stop)


def check_outputs_belong_to_the_record(folder, not_ours):
    assert contents(folder).keys() - not_ours == listed(folder) - not_ours
    stored = record(folder)
    fixed = read_sequence(f"{stored['fixed']['name']}.mha")
    poses = {f"{result.name}.tfm": result.moving_to_fixed for result in read_results(folder)}
    for name in listed(folder) - not_ours:
        if name in poses:
            np.testing.assert_allclose(read_transform(folder / name), poses[name], atol=1e-9)
        elif ".resampled." in name:
            assert read_sequence(folder / name).grid.matches(fixed.grid)
        elif name in ("fused.mha", "fused.seq.nrrd"):
            assert np.array_equal(read_sequence(folder / name).frames, fixed.frames + len(stored["fusion"]["views"]))


@pytest.mark.parametrize("seed", range(4))
def test_random_runs_into_one_folder(out, monkeypatch, capsys, seed):
    chance = random.Random(seed)
    out.mkdir()
    mine = {}
    gone = set()
    statuses = set()
    for step in range(25):
        if chance.random() < 0.3:  # the user saves a file, perhaps over one of ours
            name = chance.choice(["notes.txt", "b.tfm", "fused.mha", *sorted(contents(out).keys() - {"result.json"})])
            mine[name] = f"mine {step}".encode()
            (out / name).write_bytes(mine[name])

        views = [f"{name}.mha" for name in chance.sample(VIEWS, chance.randint(2, 3))]
        options = [option for option in ("--fuse", "--resample", "--format mha") if chance.random() < 0.5]
        trouble = chance.choice([None, None, None, "missing input", "fusion", "stop"])
        StandInFusion.failure = chance.choice([MemoryError(), KeyboardInterrupt()]) if trouble == "fusion" else None
        if trouble == "missing input":
            views.append("gone.mha")
        command = ["register", *views, *options, "-o out"]
        if (out / "result.json").exists() and trouble != "missing input" and chance.random() < 0.4:
            names = [record(out)["fixed"]["name"], *(view["name"] for view in record(out)["views"])]
            decision = chance.choice(["--accept", "--reject"]), chance.choice(names[1:])
            options = [option for option in options if option != "--fuse"]
            command = ["fuse out", *(f"{name}.mha" for name in names[: chance.randint(2, 3)]), *decision, *options]
        before = contents(out)
        with monkeypatch.context() as patch:
            if trouble == "stop":
                fail_at_move(chance.randrange(24), patch)
            status = run(*command)
        said = capsys.readouterr()
        statuses.add(status)

        after = contents(out)
        gone -= after.keys()
        assert {name: after.get(name) for name in mine} == mine
        if (out / "result.json").exists():
            check_outputs_belong_to_the_record(out, mine.keys() | gone)
        if status != 130:
            assert all(name in said.out for name in before if after.get(name) != before[name])
        if "would overwrite" in said.err:  # the user moves that file away
            in_the_way = Path(said.err.split("'")[1])
            del mine[in_the_way.name]
            in_the_way.unlink()
            gone.add(in_the_way.name)
    assert statuses >= {0, 2, 3}
