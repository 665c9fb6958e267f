"""The command as a process of its own."""

import os
import subprocess
import sys

import pytest

REGISTER = ["register", "junk.mha", "junk.mha", "-o", "out"]


def run_after(preamble, words, folder):
    """On a clip that is refused once it has been opened."""
    (folder / "junk.mha").write_text("junk")
    script = f"""
import sys, threading; sys.path[:] = {sys.path!r}
from echo_multiview.cli.process import run

def on_import(act):
    class Finder:
        def find_spec(self, name, *_):
            act(name)
    sys.meta_path.insert(0, Finder())

{preamble}
run()
"""
    command = [sys.executable, "-c", script, *words]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120, check=False)


@pytest.mark.parametrize("words", [REGISTER, ["fuse", "junk.mha", "junk.mha", "junk.mha"]])
def test_the_thread_that_ctrl_c_reaches_imports_nothing_while_torch_loads(tmp_path, words):
    preamble = """
@on_import
def tell(name):
    if threading.current_thread() is threading.main_thread() and threading.active_count() > 1:
        print(name)
"""
    run = run_after(preamble, words, tmp_path)
    assert (run.returncode, run.stdout) == (2, "")


def test_ctrl_c_during_the_first_imports_is_no_traceback(tmp_path):
    preamble = """
@on_import
def interrupt(name):
    if name == "echo_multiview.core.result":
        raise KeyboardInterrupt
"""
    run = run_after(preamble, REGISTER, tmp_path)
    assert (run.returncode, run.stderr) == (130, "echo-multiview: Interrupted.\n")


def test_a_closed_standard_output_is_no_traceback(tmp_path):
    run = run_after("sys.stdout = None", REGISTER, tmp_path)
    assert run.returncode == 2
    assert "Traceback" not in run.stderr


@pytest.mark.parametrize(("flags", "status"), [([], 0), (["-u"], 141)])
def test_nor_is_a_reader_that_has_left(files, tmp_path, flags, status):
    reading, writing = os.pipe()
    os.close(reading)
    words = ["register", files / "apical.mha", files / "offaxis1.mha", "-o", tmp_path]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONUNBUFFERED": ""}
    command = [sys.executable, *flags, "-m", "echo_multiview", *words]
    run = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, env=environment, text=True, check=False)
    os.close(writing)
    assert (run.returncode, run.stderr) == (status, "")
    assert (tmp_path / "result.json").exists()
