"""SandboxFusion's request and reply. As there, an unknown field is ignored."""

import base64
import string
from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field

from sandlot.models.fields import DURATION, MAX_TIMEOUT_SECONDS, Model, Path, Timeout
from sandlot_gateway.compat.fusion.languages import LANGUAGES

_MAX_FILES = 1000
_BLANKS = string.whitespace.encode()


def _check_language(name: str) -> str:
    if name.lower() not in LANGUAGES:
        raise ValueError(f"{name[:40]!r} is not supported. Sandlot runs {', '.join(LANGUAGES)}")
    return name.lower()


def _check_base64(text: str) -> str:
    try:
        base64.b64decode(text.encode().translate(None, _BLANKS), validate=True)
    except ValueError:
        raise ValueError("a file's content must be in base64") from None
    return text


_Content = Annotated[str, AfterValidator(_check_base64)]


class _Body(Model):
    model_config = ConfigDict(alias_generator=None)


class RunCodeRequest(_Body):
    code: str
    """The program's source."""
    language: Annotated[str, AfterValidator(_check_language), Field(json_schema_extra={"enum": [*LANGUAGES]})]
    """cpp and nodejs need the `dev` template."""
    stdin: str | None = None
    """Given on standard input, which then closes."""
    run_timeout: Timeout = 10
    """Seconds. Time in the queue does not count."""
    compile_timeout: Annotated[float, Field(ge=0, le=MAX_TIMEOUT_SECONDS), DURATION] = 10
    """Seconds."""
    memory_limit_mb: Annotated[int | None, Field(alias="memory_limit_MB")] = -1
    """MiB. The template's limit holds if it is lower, or if this is -1."""
    files: Annotated[dict[Path, _Content | None], Field(max_length=_MAX_FILES)] | None = None
    """Files to write first, in base64, by path. A null is skipped."""
    fetch_files: Annotated[list[Path], Field(max_length=_MAX_FILES, fail_fast=True)] | None = None
    """Files to read afterwards. One that does not exist is left out."""


class CommandResult(_Body):
    status: Literal["Finished", "TimeLimitExceeded", "Error"]
    execution_time: Annotated[float, Field(allow_inf_nan=False)]
    return_code: Annotated[int, Field(ge=-255, le=255)] | None = None
    """Null after a timeout, and negative for a signal."""
    stdout: str = ""
    stderr: str = ""

    @property
    def has_succeeded(self) -> bool:
        return self.status == "Finished" and self.return_code == 0


class RunCodeReply(_Body):
    status: Literal["Success", "Failed", "SandboxError"]
    """SandboxError is no verdict on the program."""
    message: str = ""
    compile_result: CommandResult | None = None
    run_result: CommandResult | None = None
    executor_pod_name: None = None
    files: dict[str, str] = Field(default_factory=dict)
