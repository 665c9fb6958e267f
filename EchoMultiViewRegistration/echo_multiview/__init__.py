"""Align and fuse 3D+t echocardiography views from any probe position, without landmarks.

>>> result = register(read_sequence("apical.seq.nrrd"), read_sequence("parasternal.mha"))
>>> result.moving_to_fixed, result.reliable, result.reason
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .methods import load

if TYPE_CHECKING:
    from .clip import Clip, Mask
    from .errors import Cancelled, InputError
    from .files.clips import read_sequence
    from .files.masks import read_mask
    from .files.sequences import write_sequence
    from .files.transforms import read_transform, write_transform
    from .fusion.fusion import fuse
    from .grid import Grid
    from .registration import register, register_views
    from .result import Result
    from .settings import Settings
    from .timing import Timing

__version__ = "0.1.0"

# Imported on first use, so that opening the panel or asking for --help does not wait for torch.
_HOMES = {
    "Cancelled": "errors",
    "Clip": "clip",
    "Grid": "grid",
    "InputError": "errors",
    "Mask": "clip",
    "Result": "result",
    "Settings": "settings",
    "Timing": "timing",
    "fuse": "fusion.fusion",
    "read_mask": "files.masks",
    "read_sequence": "files.clips",
    "read_transform": "files.transforms",
    "register": "registration",
    "register_views": "registration",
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
