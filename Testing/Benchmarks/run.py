"""Every figure in the manual: ``python Testing/Benchmarks/run.py [SECTION ...]``, all sections by default."""

import argparse
import importlib
import os
import platform
import sys
from pathlib import Path

TESTING = Path(__file__).resolve().parents[1]
sys.path += map(str, [TESTING, TESTING / "Files", TESTING / "Slicer", TESTING.parent / "EchoMultiViewRegistration"])

SECTIONS = {
    "speed": "bench_speed",
    "busy": "bench_speed",
    "command": "bench_command",
    "bspline": "bench_speed",
    "fusing": "bench_speed",
    "study": "bench_speed",
    "batch": "bench_command",
    "panel": "bench_panel",
    "cuda": "bench_cuda",
    "accuracy": "bench_accuracy",
    "papers": "bench_accuracy",
    "same_view": "bench_accuracy",
    "pairing": "bench_pairing",
    "kinds": "bench_kinds",
    "timing": "bench_accuracy",
    "views": "bench_accuracy",
    "fusion": "bench_fusion",
    "carrying": "bench_review",
    "ventricle": "bench_review",
    "review": "bench_review",
    "overlap": "bench_trust",
    "verdict": "bench_trust",
    "fit_verdict": "fit_verdict",
    "robustness": "bench_trust",
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    chosen = parser.parse_args().sections or SECTIONS
    if unknown := set(chosen) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(unknown)}")
    import torch

    print(
        f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}, torch {torch.__version__}"
    )
    for name in chosen:
        print(f"\n## {name}", flush=True)
        getattr(importlib.import_module(SECTIONS[name]), name)()
