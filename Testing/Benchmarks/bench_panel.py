"""The panel, under an event loop that holds the GIL as Slicer's does. It runs in a process of its own."""

import pickle
import subprocess
import sys
import tempfile
from pathlib import Path


def panel():
    from measuring import clinical_pair, head, small_pair

    head("Pair", "Step", "Seconds", "Engine's seconds", "Longest stall (s)")
    for name, views in (("2 mm", small_pair()), ("clinical", clinical_pair())):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "clips").write_bytes(pickle.dumps([view.clip for view in views]))
            script = (
                f"import sys; sys.path[:] = {sys.path!r}; import bench_panel; bench_panel.measure({name!r}, {folder!r})"
            )
            run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
            print(run.stderr if run.returncode else run.stdout, end="", flush=True)


def measure(name, folder):
    import time

    from stand_ins import Application, spin

    from EchoMultiViewRegistrationLib import RegistrationLogic
    from EchoMultiViewRegistrationLib.mrml import Index, add_sequence
    from EchoMultiViewRegistrationLib.scene_clip import SceneClip
    from EchoMultiViewRegistrationLib.ui.driver import JobDriver
    from EchoMultiViewRegistrationLib.ui.panel import Panel

    app, clips = Application(folder), pickle.loads(Path(folder, "clips").read_bytes())
    nodes = [
        add_sequence(app.scene, clip.name, "sample", clip.frames, clip.grid, Index([*map(str, clip.frame_times)]))
        for clip in clips
    ]
    for node in nodes:
        SceneClip(node).show().CreateDefaultDisplayNodes()
    form = Panel(RegistrationLogic(app.scene))
    form.parameters.set_views(nodes[0], nodes[1:])
    form.refresh()

    def press(button):
        began = time.perf_counter()
        button.click()
        click = time.perf_counter() - began
        stall = max(click, spin(lambda: not JobDriver.running))
        return time.perf_counter() - began, stall

    assert "torch" not in sys.modules
    first = press(form.register_button)
    from measuring import row, warm_median
    from scene_tools import move_by_hand

    from echo_multiview import register

    row(name, "First press, which imports torch", first[0], "", first[1])
    presses = sorted(press(form.register_button) for _ in range(5))
    row(name, "Register", presses[2][0], warm_median(lambda: register(*clips))[0], max(stall for _, stall in presses))
    node, edits = form.results.alignments[0].node, []
    for shift in (1.0, -1.0) * 5:
        began = time.perf_counter()
        move_by_hand(node, shift)
        edits.append(time.perf_counter() - began)
    form.refresh()
    row(name, "Moving a result by hand, until its verdict is renewed", sorted(edits)[5], "", "")
    seconds, stall = press(form.fusion.button)
    row(name, "Fuse", seconds, "", stall)
    form.parameters["method"] = "pca"
    waits = []
    for fraction in (0.01, 0.1, 0.35, 0.6, 0.9):
        form.register_button.click()
        spin(lambda fraction=fraction: form.job is None or form.job.progress[0] > fraction)
        waits.append(press(form.cancel_button)[0])
    row(name, "Cancel, until the worker has stopped (worst of five)", max(waits), "", "")
    form.cleanup()
    app.close()
