"""The GPU beside the same machine's CPU. It needs only torch, numpy and scipy."""

from dataclasses import replace
from functools import partial

import torch
from measuring import clinical_pair, head, row, warm_median

from echo_multiview import fuse, register
from shared_data import error


def cuda():
    if not torch.cuda.is_available():
        print("Skipped: PyTorch finds no GPU.")
        return
    fixed, moving = clinical_pair()
    head(f"Clinical pair, {torch.cuda.get_device_name()}", "GPU seconds", "CPU seconds", "Poses apart (mm)", "Ran on")
    jobs = {method: {"method": method} for method in ("auto", "pca", "particle-filter", "ssd", "phase", "exhaustive")}
    jobs["particle-filter, from the headers"] = {"method": "particle-filter", "start": "current"}
    jobs["particle-filter, from the headers, on the clips' own voxels"] = jobs["particle-filter, from the headers"] | {
        "voxel_size": 0.5
    }
    jobs["auto and B-spline"] = {"nonrigid": "end-diastole"}
    for name, settings in jobs.items():
        (gpu_seconds, gpu), (cpu_seconds, cpu) = (
            warm_median(
                partial(register, fixed.clip, moving.clip, device=device, **settings), 9 if name == "auto" else 2
            )
            for device in ("cuda", "cpu")
        )
        as_on_the_cpu = replace(moving, to_heart=fixed.to_heart @ cpu.moving_to_fixed)
        row(name, gpu_seconds, cpu_seconds, error(fixed, as_on_the_cpu, gpu.moving_to_fixed).tre, gpu.device)
    row(
        "fuse",
        *(warm_median(partial(fuse, [fixed.clip, moving.clip], [cpu], device=each), 1)[0] for each in ("cuda", "cpu")),
        "",
        "",
    )
