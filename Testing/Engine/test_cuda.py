"""The GPU against the CPU. These need only torch, numpy and scipy."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from echo_multiview import fuse, register, register_views
from echo_multiview.core.methods import METHODS
from echo_multiview.core.settings import FUSION_MODES
from shared_data import error

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@needs_gpu
@pytest.mark.parametrize("method", METHODS)
def test_the_gpu_gives_the_cpus_pose_every_time(study, method):
    fixed, moving = study[:2]
    cpu, gpu, again = (
        register(fixed.clip, moving.clip, method=method, device=device) for device in ("cpu", "auto", "cuda")
    )
    assert (gpu.device, gpu.notes, gpu.reliable) == ("cuda", (), cpu.reliable)
    assert error(fixed, replace(moving, to_heart=fixed.to_heart @ cpu.moving_to_fixed), gpu.moving_to_fixed).tre < 0.1
    assert np.array_equal(gpu.moving_to_fixed, again.moving_to_fixed)


@needs_gpu
def test_masks_and_the_bspline(study):
    options = {
        "fixed_mask": study[0].mask,
        "moving_mask": study[1].mask,
        "method": "particle-filter",
        "nonrigid": "end-diastole",
    }
    cpu, gpu = (register(study[0].clip, study[1].clip, device=device, **options) for device in ("cpu", "cuda"))
    assert gpu.device == "cuda"
    assert gpu.dice.after_nonrigid == pytest.approx(cpu.dice.after_nonrigid, abs=0.005)


@needs_gpu
@pytest.mark.parametrize("mode", FUSION_MODES)
def test_fusion(study, mode):
    clips = [view.clip for view in study]
    results = register_views(clips)
    cpu, gpu = (fuse(clips, results, mode=mode, device=device) for device in ("cpu", "cuda"))
    assert (results[0].device, gpu.notes) == ("cuda", ())
    assert np.mean(np.abs(cpu.frames.astype(int) - gpu.frames) > 1) < 1e-3


@needs_gpu
def test_running_out_of_gpu_memory_finishes_on_the_cpu(study, result):
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-6)
    try:
        fallen = register(study[0].clip, study[1].clip)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert fallen.device == "cpu"
    assert "out of memory" in fallen.notes[0]
    assert np.array_equal(fallen.moving_to_fixed, result.moving_to_fixed)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a computer without a CUDA device")
def test_asking_for_a_missing_gpu_says_so(study):
    assert register(study[0].clip, study[1].clip, device="cuda").notes == (
        "PyTorch finds no CUDA device, so the job ran on the CPU.",
    )
