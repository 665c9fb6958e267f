"""The fold with every setting, built from the engine's own list of them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import qt

from echo_multiview.core.limits import MOST_FRAMES
from echo_multiview.core.settings import OPTIONS, Option, Settings

from ..parameters import DEFAULTS, Parameters
from .widgets import editor_for

_START = Option(str, "Start", "Search all poses, or begin where the views are on screen now.", ("search", "current"))
_LIST_VOLUMES = Option(bool, "List single volumes", "Offer single volumes as views too, not only sequences.")
_FUSION = {
    "fusion_bend": Option(bool, "Bend when fusing", "Bend each view smoothly onto the fixed one, for a sharper clip."),
    "fusion_beat_frames": Option(
        int, "Fused frames", "Make one beat of this many frames, not the fixed view's.", limits=(2, MOST_FRAMES)
    ),
    "fusion_voxel_size": Option(
        float, "Fused voxel size", "Make cubes of this size, not the fixed view's voxels.", limits=(0.1, 10), unit="mm"
    ),
}


class SettingsForm:
    def __init__(self, parameters: Parameters, on_edit: Callable[[str, Any], object]) -> None:
        self._parameters = parameters
        self._on_edit = on_edit
        options = [*OPTIONS.items(), *_FUSION.items(), ("list_volumes", _LIST_VOLUMES)]
        options.insert(3, ("start", _START))
        self.layout = qt.QFormLayout()
        self.editors = {}
        self._labels = {}
        for name, option in options:
            self.editors[name] = editor_for(option, DEFAULTS[name] is None, partial(self._edited, name))
            self._labels[name] = qt.QLabel(f"{option.label}:")
            self.layout.addRow(self._labels[name], self.editors[name].widget)

    def refresh(self) -> None:
        """Only the settings that the chosen method reads are shown."""
        settings = Settings(**self._parameters.settings)
        for name, editor in self.editors.items():
            editor.set(self._parameters[name])
            for widget in (editor.widget, self._labels[name]):
                widget.setVisible(name not in OPTIONS or settings.uses(name))

    def _edited(self, name: str) -> None:
        self._on_edit(name, self.editors[name].get())
