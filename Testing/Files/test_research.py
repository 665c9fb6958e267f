import csv
import json
import re

import numpy as np
import pytest
from running import run
from scipy import stats

from echo_multiview import InputError, Settings, __version__, register, write_transform
from echo_multiview.core.grid import affine, transform_points
from echo_multiview.core.poses import from_euler
from echo_multiview.core.progress import Progress
from echo_multiview.evaluation import Evaluator, KnownPose, experiments, report, significance
from echo_multiview.evaluation.cases import Case, Cases
from echo_multiview.evaluation.landscape import STEPS, TRUE_POSE, landscape
from echo_multiview.evaluation.trials import Variant, run_trials


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [*csv.DictReader(file)]


def test_errors_against_a_known_pose(study):
    truth = study[1].true_pose(study[0])
    known, centre = KnownPose(study[0].clip, study[1].clip, truth), study[1].clip.grid.centre
    shifted = known.error(affine(shift=(3, 0, 4)) @ truth)
    assert (shifted.tre, shifted.translation, shifted.rotation, shifted.failed) == (
        pytest.approx(5),
        pytest.approx(5),
        0,
        False,
    )
    turned = known.error(
        truth @ affine(shift=centre) @ from_euler(np.array([11.0, 0, 0, 0, 0, 0])) @ affine(shift=-centre)
    )
    assert (turned.translation, turned.rotation, turned.failed) == (pytest.approx(0, abs=1e-9), pytest.approx(11), True)
    assert [known.error(affine(shift=(x, 0, 0)) @ truth).failed_at_centre for x in (9, 11)] == [False, True]


def test_dice_and_ncc_for_each_frame_agree_with_numpy(study):
    view = study[0]
    moved = affine(shift=view.clip.grid.spacing * (2, 0, 0))
    masks = {"fixed_mask": view.mask, "moving_mask": view.mask.moved(moved)}
    evaluation = Evaluator(view.clip, view.clip.moved(moved), **masks)(register(view.clip, view.clip.moved(moved)))
    assert [*evaluation.frames] == [*range(len(view.clip.frames))]
    for mask, (before, after) in zip(view.mask.voxels, evaluation.frames.values(), strict=True):
        assert before.whole_dice == pytest.approx((mask & np.roll(mask, 2, 2)).sum() / mask.sum(), abs=1e-6)
        assert before.ncc < 0.9 < 0.99 < after.ncc
        assert after.dice > 0.99
    assert evaluation.by_iteration[0] == evaluation.frames[0][0]


def test_evaluate_on_a_table_with_truth_landmarks_and_masks(study, files, tmp_path):
    lines = ["study,fixed,moving,fixed mask,moving mask,truth,fixed landmarks,moving landmarks"]
    points = study[0].clip.grid.centre + np.random.default_rng(0).normal(0, 20, (3, 3))
    (tmp_path / "f.fcsv").write_text(
        "# CoordinateSystem = RAS\n"
        + "".join(f"{n},{-x},{-y},{z},0,0,0,1,1,1,0,p{n},,\n" for n, (x, y, z) in enumerate(points))
    )
    for view in study[1:]:
        name, truth = view.clip.name, view.true_pose(study[0])
        write_transform(truth, tmp_path / f"{name}.tfm")
        marks = [
            {"label": f"p{n}", "position": point}
            for n, point in enumerate(transform_points(np.linalg.inv(truth), points).tolist())
        ]
        (tmp_path / f"{name}.mrk.json").write_text(
            json.dumps({"markups": [{"coordinateSystem": "LPS", "controlPoints": marks[::-1]}]})
        )
        inputs = ",".join(
            str(files / each) for each in ("apical.mha", f"{name}.mha", "apical_lv.nrrd", f"{name}_lv.nrrd")
        )
        lines.append(f"<script>{name},{inputs},{name}.tfm,f.fcsv,{name}.mrk.json")
    (tmp_path / "t.csv").write_text("\n".join([*lines, "gone,a.mha,b.mha"]))
    assert run("evaluate", tmp_path / "t.csv", "-o", tmp_path, "--methods none auto particle-filter:iterations=3") == 2

    results, page = rows(tmp_path / "results.csv"), (tmp_path / "report.html").read_text("utf-8")
    assert [row["failed"] for row in results] == ["True", "False", "False"] * 2
    assert all(
        float(row["landmarks_after"]) < 3 < float(row["landmarks_before"]) for row in results if row["method"] == "auto"
    )
    assert len(rows(tmp_path / "frames.csv")) == 6 * len(study[0].clip.frames)
    assert (
        f"H(2) = {stats.kruskal(*([float(row['tre_after']) for row in results[n::3]] for n in range(3))).statistic:.1f}"
        in page
    )
    assert {(row["metric"], row["given_masks"]) for row in results[2::3]} == {("ncc", "False")}
    assert all(words in page for words in ("No method was given masks", "Wilcoxon", __version__, "<th>Seed"))
    assert "<script" not in page
    assert "a.mha&#x27; does not exist" in page
    assert str(tmp_path) not in page
    assert all(source.startswith("data:") for source in re.findall('src="([^"]*)"', page))


