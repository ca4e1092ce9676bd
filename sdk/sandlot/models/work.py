"""What to run: the bodies of the exec, python and run routes, and the core of an Execution."""

import base64
import json
import re
import string
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StrictBool, StrictInt, field_validator, model_validator

from sandlot.models.fields import Argument, Env, Label, Name, Path, Request, Timeout, Variables
from sandlot.models.images import Image
from sandlot.models.sandboxes import Network, Resources

DEFAULT_TIMEOUT_SECONDS = 60.0
DEFAULT_OUTPUT_BYTES = 10 * 1024 * 1024
MAX_OUTPUT_BYTES = 32 * 1024 * 1024

_SURROGATE = re.compile(r"[\ud800-\udfff]")
_BLANKS = string.whitespace.encode()

Encoding = Literal["utf-8", "base64"]
Isolation = Literal["sandbox", "namespace"]


class ProcessOptions(Request):
    stdin: str | None = None
    """Given on standard input, which then closes."""
    env: Env | None = None
    """Environment variables, on top of the sandbox's."""
    cwd: Path | None = None
    """The folder to start in. The default is the image's WORKDIR, or else /workspace (/home/NAME with `user`)."""
    venv: Label | None = None
    """A Python environment in ~/.venvs to activate."""
    timeout_seconds: Timeout = DEFAULT_TIMEOUT_SECONDS
    """When to end it and every process that it started."""
    encoding: Encoding = "utf-8"
    """With base64, stdin, stdout and stderr are exact bytes."""

    def stdin_bytes(self) -> bytes:
        text = self.stdin or ""
        try:
            data = text.encode()
            return base64.b64decode(data.translate(None, _BLANKS), validate=True) if self.encoding == "base64" else data
        except ValueError:
            raise ValueError(f"stdin is not valid {self.encoding}") from None

    @field_validator("*")
    @classmethod
    def _check_sendable(cls, value: object) -> object:
        """Python's JSON lets through two things that nothing downstream takes."""
        try:
            text = json.dumps(value, ensure_ascii=False, allow_nan=False) if isinstance(value, dict | list) else value
        except ValueError:
            raise ValueError("holds NaN, an infinity or an integer too long for JSON") from None
        if isinstance(text, str) and not text.isascii() and _SURROGATE.search(text):
            raise ValueError("holds a lone surrogate, which is not valid Unicode")
        return value

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.stdin_bytes()
        offered = [name for name in ("python", "shell", "command") if name in type(self).model_fields]
        if sum(getattr(self, name) is not None for name in offered) != 1:
            raise ValueError(f"give exactly one of {', '.join(offered)}")
        if getattr(self, "user", None) and (getattr(self, "session", None) or getattr(self, "python", None)):
            raise ValueError("user is only for shell and command, without a session")
        if getattr(self, "python", None) is None:
            for name in ("input", "filename", "args"):
                if getattr(self, name, None) is not None:
                    raise ValueError(f"{name} is only for python")
        elif getattr(self, "session", None):
            for name in ("filename", "args"):
                if getattr(self, name, None):
                    raise ValueError(f"{name} cannot be used with session")
        return self


class CommandFields(ProcessOptions):
    shell: Argument | None = None
    """A script for bash, or for sh in an image that has no bash."""
    command: Annotated[list[Argument], Field(min_length=1, max_length=4096)] | None = None
    """A program and its arguments, with no shell."""
    user: Annotated[str, Field(pattern=r"^[^\s:\x00]+(:[^\s:\x00]+)?$", max_length=256)] | None = None
    """In a sandbox with `root`, the user to run as: a name or an id, and perhaps a colon and a group."""
    session: Label | None = None
    """A named shell or Python interpreter that keeps its state between calls. Without it, each call starts afresh."""


class PythonFields(ProcessOptions):
    python: str | None = None
    """Python source. Its `result` variable comes back as JSON."""
    input: Variables | None = None
    """Values that the Python code sees as global variables."""
    strict_result: StrictBool | None = None
    """With false, a `result` that is not JSON is left out and is no error. The default is true, except in a batch."""
    session: Label | None = None
    """A named shell or Python interpreter that keeps its state between calls. Without it, each call starts afresh."""


class CallOptions(ProcessOptions):
    max_output_bytes: Annotated[StrictInt, Field(ge=0, le=MAX_OUTPUT_BYTES)] = DEFAULT_OUTPUT_BYTES
    """How much of each stream the Result keeps."""
    keep_stdin_open: StrictBool = False
    """Leave standard input open, for the run's stdin route."""


class ScriptOptions(PythonFields):
    filename: Path | None = None
    """The code's `__file__`, and its name in tracebacks."""
    args: Annotated[list[Argument], Field(fail_fast=True)] | None = None
    """The rest of `sys.argv`."""
    want_result: StrictBool = True
    """With false, `result` is an ordinary variable that need not be JSON."""


class ExecRequest(CallOptions, CommandFields):
    """A command to run: `shell` or `command`."""


class PythonRequest(CallOptions, ScriptOptions):
    """Python to run in a new process, or in a session."""

    python: str
    """Python source. Its `result` variable comes back as JSON."""


class Work(CallOptions, ScriptOptions, CommandFields):
    """Anything that a guest can run."""

    @classmethod
    def of(cls, request: ProcessOptions) -> "Work":
        """The same work, from a request that was checked already."""
        fields = cls.model_fields
        return cls.model_construct(**{name: value for name, value in vars(request).items() if name in fields})


class FreshSandbox(Request):
    """What the fresh sandbox of a run is made from."""

    template: Name | None = None
    """The fresh sandbox's template. The default is the snapshot's, or else `python`."""
    image: Image | None = None
    """Its image, in place of the template's."""
    root: StrictBool | None = None
    """Whether it runs as user 0 inside gVisor."""
    snapshot: Name | None = None
    """A named snapshot that it starts from."""
    network: Network | None = None
    """What it may reach, at most the template's. The default is nothing."""

    def sandbox_spec(self) -> dict[str, Any]:
        """Those of these fields that are given, as in a Sandbox's spec."""
        return self.model_dump(mode="json", include=set(FreshSandbox.model_fields), exclude_none=True)


class RunSettings(FreshSandbox):
    """Where a run goes that names no sandbox."""

    resources: Resources | None = None
    """The run's limits, at most the template's."""
    isolation: Isolation | None = None
    """With sandbox, the default, it gets a fresh sandbox. With namespace, it gets namespaces of its own in a sandbox
    that the tenant's other such runs use before and after it. That is much faster, and has no network."""

    @model_validator(mode="after")
    def _check_network(self) -> Self:
        if self.isolation == "namespace" and self.network and (self.network.allow or self.network.packages):
            raise ValueError("a run with isolation namespace has no network. Put what it needs in a snapshot")
        return self


class RunRequest(RunSettings, Work):
    """A command or Python, to run apart from all else. Nothing of it is kept."""

    @model_validator(mode="after")
    def _check_isolation(self) -> Self:
        unusable = {"session": self.session, "user": self.user, "keepStdinOpen": self.keep_stdin_open}
        if self.isolation == "namespace" and (name := next((name for name in unusable if unusable[name]), None)):
            raise ValueError(f"{name} cannot be used with isolation namespace")
        return self
