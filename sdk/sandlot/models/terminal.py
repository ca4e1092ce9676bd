"""A terminal's settings, and the text frames of its WebSocket."""

from typing import Annotated, Literal

from pydantic import Field

from sandlot.models.fields import Argument, Label, Model, Path, Request

Cells = Annotated[int, Field(ge=1, le=10_000)]


class TerminalRequest(Request):
    rows: Cells = 24
    cols: Cells = 80
    shell: Annotated[Argument, Field(max_length=8192)] | None = None
    """A script for bash. The default is an interactive bash."""
    cwd: Path | None = None
    venv: Label | None = None
    term: Label = "xterm-256color"
    """The value of TERM."""


class Resize(Request):
    type: Literal["resize"]
    rows: Cells
    cols: Cells


class TerminalEvent(Model):
    type: str
    """exit, which is the last frame."""
    exit_code: int | None = None
