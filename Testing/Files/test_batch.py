import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import distributed
import psutil
import pytest
from running import run, run_batches_in_this_process

from echo_multiview import read_results
from echo_multiview.cli import main
from echo_multiview.studies import batch
from echo_multiview.studies.request import StudyRequest, ViewFiles
from echo_multiview.studies.table import read_studies


def summary(folder):
    with (folder / "summary.csv").open(encoding="utf-8-sig", newline="") as file:
        return [*csv.DictReader(file)]


def cohort(files, folder, count):
    (folder / "t.csv").write_text("fixed,moving\n" + f"{files / 'apical.mha'},{files / 'offaxis1.mha'}\n" * count)
    return ["batch", str(folder / "t.csv"), "-o", str(folder / "out")]


def wait_for_a_result(folder):
    deadline = time.monotonic() + 120
    while not [*folder.glob("out/*/result.json")] and time.monotonic() < deadline:
        time.sleep(0.01)


def test_bad_studies_are_recorded_and_a_rerun_does_only_what_changed(files, tmp_path):
    for name in ("apical", "offaxis1", "stranger"):
        shutil.copy(files / f"{name}.mha", tmp_path)
    (tmp_path / "broken.mha").write_text("junk")
    rows = [
        "=1+1,apical.mha,offaxis1.mha",
        "../up,apical.mha,stranger.mha",
        "broken,apical.mha,broken.mha",
        "short,apical.mha,",
        "long,a,b,c",
    ]
    (tmp_path / "t.csv").write_text("\n".join(["study,fixed,moving", *rows]))
    out = tmp_path / "out"
    arguments = ["batch", str(tmp_path / "t.csv"), "-o", str(out), "--workers", "1"]
    assert main(arguments) == 2
    expected = [
        ("'=1+1", "reliable"),
        ("../up", "doubtful"),
        ("broken", "failed"),
        ("short", "failed"),
        ("long", "failed"),
    ]
    assert [(row["study"], row["status"]) for row in summary(out)] == expected
    stamps = {path: path.stat().st_mtime_ns for path in out.glob("*/result.json")}
    assert len(stamps) == 2

    (tmp_path / "t.csv").write_text("\n".join(["study,fixed,moving", *rows[:3]]))
    shutil.copy(files / "parasternal.mha", tmp_path / "broken.mha")
    assert main(arguments) == 3
    assert {path: path.stat().st_mtime_ns for path in stamps} == stamps
    shutil.copy(files / "parasternal.mha", tmp_path / "stranger.mha")
    assert main(arguments) == 0
    assert sum(path.stat().st_mtime_ns != stamp for path, stamp in stamps.items()) == 1


def test_a_summary_is_called_replaced_only_if_it_ends_up_changed(files, tmp_path, capsys):
    arguments = [*cohort(files, tmp_path, 0), "--workers", "1"]
    (tmp_path / "broken.mha").write_text("junk")
    for row_count, is_changed in (1, False), (1, False), (2, True):
        (tmp_path / "t.csv").write_text("fixed,moving\n" + f"{files / 'apical.mha'},broken.mha\n" * row_count)
        assert main(arguments) == 2
        assert ("Replaced from an earlier run: index.html, summary.csv." in capsys.readouterr().out) == is_changed


def test_a_rerun_finishes_a_killed_batch(files, tmp_path):
    arguments = [*cohort(files, tmp_path, 6), "--workers", "1"]
    process = subprocess.Popen(
        [sys.executable, "-m", "echo_multiview", *arguments], env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    )
    wait_for_a_result(tmp_path)
    children = psutil.Process(process.pid).children()
    process.kill()
    process.wait()
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in psutil.wait_procs(children, 3)[1])
    stamps = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/*/result.json")}
    assert 0 < len(stamps) < 6
    assert main(arguments) == 0
    assert [row["status"] for row in summary(tmp_path / "out")] == ["reliable"] * 6
    assert {path: path.stat().st_mtime_ns for path in stamps} == stamps
    assert not [*tmp_path.glob("out/*/.unfinished*")]


def kill_after_the_first_result(folder, find_pid):
    def kill():
        wait_for_a_result(folder)
        os.kill(find_pid(), signal.SIGKILL)

    killer = threading.Thread(target=kill)
    killer.start()
    return killer


