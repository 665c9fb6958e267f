"""Messages made fit to be stored."""

from __future__ import annotations

import re

# A quoted path may hold spaces and apostrophes; a bare one, as in a library's message, ends at a space.
_QUOTED_FOLDERS = re.compile(r"(?<=')(?<!\w')(?:[A-Za-z]:)?[/\\](?:(?:[^/\\'\n]|'(?![\s.,;:]|$))*[/\\])*")
_BARE_FOLDERS = re.compile(r"(?<![\w./\\:])(?:[A-Za-z]:)?[/\\](?:[^\s/\\]+[/\\])+")


def without_folders(message: str) -> str:
    """For a report, which is passed around: folders tell of the user and often of the patient."""
    return _BARE_FOLDERS.sub("", _QUOTED_FOLDERS.sub("", message))
