"""The options of a run or a batch, and a program as it is sent with them."""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypedDict

from pydantic.alias_generators import to_snake

from sandlot.connection import Connection, checked
from sandlot.endpoint import Endpoint
from sandlot.errors import InvalidRequestError
from sandlot.models.fields import Duration
from sandlot.models.results import Result
from sandlot.models.sandboxes import default_wait
from sandlot.models.spelling import suggestion
from sandlot.models.work import Isolation, RunSettings, Work

Program = str | Mapping[str, Any]
"""Python source, or a run's body as in the HTTP API, such as `{"shell": "ls"}`."""

_READ_SECONDS = 120
_DEFAULTS = {
    "timeout": "timeoutSeconds",
    "env": "env",
    "cwd": "cwd",
    "venv": "venv",
    "max_output_bytes": "maxOutputBytes",
    "strict_result": "strictResult",
}
_SANDBOX_FIELDS = RunSettings.model_fields.keys()
_SPELLINGS = {field: {field, to_snake(field)} for field in _DEFAULTS.values()}


class RunOptions(TypedDict, total=False):
    """The keyword arguments of `run`, `run_many` and `iter_results`. Those from `timeout` to `strict_result` are
    defaults, which a program's own body overrides. The rest are as in `Sandbox.create`."""

    isolation: Isolation | None
    """With sandbox, the default, each program gets a fresh sandbox. With namespace, it gets namespaces of its own in
    a shared one, which is much faster and has no network."""
    timeout: Duration | None
    env: Mapping[str, str | int] | None
    cwd: str | None
    venv: str | None
    max_output_bytes: int | None
    strict_result: bool | None
    template: str | None
    image: str | None
    root: bool | None
    snapshot: str | None
    resources: Mapping[str, str | float] | None
    network: Mapping[str, Any] | None
    wait: float | None
    url: str | None
    api_key: str | None


@dataclass(frozen=True)
class Encoded:
    """A program's body, as JSON."""

    data: bytes
    is_exact: bool
    """Whether we chose base64, to keep its output's bytes. A body that names an `encoding` gets what it asks for."""

    def decoded(self, result: Result) -> Result:
        if not (self.is_exact and (result.stdout or result.stderr)):
            return result
        return result.with_output(base64.b64decode(result.stdout), base64.b64decode(result.stderr))


class Settings:
    """The options, once they are checked."""

    def __init__(self, options: RunOptions) -> None:
        if unknown := options.keys() - (known := RunOptions.__annotations__):
            raise InvalidRequestError(f"There is no option {min(unknown)}.{suggestion(min(unknown), known)}")
        given = {name: value for name, value in options.items() if value is not None}
        defaults = {field: given[name] for name, field in _DEFAULTS.items() if name in given}
        with checked():
            self.sandbox = RunSettings.model_validate({name: given[name] for name in given.keys() & _SANDBOX_FIELDS})
            work = Work.model_validate({"python": "", **defaults})
        self._defaults = work.model_dump(mode="json", exclude_unset=True, exclude={"python"})
        self.connection = Connection(Endpoint.find(options.get("url"), options.get("api_key")))
        self._wait = options.get("wait") or default_wait(self.sandbox.image, self.sandbox.snapshot)

    def request_options(self, key: str | None) -> dict[str, Any]:
        headers = {"Content-Type": "application/json", **({"Idempotency-Key": key} if key else {})}
        # Nothing comes until a sandbox has started.
        return {"headers": headers, "params": {"wait": self._wait}, "timeout": self._wait + _READ_SECONDS}

    def sandbox_fields(self) -> dict[str, Any]:
        return self.sandbox.model_dump(mode="json", exclude_unset=True)

    def encode(self, program: object) -> Encoded:
        """The gateway checks the fields. This raises only for what cannot be sent."""
        body = {"python": program} if isinstance(program, str) else program
        if not isinstance(body, Mapping):
            kind = type(program).__name__
            raise InvalidRequestError(f'A program is Python source or a dict such as {{"shell": "ls"}}, not {kind}.')
        fields = {name: value for name, value in self._defaults.items() if _SPELLINGS[name].isdisjoint(body)} | {**body}
        if isinstance(env := body.get("env"), Mapping):
            fields["env"] = {**self._defaults.get("env", {}), **env}
        try:
            if is_exact := "encoding" not in body:
                fields["encoding"] = "base64"
                if isinstance(stdin := body.get("stdin"), str | bytes):
                    fields["stdin"] = base64.b64encode(stdin.encode() if isinstance(stdin, str) else stdin).decode()
            return Encoded(json.dumps(fields, ensure_ascii=False, allow_nan=False).encode(), is_exact)
        except (TypeError, ValueError, RecursionError) as error:
            raise InvalidRequestError(f"The program cannot be sent as JSON: {error}.") from None
