"""Getting PyTorch into Slicer, and knowing whether it can use the GPU."""

from __future__ import annotations

import importlib
import importlib.metadata
import importlib.util
import re
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import slicer.util

TORCH = "torch>=2.2"
_WHEELS = "https://download.pytorch.org/whl/"
_CUDA_BUILDS = ((13, 0), (12, 8), (12, 6), (12, 4), (12, 1), (11, 8))
_LAST_BUILD_FOR_OLD_CARDS, _OLDEST_CURRENT_CARD = (12, 6), 7.5


def has_torch() -> bool:
    return importlib.util.find_spec("torch") is not None


def install_torch() -> bool:
    """Ask, then install. Returns whether torch is there afterwards."""
    if importlib.util.find_spec("PyTorchUtils") is not None:
        importlib.import_module("PyTorchUtils").PyTorchUtilsLogic().installTorch(askConfirmation=True)
    else:
        build = torch_build()
        size = "a few hundred MB" if build == "cpu" else "about 3 GB"
        if not slicer.util.confirmOkCancelDisplay(
            f"Download PyTorch ({build} build, {size}) and install it into Slicer?"
        ):
            return False
        with tempfile.TemporaryDirectory() as folder:
            # Pinning what Slicer came with makes pip fail rather than replace any of it.
            pins = Path(folder, "installed.txt")
            versions = {each.metadata["Name"]: each.version for each in reversed([*importlib.metadata.distributions()])}
            pins.write_text("".join(f"{name}=={version}\n" for name, version in versions.items() if name))
            source = [] if sys.platform == "darwin" else ["--index-url", _WHEELS + build]
            slicer.util.pip_install([TORCH, "--constraint", str(pins), *source])
    importlib.invalidate_caches()
    return has_torch()


def torch_build() -> str:
    """The newest that both the NVIDIA driver and the card support."""
    driver = re.search(r"CUDA (?:UMD )?Version: *(\d+)\.(\d+)", _ask_nvidia_driver())
    newest = (int(driver[1]), int(driver[2])) if driver else (0, 0)
    card = re.match(r"\d+\.\d+", _ask_nvidia_driver("--query-gpu=compute_cap", "--format=csv,noheader"))
    if card and float(card[0]) < _OLDEST_CURRENT_CARD:
        newest = min(newest, _LAST_BUILD_FOR_OLD_CARDS)
    return next((f"cu{major}{minor}" for major, minor in _CUDA_BUILDS if (major, minor) <= newest), "cpu")


@cache
def unused_gpu_note() -> str:
    """Call it only once torch has been imported."""
    torch = sys.modules["torch"]
    if torch.cuda.is_available() or (build := torch_build()) == "cpu":
        return ""
    return f"This computer has an NVIDIA GPU that PyTorch {torch.__version__} cannot use; its {build} build could."


def _ask_nvidia_driver(*arguments: str) -> str:
    program = shutil.which("nvidia-smi")
    try:
        hidden = getattr(subprocess, "CREATE_NO_WINDOW", 0)
        return (
            subprocess.check_output([program, *arguments], text=True, timeout=5, creationflags=hidden)
            if program
            else ""
        )
    except (OSError, subprocess.SubprocessError):
        return ""
