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
from .commands import execute, interrupted

_READER_LEFT = 141  # as a shell reports it of any program
_NEEDED_FOR_READING = ("..studies.reading", "..files.results")
_NEEDED_AFTER_READING = {"register": "..studies.register", "fuse": "..studies.stored"}


def run() -> NoReturn:
    arguments = build_parser().parse_args()
    status: int | None = None

    @atexit.register  # the first to be registered is the last to run
    def leave_without_tearing_down() -> None:
        """Unloading torch takes longer than a registration, and a refusal need not wait for it to have loaded."""
        if status is not None:
            for stream in filter(None, (sys.stdout, sys.stderr)):
                with suppress(BrokenPipeError):
                    stream.flush()
            os._exit(status)

    try:
        if module := _NEEDED_AFTER_READING.get(arguments.command):
            _import_meanwhile(module)
        status = execute(arguments)
    except KeyboardInterrupt:
        status = interrupted()
    except BrokenPipeError:  # whoever read the output has left, as `head` does
        status = _READER_LEFT
    sys.exit(status)


def _import_meanwhile(module: str) -> None:
    """Reading is mostly decompression, which leaves Python free to import torch."""

    def load() -> None:
        with suppress(Exception):  # the command's own import will raise it
            importlib.import_module(module, __package__)
        gc.freeze()
        gc.enable()

    gc.disable()  # imports make many objects and no garbage; searching them takes a fifth of their time
    # Ctrl-C on a thread that is competing for Python's import lock can leave it locked, and the readers stuck.
    for needed in _NEEDED_FOR_READING:
        importlib.import_module(needed, __package__)
    threading.Thread(target=load, daemon=True).start()
