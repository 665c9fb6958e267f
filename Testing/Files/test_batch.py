import csv
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import distributed
import psutil
import pytest

from echo_multiview import InputError
from echo_multiview.cli import main
from echo_multiview.studies.request import StudyRequest, ViewFiles
from echo_multiview.studies.table import read_studies

TEMPLATE = StudyRequest((ViewFiles(Path()),))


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


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("study,fixed,moving\nZoé,a b.mha,c.mha\n", "utf-8"),
        ("Study;FIXED;Moving\r\nZoé;a b.mha;c.mha\r\n;;\r\n", "utf-8-sig"),
        ("study\tfixed\tmoving\nZoé\ta b.mha\tc.mha", "utf-16"),
        (
            "Cohort 1, fixed and moving views;;\n\nstudy ; fixed ; moving ; "
            'notes\n\n"Zoé"; "a b.mha" ;c.mha; fine, really\n',
            "cp1252",
        ),
        ("sep=|\nmoving 1|moving_2|ID|fixed|\nc.mha||Zoé|a b.mha|\n", "utf-8"),
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, text, encoding):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    if not encoding.startswith("utf-8"):
        with pytest.raises(InputError, match="name its encoding"):
            read_studies(tmp_path / "t.csv", TEMPLATE, "utf-8-sig")
    (entry,) = read_studies(
        tmp_path / "t.csv", TEMPLATE, encoding.replace("utf-8-sig", "utf-8").replace("utf-8", "utf-8-sig")
    )
    assert (entry.name, [view.clip for view in entry.request.views]) == (
        "Zoé",
        [tmp_path / "a b.mha", tmp_path / "c.mha"],
    )


def test_a_rows_own_masks_spacing_and_start(tmp_path):
    (tmp_path / "t.csv").write_text(
        "fixed;moving 2;moving 10;Moving mask 10;moving 10 mask "
        "frame;spacing;start\na;b;d\\c;m;4;0,9 x 1,1 x 0,8;s.tfm\n"
    )
    view = read_studies(tmp_path / "t.csv", TEMPLATE, "utf-8")[0].request.views[2]
    assert view == ViewFiles(tmp_path / "d/c", tmp_path / "m", None, 4, (0.9, 1.1, 0.8), None, tmp_path / "s.tfm")


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a,b\n1,2", "no header row"), ("fixed,moving\n", "no rows"), ("fixed,moving,Moving\na,b,c", "two columns")],
)
def test_ambiguous_tables(tmp_path, text, cause):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_studies(tmp_path / "t.csv", TEMPLATE, "utf-8")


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


def test_a_rerun_finishes_a_killed_batch(files, tmp_path):
    arguments = [*cohort(files, tmp_path, 6), "--workers", "1"]
    process = subprocess.Popen(
        [sys.executable, "-m", "echo_multiview", *arguments], env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    )
    wait_for_a_result(tmp_path)
    workers = psutil.Process(process.pid).children()
    process.kill()
    process.wait()
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in psutil.wait_procs(workers, 3)[1])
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
