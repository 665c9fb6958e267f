"""Filling the HTML templates in ``resources``. Text is escaped unless it is ``Html`` already."""

from __future__ import annotations

import base64
from collections.abc import Iterable
from functools import cache
from html import escape
from pathlib import Path
from string import Template

from .. import __version__

_RESOURCES = Path(__file__).with_name("resources")


class Html(str):
    """Text that is safe to put in a page as it is."""


def fill(template: str, **values: object) -> Html:
    """``template`` has a ``$name`` for each value."""
    return Html(Template(template).substitute({name: _safe(value) for name, value in values.items()}))


def joined(parts: Iterable[object]) -> Html:
    return Html("".join(map(_safe, parts)))


@cache
def resource(name: str) -> Html:
    return Html((_RESOURCES / name).read_text("utf-8"))


def page(name: str, title: str, **values: object) -> Html:
    """The body ``NAME.html``, with its style and script, as one file that asks for nothing from outside."""
    style = Html(resource("common.css") + resource(f"{name}.css"))
    body = fill(resource(f"{name}.html"), title=title, **values)
    script = resource(f"{name}.js")
    return fill(resource("page.html"), title=title, style=style, body=body, script=script, version=__version__)


def data_address(content: bytes, kind: str) -> Html:
    return Html(f"data:image/{kind};base64,{base64.b64encode(content).decode()}")


def badge(status: str) -> Html:
    return fill('<span class="badge $kind">$status</span>', kind=status.replace(" ", "-"), status=status)


def _safe(value: object) -> str:
    return value if isinstance(value, Html) else escape(str(value))