def test_a_local_worker_that_dies_loses_no_study(files, tmp_path):
    killer = kill_after_the_first_result(
        tmp_path,
        lambda: next(each.pid for each in psutil.Process().children() if "spawn_main" in " ".join(each.cmdline())),
    )
    assert main([*cohort(files, tmp_path, 5), "--workers", "1"]) == 0
    killer.join()
    assert len(summary(tmp_path / "out")) == 5


def test_a_dask_cluster_with_a_worker_killed_mid_run(files, tmp_path):
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        victim = cluster.workers[0].pid
        killer = kill_after_the_first_result(tmp_path, lambda: victim)
        assert main([*cohort(files, tmp_path, 8), "--scheduler", cluster.scheduler_address]) == 0
        killer.join()
        assert not psutil.pid_exists(victim)
    assert [row["status"] for row in summary(tmp_path / "out")] == ["reliable"] * 8


@pytest.fixture
def in_this_process(monkeypatch):
    run_batches_in_this_process(monkeypatch)


@pytest.mark.usefixtures("in_this_process")
def test_a_released_batch_is_run_again_and_replaced(released, capsys):
    record = released / "out/p001/result.json"
    (entry,) = read_studies(released / "studies.csv", StudyRequest((ViewFiles(Path()),)), "utf-8").entries
    record.write_text(
        json.dumps(json.loads(record.read_text()) | {"fingerprint": batch._fingerprints(entry.request).registration})
    )
    assert run("batch", released / "studies.csv", "-o", released / "out") == 0
    assert json.loads(record.read_text())["format_version"] == 2
    assert "field-of-view.png, fused.seq.nrrd, parasternal.nonrigid-frame0.tfm." in capsys.readouterr().out
    assert not list(record.parent.glob("f*"))
    assert "uncertainty_mm" in summary(released / "out")[0]


@pytest.mark.usefixtures("in_this_process")
def test_a_failed_rerun_moves_the_old_result_aside(released):
    folder = released / "out/p001"
    (folder / "notes.txt").write_text("mine")
    (released / "parasternal.seq.nrrd").unlink()
    assert run("batch", released / "studies.csv", "-o", released / "out") == 2
    assert sorted(path.name for path in folder.iterdir()) == ["notes.txt", "outdated"]
    assert read_results(folder / "outdated")[0].deformations
    (row,) = summary(released / "out")
    assert row["reason"].startswith("'parasternal.seq.nrrd' does not exist.")
    assert row["reason"].endswith("moved to 'p001/outdated'.")


def test_a_summary_of_the_users_own_is_refused_before_any_work(released, capsys):
    (released / "out/summary.csv").write_text("study,my verdict\np001,good")
    assert run("batch", released / "studies.csv", "-o", released / "out") == 2
    assert "summary.csv' would overwrite a file" in capsys.readouterr().err
    assert (released / "out/summary.csv").read_text() == "study,my verdict\np001,good"


def test_ctrl_c_stops_the_queued_studies_and_the_summary_is_true(files, tmp_path):
    process = subprocess.Popen(
        [sys.executable, "-m", "echo_multiview", *cohort(files, tmp_path, 6), "--workers", "1"],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),  # a background job would inherit "ignore"
    )
    wait_for_a_result(tmp_path)
    os.killpg(process.pid, signal.SIGINT)  # as a terminal sends it
    begun = len(list(tmp_path.glob("out/*/result.json"))) + 1
    assert b"Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 130
    finished = {path.parent.name for path in tmp_path.glob("out/*/result.json")}
    assert 1 <= len(finished) <= begun < 6
    assert {row["study"] for row in summary(tmp_path / "out") if row["status"] != "not run"} == finished


def test_a_dask_worker_that_lacks_the_package_is_named(files, tmp_path, capsys):
    (tmp_path / "echo_multiview.py").write_text("raise ModuleNotFoundError('echo_multiview')")
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        options = ["--no-nanny", "--no-dashboard", "--host=127.0.0.1", "--dashboard-address=127.0.0.1:0"]
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, *options]
        worker = subprocess.Popen(command, cwd=tmp_path)  # it joins after the jobs have been sent
        try:
            assert main([*cohort(files, tmp_path, 2), "--scheduler", cluster.scheduler_address]) == 2
        finally:
            worker.kill()
            worker.wait()
    assert "lacks this package; install echo-multiview" in capsys.readouterr().err
    assert [row["status"] for row in summary(tmp_path / "out")] == ["not run"] * 2
