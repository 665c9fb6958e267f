"""The panel, under an event loop that holds the GIL as Slicer's does. Each pair gets a process of its own."""

import json
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

CHOOSING_SECONDS = 3
PRESSES = 5


def panel():
    """Medians over the pairs, with their ranges."""
    from measuring import CLINICAL_SIZE, fresh_pairs, head, median_and_range, row

    sizes = {"Clinical": CLINICAL_SIZE, "2 mm": None}
    runs = [[*map(in_a_new_process, fresh_pairs(size))] for size in sizes.values()]
    head("Step", *sizes)
    for step in runs[0][0]:
        row(step, *(median_and_range([figures[step] for figures in by_pair]) for by_pair in runs))


def in_a_new_process(views):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "clips").write_bytes(pickle.dumps([view.clip for view in views]))
        script = f"import sys; sys.path[:] = {sys.path!r}; import bench_panel; bench_panel.measure({folder!r})"
        run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
        if run.returncode:
            raise RuntimeError(run.stderr)
        return json.loads(Path(folder, "figures").read_text())


def measure(folder):
    from stand_ins import Application

    from EchoMultiViewRegistrationLib import RegistrationLogic
    from EchoMultiViewRegistrationLib.mrml import Index, add_sequence
    from EchoMultiViewRegistrationLib.scene_clip import SceneClip
    from EchoMultiViewRegistrationLib.ui.panel import Panel

    app = Application(folder)
    clips = pickle.loads(Path(folder, "clips").read_bytes())
    for clip in clips:
        index = Index([*map(str, clip.frame_times)])
        node = add_sequence(app.scene, clip.name, "sample", clip.frames, clip.grid, index)
        SceneClip(node).show().CreateDefaultDisplayNodes()
    assert "torch" not in sys.modules
    form = Panel(RegistrationLogic(app.scene))  # which proposes the views
    figures = registering(form, clips) | editing_and_fusing(form) | beside_busy_processes(form) | cancelling(form)
    Path(folder, "figures").write_text(json.dumps(figures))
    form.cleanup()
    app.close()


def press(button):
    """The seconds until the job has ended, and the longest for which the main thread stalled."""
    from stand_ins import spin

    from EchoMultiViewRegistrationLib.ui.driver import JobDriver

    assert button.enabled
    began = time.perf_counter()
    button.click()
    click = time.perf_counter() - began
    stall = max(click, spin(lambda: not JobDriver.running))
    return time.perf_counter() - began, stall


def registering(form, clips):
    from stand_ins import spin

    chosen = time.perf_counter()
    choosing_stall = spin(lambda: time.perf_counter() - chosen > CHOOSING_SECONDS)
    first, _ = press(form.register_button)
    later, stalls = zip(*(press(form.register_button) for _ in range(PRESSES)), strict=True)
    paused = time.perf_counter()
    spin(lambda: time.perf_counter() - paused > CHOOSING_SECONDS)
    after_a_pause, _ = press(form.register_button)  # a virtual machine may have taken the freed memory back by now
    from measuring import warm_median

    from echo_multiview import register

    return {
        f"First Register, {CHOOSING_SECONDS} s after the views were chosen (s)": first,
        "A later Register (s)": median(later),
        "The first over a later one": first / median(later),
        f"A later Register, after a pause of {CHOOSING_SECONDS} s (s)": after_a_pause,
        "The same call from Python (s)": warm_median(lambda: register(*clips))[0],
        "Longest stall while choosing (s)": choosing_stall,
        "Longest stall of a later Register (s)": max(stalls),
    }


def editing_and_fusing(form):
    from scene_tools import move_by_hand

    node = form.results.alignments[0].node
    edits = []
    for shift in (1.0, -1.0) * PRESSES:
        began = time.perf_counter()
        move_by_hand(node, shift)
        edits.append(time.perf_counter() - began)
    form.logic.accept(node)  # a poor window's result may be doubtful
    form.refresh()
    seconds, stall = press(form.fusion.button)
    return {
        "Moving a result by hand, until its verdict is renewed (s)": median(edits),
        "Fuse (s)": seconds,
        "Longest stall of Fuse (s)": stall,
    }


def beside_busy_processes(form):
    from measuring import busy_processes

    figures = {}
    for method in ("auto", "pca"):
        form.parameters["method"] = method
        idle = median(press(form.register_button)[0] for _ in range(PRESSES))
        with busy_processes():
            crowded = median(press(form.register_button)[0] for _ in range(PRESSES))
        figures[f"{method}, idle (s)"] = idle
        figures[f"{method}, beside a busy process on each core (s)"] = crowded
        figures[f"{method}, busy over idle"] = crowded / idle
    return figures


def cancelling(form):
    from stand_ins import spin

    form.parameters["method"] = "pca"
    waits = []
    for fraction in (0.01, 0.1, 0.35, 0.6, 0.9):
        form.register_button.click()
        spin(lambda fraction=fraction: form.job is None or form.job.progress[0] > fraction)
        waits.append(press(form.cancel_button)[0])
    return {"Cancel, until the worker has stopped, worst of five (s)": max(waits)}