def test_each_landscape_is_lowest_at_the_true_pose(study, result):
    for name, costs in landscape(study[0].clip, study[1].clip, result).items():
        lowest = STEPS[[*np.unravel_index(np.nanargmin(costs), costs.shape)]]
        assert lowest.tolist() == [*TRUE_POSE], name


def test_experiments_run_from_both_starts(files, tmp_path):
    (tmp_path / "t.csv").write_text(f"fixed,moving\n{files / 'apical.mha'},{files / 'offaxis1.mha'}")
    assert run("experiments", tmp_path / "t.csv", "-o", tmp_path, "--only landscape same-view --runs 1") == 0
    results = {row["method"]: row for row in rows(tmp_path / "results.csv")}
    assert "pca:form=printed,start=current" in results
    assert float(results["pca:start=search"]["rotation_after"]) < 0.1
    assert "Metric landscapes" in (tmp_path / "report.html").read_text("utf-8")


def test_every_experiments_methods_are_valid():
    for experiment in experiments._EXPERIMENTS.values():
        assert {Variant.parse(method, Settings()).start for method in experiment.methods} >= {"current", "search"}
    with pytest.raises(InputError, match="gamma must be"):
        Variant.parse("pca:gamma=high", Settings())


def test_a_table_in_the_reports_way_is_refused_before_any_work(tmp_path, capsys):
    (tmp_path / "results.csv").write_text("fixed,moving\na.mha,b.mha")
    assert run("evaluate", tmp_path / "results.csv", "-o", tmp_path) == 2
    assert capsys.readouterr().err.startswith("echo-multiview: The output")  # no progress bar came first


def test_a_bspline_and_the_methods_beside_it_are_scored_on_the_same_frame(study):
    variants = [Variant.parse(method, Settings()) for method in ("auto", "auto:nonrigid=end-diastole,masks=true")]
    (rigid, bent), _ = run_trials(Cases("", {"pair": lambda: Case.between(*study[:2])}), variants, Progress())
    assert [*rigid.evaluation.frames] == [*bent.evaluation.frames] == [0]
    assert bent.values["dice_after"] > rigid.values["dice_after"]


def test_masks_reach_only_a_method_that_asks_for_them_and_the_report_says_so(study):
    quick = Settings(particles=20, iterations=1, nonrigid="off")
    methods = ("particle-filter", "particle-filter:metric=mask-ncc", "particle-filter:masks=true")
    variants = [Variant.parse(method, quick) for method in methods]
    trials, _ = run_trials(Cases("", {"pair": lambda: Case.between(*study[:2])}), variants, Progress())
    assert [trial.values["metric"] for trial in trials] == ["ncc", "mask-ncc", "mask-ncc"]
    assert f"flattered: {methods[1]}; {methods[2]}." in report._methods(trials)


def test_the_paired_test_sees_a_small_steady_difference_that_the_papers_does_not():
    first = {f"pair {number}": float(number) for number in range(10)}
    second = {pair: value + 0.1 + value / 100 for pair, value in reversed(first.items())}
    samples = [first, second, first]
    assert significance.unpaired(samples).pairwise[1, 0] == 1
    assert significance.paired(samples).pairwise[1:, 0] == pytest.approx([3 * 2 / 2**10, 1])


def test_a_report_replaces_only_an_earlier_report(tmp_path, capsys):
    (tmp_path / "t.csv").write_text("fixed,moving\na.mha,b.mha")
    arguments = "evaluate", tmp_path / "t.csv", "-o", tmp_path
    run(*arguments)
    (tmp_path / "t.csv").write_text("id,fixed,moving\nanother,a.mha,b.mha")
    run(*arguments)
    assert "Replaced from an earlier run: report.html" in capsys.readouterr().out
    (tmp_path / "results.csv").write_text("my own")
    run(*arguments)
    assert "would overwrite changes" in capsys.readouterr().err
    assert (tmp_path / "results.csv").read_text() == "my own"
