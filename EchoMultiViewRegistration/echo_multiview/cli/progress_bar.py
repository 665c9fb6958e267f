"""A job's progress, on standard error."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ..core.progress import Progress


@contextmanager
def progress_bar(always: bool = False) -> Iterator[Progress]:
    """On a terminal; and for long jobs ``always``, so that a log shows how far they are."""
    on_terminal = sys.stderr.isatty()
    if not (always or on_terminal):
        yield Progress()
        return
    from tqdm import tqdm

    layout = "{percentage:3.0f}% {bar:24} {elapsed}<{remaining} {desc}"
    with tqdm(
        total=1.0,
        bar_format=layout,
        leave=always,
        mininterval=0.1 if on_terminal else 10,
        miniters=0,
    ) as bar:

        def show(fraction: float, message: str) -> None:
            bar.set_description_str(message, refresh=False)
            bar.update(fraction - bar.n)

        yield Progress(show)
