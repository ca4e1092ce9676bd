"""A sandbox, for async code: what runs in it, on top of its life cycle. `Sandbox` is derived from it."""

from __future__ import annotations

import builtins
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter

from sandlot import standard_input
from sandlot.browser import AsyncBrowser
from sandlot.call import Call
from sandlot.connection import Connection, checked, parse
from sandlot.environments import INSTALL_SECONDS, check_install, install_command
from sandlot.files import AsyncFiles
from sandlot.functions.parcel import DEFAULT_VENV, Parcel, collect, echo
from sandlot.functions.replies import Reply
from sandlot.lifecycle import Lifecycle
from sandlot.models.fields import Duration, Label
from sandlot.models.processes import (
    DEFAULT_KEPT_BYTES,
    ProcessInfo,
    ProcessList,
    SessionInfo,
    SessionKind,
    SessionList,
    StartRequest,
)
from sandlot.models.results import Result
from sandlot.models.sandboxes import SandboxInfo
from sandlot.models.terminal import TerminalRequest
from sandlot.models.work import DEFAULT_OUTPUT_BYTES, DEFAULT_TIMEOUT_SECONDS, ExecRequest, PythonRequest
from sandlot.opening import Opening
from sandlot.process import AsyncProcess, start_process
from sandlot.standard_input import Pieces, Stdin
from sandlot.terminal import AsyncTerminal
from sandlot.text_callbacks import OnText, TextCallbacks


