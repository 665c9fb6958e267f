"""Every choice that a registration takes. The Python call, the command line and the panel are all built from it."""

from __future__ import annotations

import difflib
import numbers
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any

from .errors import InputError
from .methods import METHODS, METRICS, OPTIMIZERS


@dataclass(frozen=True)
class Option:
    """How a setting is shown and checked. One whose default is ``None`` is chosen automatically."""

    kind: type
    label: str
    help: str
    choices: tuple[str, ...] = ()
    limits: tuple[float, float] = (0, 0)
    unit: str = ""
    used_by: tuple[str, ...] = ()  # the metrics and optimisers that read it; empty for all

    def parse(self, text: str) -> Any:
        """Text that does not read as this kind is left for ``check`` to refuse."""
        try:
            return {"true": True, "false": False}[text.lower()] if self.kind is bool else self.kind(text)
        except (KeyError, ValueError):
            return text

    def check(self, name: str, value: Any) -> Any:
        """The value as a plain ``kind``."""
        low, high = self.limits
        if self.choices:
            valid = isinstance(value, str) and value in self.choices
            expected = f"one of {', '.join(self.choices)}"
        elif self.kind is bool:
            valid = value in (True, False)
            expected = "True or False"
        else:
            number, noun = (numbers.Integral, "a whole number") if self.kind is int else (numbers.Real, "a number")
            valid = isinstance(value, number) and low <= float(value) <= high
            expected = f"{noun} from {low} to {high}"
        if not valid:
            raise InputError(f"The setting {name} must be {expected}, not {value!r}.")
        return self.kind(value)


def _choice(default: str | None, choices: Iterable[str], label: str, text: str, *used_by: str) -> Any:
    return field(default=default, metadata={"option": Option(str, label, text, tuple(choices), used_by=used_by)})


def _number(default: float | None, limits: tuple[float, float], unit: str, label: str, text: str, *used_by: str) -> Any:
    option = Option(type(limits[1]), label, text, limits=limits, unit=unit, used_by=used_by)
    return field(default=default, metadata={"option": option})


def _switch(default: bool, label: str, text: str, *used_by: str) -> Any:
    return field(default=default, metadata={"option": Option(bool, label, text, used_by=used_by)})


FUSION_MODES = ("weighted", "mean", "maximum", "wavelet")
_BOUNDED = ("particle-filter", "exhaustive")


@dataclass(frozen=True)
class Settings:
    # fmt: off
    method: str = _choice("auto", METHODS, "Method",
        "A named pair of metric and optimiser. auto suits almost every study.")
    metric: str | None = _choice(None, METRICS, "Metric",
        "What scores a pose, in place of the method's own metric.")
    optimizer: str | None = _choice(None, OPTIMIZERS, "Optimiser",
        "What proposes poses, in place of the method's own optimiser.")
    device: str = _choice("auto", ("auto", "cpu", "cuda"), "Device",
        "auto takes CUDA when it works. If CUDA fails, the job finishes on the CPU and says so.")
    seed: int = _number(0, (0, 2**31 - 1), "", "Seed",
        "The same seed gives the same result.", "particle-filter")
    align_time: bool = _switch(True, "Align in time",
        "Find each clip's beat from its images. Off, every clip is one beat that starts at end-diastole.")
    time_interpolation: str = _choice("nearest", ("nearest", "smooth"), "Between frames",
        "Show a phase by the nearest frame, as Peressutti et al. do, or by a blend of the two around it.")

    voxel_size: float = _number(2.0, (0.5, 8.0), "mm", "Working voxel",
        "That the frames are smoothed onto, in an adult heart; never finer than the clip's own.", "pca", "ncc", "ssd")

    gamma: float = _number(0.1, (0.0, 1.0), "", "Gamma",
        "The weight of the distance term; the perimeter term has the rest.", "pca")
    retained_variance: float = _number(0.99, (0.01, 1.0), "", "Retained variance",
        "The share of the fixed view's variance that its principal components keep.", "pca")
    form: str = _choice("authors", ("authors", "printed"), "Formula",
        "The metric as its authors ran it, or as their Equation 5 is printed.", "pca")
    flatten: bool = _switch(True, "Flatten brightness",
        "Take out glare and fading with depth before NCC. Off, the frames are compared as in the paper.", "ncc")
    phase_frames: str = _choice("ed-es", ("ed-es", "all"), "Frames",
        "Compare end-diastole and end-systole, or every frame.", "phase")

    rotation_limit: float | None = _number(None, (0.0, 180.0), "degrees", "Rotation limit",
        "The furthest turn from the start, about each axis. Automatic: 2 after the search, otherwise 45.", *_BOUNDED)
    translation_limit: float | None = _number(None, (0.0, 300.0), "mm", "Translation limit",
        "The furthest shift from the start, along each axis. Automatic: 2.5 after the search, otherwise 60.", *_BOUNDED)
    particles: int = _number(800, (8, 100_000), "", "Particles",
        "How many poses the filter starts with. The cloud thins as it closes in.", "particle-filter")
    iterations: int = _number(30, (1, 1000), "", "Iterations",
        "How often the filter predicts, updates and resamples.", "particle-filter")
    grid_points: int = _number(7, (3, 13), "", "Grid points",
        "Along each of the six parameters, from limit to limit.", "exhaustive")
    grid_refinements: int = _number(6, (0, 12), "", "Grid refinements",
        "Ever finer grids around the best pose. 0 gives the paper's single grid.", "exhaustive")

    nonrigid: str = _choice("off", ("off", "end-diastole", "each-frame"), "Non-rigid refinement",
        "Follow the rigid pose with a B-spline. It changes the shapes that you may want to measure.")
    control_spacing: float = _number(20.0, (8.0, 100.0), "mm", "Control spacing",
        "Between the B-spline's finest control points, in an adult heart; less in a smaller one.", "nonrigid")
    bending_weight: float = _number(1.0, (0.0, 1000.0), "", "Bending weight",
        "The penalty on the B-spline's bending energy. More is stiffer.", "nonrigid")
    # fmt: on

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            if value is not None or setting.default is not None:
                object.__setattr__(self, setting.name, OPTIONS[setting.name].check(setting.name, value))

    @classmethod
    def from_keywords(cls, keywords: dict[str, Any]) -> Settings:
        for name in keywords.keys() - OPTIONS.keys():
            close = difflib.get_close_matches(name, OPTIONS, 1)
            ending = f"; did you mean {close[0]}?" if close else "."
            raise InputError(f"There is no setting '{name}'{ending}")
        return cls(**keywords)

    @property
    def optimizer_name(self) -> str:
        return self.optimizer or METHODS[self.method][1]

    def metric_name(self, with_masks: bool = False) -> str:
        """The methods of Uruththirakodeeswaran et al. align the masks when they have a pair of them."""
        return self.metric or ("mask-ncc" if with_masks and self.method in _BOUNDED else METHODS[self.method][0])

    def uses(self, name: str) -> bool:
        """Whether the setting of that name has any effect."""
        active = {self.metric_name(), self.optimizer_name, "nonrigid" if self.nonrigid != "off" else ""}
        return not OPTIONS[name].used_by or not active.isdisjoint(OPTIONS[name].used_by)


OPTIONS: dict[str, Option] = {setting.name: setting.metadata["option"] for setting in fields(Settings)}
