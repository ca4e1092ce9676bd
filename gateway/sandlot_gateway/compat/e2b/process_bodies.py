"""The requests of envd's Process service."""

import base64
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from sandlot.models.fields import Argument, Env, Path
from sandlot_gateway.compat.e2b.bodies import Body
from sandlot_protocol.messages.terminal import TerminalSize


def _decoded(text: bytes) -> bytes:
    """Protobuf's JSON allows either alphabet, and no padding."""
    return base64.b64decode(text + b"=" * (-len(text) % 4), b"-_", validate=True)


Data = Annotated[bytes, AfterValidator(_decoded)]
Cells = Annotated[int, Field(ge=0, le=65_535)]


class Size(Body):
    cols: Cells = 0
    rows: Cells = 0


class Pty(Body):
    size: Size = Size()

    def terminal_size(self) -> TerminalSize:
        return TerminalSize(rows=self.size.rows or 24, cols=self.size.cols or 80)


class Config(Body):
    cmd: Annotated[Argument, Field(min_length=1)]
    args: list[Argument] = Field(default_factory=list, max_length=4096)
    envs: Env = Field(default_factory=dict)
    cwd: Path | Literal[""] = ""


class Start(Body):
    process: Config
    pty: Pty | None = None
    stdin: bool = True


class Selector(Body):
    pid: Annotated[int, Field(ge=0, lt=2**32)]


class Selection(Body):
    process: Selector


class Input(Body):
    stdin: Data | None = None
    pty: Data | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.stdin is None) == (self.pty is None):
            raise ValueError("give one of stdin and pty")
        return self


class SendInput(Selection):
    input: Input


class SendSignal(Selection):
    signal: Literal["SIGNAL_SIGKILL", "SIGNAL_SIGTERM"]


class Update(Selection):
    pty: Pty | None = None


class InputData(Body):
    input: Input


class InputEvent(Body):
    """One message of StreamInput. One with neither field keeps the stream alive."""

    start: Selection | None = None
    data: InputData | None = None
