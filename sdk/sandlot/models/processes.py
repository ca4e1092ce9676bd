"""Background processes, and sessions."""

from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, StrictFloat, StrictInt, model_validator

from sandlot.models.fields import DURATION, Model, Request, Timeout
from sandlot.models.results import Result
from sandlot.models.work import MAX_OUTPUT_BYTES, CommandFields, Encoding

DEFAULT_KEPT_BYTES = 4 * 1024 * 1024
DEFAULT_READ_BYTES = 1024 * 1024
MAX_WAIT_SECONDS = 30.0
PORT_WAIT_SECONDS, MAX_PORT_WAIT_SECONDS = 60.0, 3600
Port = Annotated[StrictInt, Field(ge=1, le=65_535)]
SessionKind = Literal["shell", "python"]
Offset = Annotated[int, Field(gt=-(2**63), lt=2**63)]


class StartRequest(CommandFields):
    """A command to run in the background: `shell` or `command`."""

    timeout_seconds: Timeout | None = None  # type: ignore[assignment]
    """When to end it and every process that it started. By default, never."""
    max_output_bytes: Annotated[StrictInt, Field(ge=0, le=MAX_OUTPUT_BYTES)] = DEFAULT_KEPT_BYTES
    """How much of each stream's latest output is kept."""
    keep_stdin_open: StrictBool = True
    """Leave standard input open, for the run's stdin route."""
    port: Port | None = None
    """For a server: answer only once this port takes connections. It must be free at first."""
    port_timeout_seconds: Annotated[StrictFloat, Field(gt=0, le=MAX_PORT_WAIT_SECONDS), DURATION] | None = None
    """End the command if its port is not open by then. The default is 60."""

    @model_validator(mode="after")
    def _check_port(self) -> Self:
        if self.port_timeout_seconds and not self.port:
            raise ValueError("portTimeoutSeconds needs a port to wait for")
        return self


class ProcessInfo(Model):
    id: str
    """Its run's id."""
    pid: int | None = None
    """Inside the sandbox. Absent if it could not start."""
    command: str = ""
    """The first 500 characters."""
    session: str | None = None
    started_at: str | None = None
    running: bool
    result: Result | None = None
    """How it ended, without its output."""

    @property
    def status(self) -> str:
        """running, or its Result's status."""
        return self.result.status if self.result else "running"

    @property
    def exit_code(self) -> int | None:
        return self.result.exit_code if self.result else None


class ProcessList(Model):
    items: list[ProcessInfo]
    """Oldest first: all that run, and the latest 200 that have ended."""


class OutputRequest(Request):
    stdout_offset: Offset = 0
    """Bytes to skip. A negative number counts from the end."""
    stderr_offset: Offset = 0
    """Bytes to skip. A negative number counts from the end."""
    wait: Annotated[float, Field(ge=0, le=MAX_WAIT_SECONDS)] = 0
    """Seconds to wait for new output, or for the end."""
    until_end: bool = False
    """Whether only the end cuts the wait short."""
    limit: Annotated[int, Field(ge=4, le=DEFAULT_KEPT_BYTES)] = DEFAULT_READ_BYTES
    """The most bytes to give of each stream."""
    encoding: Encoding = "utf-8"


class ProcessOutput(Model):
    process: ProcessInfo
    stdout: str
    stderr: str
    stdout_offset: int
    """Where to read from next."""
    stderr_offset: int
    """Where to read from next."""
    truncated: bool
    """Whether output after the given offsets is no longer kept, and was skipped."""
    more: bool
    """Whether more can be read at once."""


class SessionInfo(Model):
    name: str
    kind: str
    """shell or python."""
    busy: bool = False
    cwd: str | None = None
    """A shell session's folder."""
    venv: str | None = None
    """A Python session's environment."""


class SessionList(Model):
    items: list[SessionInfo]
