"""A Result as HTML for a notebook. It came from a sandbox, so none of its markup is passed on as it is."""

import re
from collections.abc import Mapping
from html import escape
from html.parser import HTMLParser
from typing import Any, Protocol

_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_BASE64 = re.compile(r"[A-Za-z0-9+/=\s]*")
_TAG = re.compile(r"table|caption|thead|tbody|tfoot|tr|th|td|div|span|p|pre|code|b|i|em|strong|sub|sup|ul|ol|li|h[1-6]")
_SPAN = re.compile(r"[0-9]{1,3}")
_MAX_DEPTH = 100


class _Error(Protocol):
    type: str
    message: str


class _Result(Protocol):
    """The part of a Result that is shown."""

    status: str
    exit_code: int | None
    stdout: str
    stderr: str
    result: Any
    outputs: list[dict[str, Any]]

    @property
    def ok(self) -> bool: ...

    @property
    def error(self) -> _Error | None: ...


def to_html(result: _Result) -> str:
    parts = [_text(result.stdout), _text(result.stderr), *map(_output, result.outputs)]
    if result.result is not None:
        parts.append(_text(f"result = {result.result!r}"))
    if not result.ok or not any(parts):
        why = f"{result.error.type}: {result.error.message}" if result.error else f"exit code {result.exit_code}"
        parts.append(_text(f"{result.status} ({why})"))
    # MathJax would turn text between dollar signs into markup, links included.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _text(text: str) -> str:
    return f"<pre>{escape(text)}</pre>" if text else ""


def _output(bundle: Mapping[str, Any]) -> str:
    for kind in _IMAGES:
        if isinstance(data := bundle.get(kind), str) and _BASE64.fullmatch(data):
            return f'<div><img src="data:{kind};base64,{data}"></div>'
    if isinstance(markup := bundle.get("text/html"), str) and (inert := _Rewriter().rewrite(markup)):
        return inert
    return _text(str(bundle.get("text/plain", "")))


class _Rewriter(HTMLParser):
    """Writes new markup from tables, text and a few plain tags, with no attribute but a cell's span."""

    def __init__(self) -> None:
        super().__init__()
        self._parts: list[str] = []
        self._open: list[str] = []
        self._hidden = False
        self._has_text = False

    def rewrite(self, markup: str) -> str:
        try:
            self.feed(markup)
        except AssertionError:  # The parser's answer to a malformed declaration.
            return ""
        self._close_to(0)
        return "".join(self._parts) if self._has_text else ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._hidden = tag in ("script", "style")
        if tag == "br":
            self._parts.append("<br>")
        elif _TAG.fullmatch(tag) and len(self._open) < _MAX_DEPTH:
            spans = [(name, value) for name, value in attrs if name in ("colspan", "rowspan")]
            kept = "".join(f' {name}="{value}"' for name, value in spans if _SPAN.fullmatch(value or ""))
            tag = _written_as(tag)
            self._parts.append(f"<{tag}{kept}>")
            self._open.append(tag)

    def handle_endtag(self, tag: str) -> None:
        self._hidden = False
        if (tag := _written_as(tag)) in self._open:
            self._close_to(len(self._open) - 1 - self._open[::-1].index(tag))

    def handle_data(self, data: str) -> None:
        if not self._hidden:
            self._parts.append(escape(data))
            self._has_text |= not data.isspace()

    def _close_to(self, depth: int) -> None:
        while len(self._open) > depth:
            self._parts.append(f"</{self._open.pop()}>")


def _written_as(tag: str) -> str:
    """A browser could match a `</div>` to the one around the whole Result."""
    return "section" if tag == "div" else tag
