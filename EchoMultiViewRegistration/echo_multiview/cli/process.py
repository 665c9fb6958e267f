"""The command as a process of its own, which may start and end in ways that a call of ``main`` must not."""

from __future__ import annotations

import atexit
import gc
import importlib
import os
import sys
import threading
from contextlib import suppress
from typing import NoReturn

from .arguments import build_parser
from .commands import execute

# What a command needs once it has read its clips.
_NEEDED_AFTER_READING = {"register": "..studies.register", "fuse": "..studies.stored"}


def run() -> NoReturn:
    arguments = build_parser().parse_args()
    status: int | None = None

    @atexit.register  # the first to be registered is the last to run
    def leave_without_tearing_down() -> None:
        """Unloading torch takes longer than a registration, and a refusal need not wait for it to have loaded."""
        if status is not None:
            for stream in (sys.stdout, sys.stderr):
                stream.flush()
            os._exit(status)

    if module := _NEEDED_AFTER_READING.get(arguments.command):
        _import_meanwhile(module)
    status = execute(arguments)
    sys.exit(status)


def _import_meanwhile(module: str) -> None:
    """Reading is mostly decompression, which leaves Python free to import torch."""

    def load() -> None:
        with suppress(Exception):  # the command's own import will raise it
            importlib.import_module(module, __package__)
        gc.freeze()
        gc.enable()

    gc.disable()  # imports make many objects and no garbage; searching them takes a fifth of their time
    importlib.import_module("..core.result", __package__)  # with numpy, which both threads need first
    threading.Thread(target=load, daemon=True).start()
