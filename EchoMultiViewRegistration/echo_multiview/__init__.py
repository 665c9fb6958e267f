"""Align and fuse 3D+t echocardiography views from any probe position, without landmarks.

>>> result = register(read_sequence("apical.seq.nrrd"), read_sequence("parasternal.mha"))
>>> result.moving_to_fixed, result.reliable, result.reason
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .core.methods import load

if TYPE_CHECKING:
    from .core.clip import Clip, Mask
    from .core.errors import Cancelled, InputError
    from .core.grid import Grid
    from .core.result import Result
    from .core.settings import Settings
    from .core.timing import Timing
    from .files.clips import read_sequence
    from .files.itk_bridge import from_sitk, to_sitk
    from .files.masks import read_mask
    from .files.results import read_results
    from .files.sequences import write_sequence
    from .files.transforms import read_transform, write_transform
    from .fusion.applying import apply
    from .fusion.fusion import fuse
    from .fusion.ventricle import merge_ventricle
    from .registration.register import register, register_views

__version__ = "0.2.0"

# Imported on first use, so that opening the panel or asking for --help does not wait for torch.
_HOMES = {
    "Cancelled": "core.errors",
    "Clip": "core.clip",
    "Grid": "core.grid",
    "InputError": "core.errors",
    "Mask": "core.clip",
    "Result": "core.result",
    "Settings": "core.settings",
    "Timing": "core.timing",
    "apply": "fusion.applying",
    "from_sitk": "files.itk_bridge",
    "fuse": "fusion.fusion",
    "merge_ventricle": "fusion.ventricle",
    "read_mask": "files.masks",
    "read_results": "files.results",
    "read_sequence": "files.clips",
    "read_transform": "files.transforms",
    "register": "registration.register",
    "register_views": "registration.register",
    "to_sitk": "files.itk_bridge",
    "write_sequence": "files.sequences",
    "write_transform": "files.transforms",
}
__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return load(f"{_HOMES[name]}.{name}")


def __dir__() -> list[str]:
    return [*__all__]
