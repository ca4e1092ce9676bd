"""Commands and Python: start a run, follow it, feed it and stop it."""

from typing import Annotated, Any, Literal

from sandlot_protocol.messages.base import Between, Count, Done, IfMalformed, Message, Query, Request, Upload
from sandlot_protocol.messages.turns import Grant

StopCause = Literal["timeout", "cancel", "memory", "disk"]
SessionKind = Literal["shell", "python"]


class NotebookCell(Message):
    """Makes a session's cell act as in Jupyter: its last expression is marked, and no traceback goes to stderr."""

    home: str
    """The folder in which a new worker starts."""
    env: dict[str, str]
    """For this cell alone."""


class PythonCode(Message):
    source: str
    filename: str
    args: list[str]
    input: Any
    """A JSON object of variables. The caller puts it on a line of its own, so that the guest need not parse it."""
    want_result: bool
    notebook: NotebookCell | None = None
    strict_result: bool = True


class RunSpec(Message):
    """It has one of `command`, `shell` and `python`."""

    command: list[str] | None = None
    shell: str | None = None
    python: PythonCode | None = None
    timeout: float
    output_limit: int
    stdin: str
    """In base64."""
    keep_stdin_open: bool
    env: dict[str, str]
    cwd: str | None
    venv: str | None
    session: str | None
    background: bool = False
    user: str | None = None


class EndSession(Message):
    """Sent in place of a `RunSpec`."""

    end_session: str
    kind: SessionKind | None
    """None ends both sessions of that name."""


class RunStarted(Message):
    timeout: Annotated[float, Between(0, 2**31), IfMalformed(0)]
    python: Annotated[bool, IfMalformed(False)]


class FollowRun(Request[RunStarted], op="run"):
    """After the first reply come frames of output, and then the `Outcome`.

    The run is started unless the guest knows its id already. With no `start`, it must know it.
    """

    id: str
    live: bool
    """Whether to send output as it is written."""
    start: RunSpec | EndSession | None = None
    fingerprint: str | None = None
    """A hash of `start`, to tell a retry from another run with the same id."""
    grant: Grant | None = None
    """A shared sandbox starts no run without one."""


class SessionOutcome(Message):
    fresh: bool
    alive: bool


class Outcome(Message):
    cause: StopCause | None
    """Why the guest stopped the run."""
    exit: int | None
    """Negative for a signal, and None if it never began."""
    seconds: float
    truncated: bool
    cpu_seconds: float | None = None
    peak_bytes: Count | None = None
    met_process_limit: bool = False
    network_refusal: str | None = None
    session: SessionOutcome | None = None


class CancelRun(Request[Done], op="cancel"):
    id: str


class SignalRun(Request[Done], op="signal"):
    id: str
    signal: str
    """A name, such as SIGINT."""


class WriteStdin(Upload, op="stdin"):
    id: str
    close: bool


class ProcessState(Message):
    id: str
    pid: Count | None
    timeout: float
    outcome: Outcome | None
    # Only a background process has these.
    command: str = ""
    session: str | None = None
    began: Annotated[float, Between(0, 2**33)] | None = None


class StartProcess(Query[ProcessState], op="start"):
    id: str
    start: RunSpec
    fingerprint: str


class Processes(Message):
    items: Annotated[list[ProcessState], Between(0, 40_000)]


class ListProcesses(Query[Processes], op="processes"):
    pass


class StreamPart(Message):
    data: bytes
    end: Count
    gap: bool
    """Whether output after the offset was dropped before it could be read."""
    more: bool


class RunOutput(Message):
    process: ProcessState
    stdout: StreamPart
    stderr: StreamPart


class ReadOutput(Query[RunOutput], op="output"):
    id: str
    stdout: int
    """The offset to read from."""
    stderr: int
    limit: int
    wait: float
    until_end: bool


class SessionEntry(Message):
    name: str
    kind: SessionKind
    busy: bool
    cwd: str | None = None
    venv: str | None = None


class SessionEntries(Message):
    items: Annotated[list[SessionEntry], Between(0, 256)]


class ListSessions(Query[SessionEntries], op="sessions"):
    pass
