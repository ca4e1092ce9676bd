"""The Result of a run: one shape in the SDK, over HTTP and in an Execution's status."""

import codecs
from typing import Any

from pydantic import Field, PrivateAttr

from sandlot.models.fields import Model
from sandlot.models.notebook import to_html

_SLICE_BYTES = 1024 * 1024


class RunError(Model):
    """Why a run did not succeed."""

    type: str
    """The Python exception's class, or one of Timeout, Cancelled, Killed, OutOfMemory, DiskFull, ProcessLimit,
    NetworkRefused, ResultNotJSON, ResultTooLarge, SessionLost, SandboxLost and InvalidRequest."""
    message: str = ""
    """What happened."""
    traceback: str = ""
    """The Python traceback, with the code's source lines."""
    reached_process_limit: bool = Field(default=False, exclude_if=lambda reached: not reached)
    """True if the sandbox reached its process limit during the run. Otherwise it is absent."""


class Usage(Model):
    """What the run's first process, and the children that it waited for, used."""

    cpu_seconds: float | None = None
    """User and system CPU time."""
    peak_memory_bytes: int | None = None
    """The largest resident set of any one process."""


class SessionState(Model):
    """What a cell found in its session, and what it left."""

    fresh: bool = False
    """Whether it began with no state, in a new session or after the last one's state was lost."""
    alive: bool = False
    """Whether the state survived. If not, the next cell starts afresh."""


class Result(Model):
    """What a run did. Code that fails still has a Result."""

    id: str
    """The run's id in its sandbox."""
    status: str
    """ok, error, timeout, cancelled, killed, out_of_memory or lost."""
    exit_code: int | None = None
    """As in a shell: 124 for a timeout, 127 for no such program, 128 plus a signal. Absent if it never exited."""
    stdout: str = ""
    """What it wrote to standard output."""
    stderr: str = ""
    """What it wrote to standard error."""
    truncated: bool = False
    """Whether output was left out."""
    result: Any = None
    """The value of Python's `result` variable."""
    error: RunError | None = None
    """Why it did not succeed, where more is known than the exit code."""
    outputs: list[dict[str, Any]] = Field(default_factory=list)
    """Rich values, each by MIME type."""
    duration_seconds: float = 0
    """From its start to its end, inside the sandbox."""
    resources: Usage = Field(default_factory=Usage)
    """What it used."""
    finished: bool = False
    """Whether Python code reached its last line, which `sys.exit(0)` does not. For a command, whether it exited
    by itself."""
    session: SessionState | None = None
    """Only for a run in a session."""

    _exact: tuple[bytes, bytes] | None = PrivateAttr(default=None)

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def text(self) -> str | None:
        """A cell's last expression as plain text: the last of its outputs that is not an image."""
        for bundle in reversed(self.outputs):
            if "text/plain" in bundle and not any(kind.startswith("image/") for kind in bundle):
                return str(bundle["text/plain"])
        return None

    @property
    def stdout_bytes(self) -> bytes:
        """Standard output exactly as it was written."""
        return self._exact[0] if self._exact else self.stdout.encode()

    @property
    def stderr_bytes(self) -> bytes:
        """Standard error exactly as it was written."""
        return self._exact[1] if self._exact else self.stderr.encode()

    def with_output(self, stdout: bytes, stderr: bytes) -> "Result":
        text = {"stdout": _text(stdout), "stderr": _text(stderr)}
        copy = self.model_copy(update=text)
        copy._exact = stdout, stderr
        return copy

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        return {"text/html": to_html(self)}


def _text(data: bytes) -> str:
    """Binary data is slow to decode, and between slices other threads can run."""
    slices = (data[start : start + _SLICE_BYTES] for start in range(0, len(data), _SLICE_BYTES))
    return "".join(codecs.iterdecode(slices, "utf-8", "replace"))