class AsyncSandbox(Lifecycle):
    """Make one with `create` or `connect`. Leaving a `with` block deletes a sandbox that `create` made."""

    def __init__(self, connection: Connection, info: SandboxInfo, *, owned: bool = False) -> None:
        super().__init__(connection, info, owned=owned)
        self.files = AsyncFiles(connection, info.name)
        self.browser = AsyncBrowser(connection, info.name)
        self._shipped_classes: dict[int, Mapping[int, type]] = {}

    async def exec(
        self,
        command: str | Sequence[str],
        *,
        venv: str | None = None,
        session: str | None = None,
        user: str | int | None = None,
        stdin: Stdin | None = None,
        env: Mapping[str, str | int] | None = None,
        cwd: str | None = None,
        timeout: Duration = DEFAULT_TIMEOUT_SECONDS,
        max_output_bytes: int = DEFAULT_OUTPUT_BYTES,
        on_stdout: OnText | None = None,
        on_stderr: OnText | None = None,
    ) -> Result:
        """Run a string in bash, or a list as a program and its arguments. The callbacks get output as it comes.

        A named `session` keeps its folder, variables and functions from one command to the next. With `root`, `user`
        names another user of the image to run as.
        """
        what = _command(command, venv, session, user)
        given, rest = standard_input.prepare(stdin, standard_input.SMALL_BYTES)
        call = self.call(ExecRequest, what | given | _options(env, cwd, timeout, max_output_bytes))
        return await _result(call, rest, on_stdout, on_stderr)

    async def start(
        self,
        command: str | Sequence[str],
        *,
        venv: str | None = None,
        session: str | None = None,
        user: str | int | None = None,
        stdin: Stdin | None = None,
        env: Mapping[str, str | int] | None = None,
        cwd: str | None = None,
        timeout: Duration | None = None,
        max_output_bytes: int = DEFAULT_KEPT_BYTES,
        port: int | None = None,
        port_timeout: Duration | None = None,
    ) -> AsyncProcess:
        """Start a command in the background. Unless `stdin` is given, its standard input stays open for `write`.

        With `port`, this returns once that port takes connections. It raises `ServerStartError` if the command ends
        first, or if `port_timeout` (60 s) passes, which ends it. A port that is taken already raises `ConflictError`.
        """
        what = _command(command, venv, session, user)
        # Input that is in the request does not need this program to stay.
        given, rest = ({}, None) if stdin is None else standard_input.prepare(stdin, standard_input.LARGE_BYTES)
        fields = what | given | _options(env, cwd, timeout, max_output_bytes)
        fields |= {"port": port, "portTimeoutSeconds": port_timeout, "encoding": "base64"}
        with checked():
            request = StartRequest.model_validate(fields)
        return await start_process(self._connection, self.name, request, rest)

    async def processes(self) -> builtins.list[AsyncProcess]:
        """The background processes, oldest first, with those that ended lately."""
        found = parse(ProcessList, await self._connection.request("GET", f"/sandboxes/{self.name}/processes"))
        return [AsyncProcess(self._connection, self.name, info) for info in found.items]

    async def process(self, id: str) -> AsyncProcess:
        """Take up a background process that any client started."""
        process = AsyncProcess(self._connection, self.name, ProcessInfo(id=id, running=True))
        await process.refresh()
        return process

    async def sessions(self) -> builtins.list[SessionInfo]:
        return parse(SessionList, await self._connection.request("GET", f"/sandboxes/{self.name}/sessions")).items

    async def end_session(self, session: str, *, kind: SessionKind | None = None) -> None:
        """End the shell session and the Python session of that name, or just one `kind`, with their processes."""
        with checked():
            TypeAdapter(Label).validate_python(session)
        path = f"/sandboxes/{self.name}/sessions/{session}"
        await self._connection.request_once("DELETE", path, params={"kind": kind} if kind else None)

    def terminal(
        self,
        command: str | None = None,
        *,
        rows: int = 24,
        cols: int = 80,
        cwd: str | None = None,
        venv: str | None = None,
        term: str = "xterm-256color",
    ) -> Opening[AsyncTerminal]:
        """Open an interactive bash, or run a script, on a terminal. Await this, or use it in `async with`."""
        with checked():
            request = TerminalRequest(shell=command, rows=rows, cols=cols, cwd=cwd, venv=venv, term=term)
        return Opening(self._terminal(request))

    async def _terminal(self, request: TerminalRequest) -> AsyncTerminal:
        return AsyncTerminal(await self._connection.websocket(f"/s/{self.name}/terminal", request.to_json()))

    async def python(
        self,
        code: str,
        input: Mapping[str, Any] | None = None,
        *,
        venv: str | None = None,
        session: str | None = None,
        stdin: Stdin | None = None,
        env: Mapping[str, str | int] | None = None,
        cwd: str | None = None,
        timeout: Duration = DEFAULT_TIMEOUT_SECONDS,
        max_output_bytes: int = DEFAULT_OUTPUT_BYTES,
        strict_result: bool | None = None,
        on_stdout: OnText | None = None,
        on_stderr: OnText | None = None,
    ) -> Result:
        """Run Python in a new process, or in a named `session` that keeps its state.

        The keys of `input` are its variables, and its `result` comes back. Outside a session, one that is not JSON
        is an error. With `strict_result=False` it is left out instead.
        """
        what = {"python": code, "input": _as_json(input), "venv": venv, "session": session}
        what["strictResult"] = strict_result
        # In an image from an earlier release, a session takes only the input that is in the request.
        given, rest = standard_input.prepare(
            stdin, standard_input.LARGE_BYTES if session else standard_input.SMALL_BYTES
        )
        call = self.call(PythonRequest, what | given | _options(env, cwd, timeout, max_output_bytes))
        return await _result(call, rest, on_stdout, on_stderr)

    async def venv_install(
        self,
        venv: str,
        requirements: Sequence[str] | str = (),
        *,
        timeout: float = INSTALL_SECONDS,
        quiet: bool = False,
    ) -> Result:
        """Make the environment ~/.venvs/NAME unless it exists, and add packages to it. Progress goes to stderr."""
        with checked():
            ExecRequest.model_validate({"shell": "", "venv": venv or ""})
        show = None if quiet else lambda text: echo(sys.stderr, text)
        return check_install(
            venv, await self.exec(install_command(venv, requirements), timeout=timeout, on_stderr=show)
        )

    async def venv_cmd(self, /, venv: str, command: str | Sequence[str], **options: Any) -> Result:
        """`exec`, with the environment activated."""
        return await self.exec(command, venv=venv, **options)

    async def venv_exec(self, venv: str | None, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call a function in the environment, or with None on the image's Python, as `@sandboxed` does."""
        return (await Parcel.pack(function, args, kwargs).call(self, venv)).unwrap()

    async def venv_exec_background(
        self,
        venv: str | None,
        function: Callable[..., Any],
        /,
        *args: Any,
        requirements: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> int:
        """Install the requirements, start the call, and return its pid for `background_result`."""
        return await self._start_background(Parcel.pack(function, args, kwargs), venv, requirements)

    async def _start_background(self, parcel: Parcel, venv: str | None, requirements: Sequence[str] | None) -> int:
        if venv or requirements:
            venv = venv or DEFAULT_VENV
            await self.venv_install(venv, requirements or ())
        pid = await parcel.start(self, venv)
        self._shipped_classes[pid] = parcel.classes
        return pid

    async def background_result(self, pid: int, *, timeout: float | None = None) -> Any:
        """Wait for a background call, which any process may do; return its value or raise its exception."""
        return (await self._collect(pid, timeout)).unwrap()

    async def _collect(self, pid: int, timeout: float | None) -> Reply:
        return await collect(self, pid, timeout, self._shipped_classes.get(pid, {}))

    def call(self, kind: type[ExecRequest | PythonRequest], fields: Mapping[str, Any]) -> Call:
        """A run with any of the HTTP API's fields, which can be fed and signalled. Its `result` starts it."""
        with checked():
            return Call(self._connection, self.name, kind.model_validate({**fields, "encoding": "base64"}))


def _as_json(value: object) -> object:
    """Tuples become lists and number keys text, as in `result`. What JSON cannot hold is left for the model to name."""
    try:
        return json.loads(json.dumps(value))
    except (TypeError, ValueError, RecursionError):
        return value


def _command(
    command: str | Sequence[str], venv: str | None, session: str | None, user: str | int | None
) -> dict[str, Any]:
    user = str(user) if isinstance(user, int) else user
    return {"shell" if isinstance(command, str) else "command": command, "venv": venv, "session": session, "user": user}


def _options(
    env: Mapping[str, str | int] | None, cwd: str | None, timeout: object, max_output_bytes: int
) -> dict[str, Any]:
    return {"env": env, "cwd": cwd, "timeoutSeconds": timeout, "maxOutputBytes": max_output_bytes}


async def _result(call: Call, stdin: Pieces | None, on_stdout: OnText | None, on_stderr: OnText | None) -> Result:
    callbacks = TextCallbacks(on_stdout, on_stderr)
    result = await call.result(callbacks.deliver if callbacks else None, stdin=stdin)
    await callbacks.finish()
    return result
