"""A sandbox, for async code. `Sandbox` is derived from it."""

from __future__ import annotations

import asyncio
import builtins
import json
import os
import sys
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from types import EllipsisType
from typing import Any, Literal, Self

from pydantic import TypeAdapter

from sandlot import standard_input
from sandlot.browser import AsyncBrowser
from sandlot.call import Call
from sandlot.connection import Connection, checked, parse
from sandlot.endpoint import OWNER_HEADER, Endpoint
from sandlot.environments import INSTALL_SECONDS, check_install, install_command
from sandlot.errors import GatewayError, SandboxNotFoundError, SandlotError
from sandlot.files import AsyncFiles
from sandlot.functions.parcel import DEFAULT_VENV, Parcel, collect, echo
from sandlot.functions.replies import Reply
from sandlot.models.fields import Duration, Label, Name
from sandlot.models.labels import Labels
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
from sandlot.models.sandboxes import (
    HTTP_TTL_SECONDS,
    SNAPSHOT_WAIT_SECONDS,
    START_WAIT_SECONDS,
    CreateSandbox,
    Lifetime,
    SandboxInfo,
    SandboxList,
    UpdateSandbox,
    default_wait,
)
from sandlot.models.snapshots import CreateSnapshot, SnapshotInfo, SnapshotList
from sandlot.models.terminal import TerminalRequest
from sandlot.models.tickets import DEFAULT_TICKET_SECONDS, Purpose, TicketInfo, TicketRequest, Urls
from sandlot.models.usage import SandboxUsage
from sandlot.models.work import DEFAULT_OUTPUT_BYTES, DEFAULT_TIMEOUT_SECONDS, ExecRequest, PythonRequest
from sandlot.opening import Opening
from sandlot.process import AsyncProcess, start_process
from sandlot.standard_input import Pieces, Stdin
from sandlot.terminal import AsyncTerminal
from sandlot.text_callbacks import OnText, TextCallbacks


class AsyncSandbox:
    """Make one with `create` or `connect`. Leaving a `with` block deletes a sandbox that `create` made."""

    def __init__(self, connection: Connection, info: SandboxInfo, *, owned: bool = False) -> None:
        self.name = info.name
        self.info = info
        self.files = AsyncFiles(connection, info.name)
        self.browser = AsyncBrowser(connection, info.name)
        self._connection = connection
        self._owned = owned
        self._shipped_classes: dict[int, Mapping[int, type]] = {}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._owned:
            await self.delete()

    @classmethod
    def create(
        cls,
        template: str | None = None,
        *,
        image: str | None = None,
        root: bool | None = None,
        user: str | None = None,
        snapshot: str | None = None,
        name: str | None = None,
        labels: Mapping[str, str | int] | None = None,
        env: Mapping[str, str | int] | None = None,
        secrets: Sequence[str] | None = None,
        resources: Mapping[str, str | float] | None = None,
        network: Mapping[str, Any] | None = None,
        mcp_servers: Sequence[Mapping[str, Any]] | None = None,
        ttl_seconds: Duration | None = HTTP_TTL_SECONDS,
        on_expiry: Literal["delete", "pause"] | None = None,
        idle_seconds: Duration | None = None,
        detach: bool = False,
        wait: float | None = None,
        url: str | None = None,
        api_key: str | None = None,
    ) -> Opening[AsyncSandbox]:
        """Start a sandbox. Await this, or use it in `async with`.

        The default template is the `snapshot`'s, or else `python`. It waits up to `wait` seconds: by default 60, or
        600 with an `image` or a `snapshot`. With `on_expiry="pause"`, the end of `ttl_seconds` pauses it.

        With no gateway's URL, the sandbox is local, and ends with this process unless `detach` is set.
        """
        origin = {"template": template, "image": image, "root": root, "user": user, "snapshot": snapshot}
        settings = {"labels": labels, "env": env, "resources": resources}
        lifetime = {"onExpiry": on_expiry, "idleSeconds": idle_seconds}
        grants = {"secrets": secrets, "network": network, "mcpServers": mcp_servers}
        # An older gateway refuses a field that it does not know, even as null.
        given = {field: value for field, value in (origin | settings | lifetime | grants).items() if value is not None}
        spec = {"name": name, "ttlSeconds": ttl_seconds, **given}
        wait = default_wait(image, snapshot) if wait is None else wait
        return Opening(cls._create(spec, detach, wait, lambda: Endpoint.find(url, api_key)))

    @classmethod
    async def _create(
        cls, spec: dict[str, Any], detach: bool, wait: float, find: Callable[[], Endpoint], route: str = "/sandboxes"
    ) -> Self:
        call_id = uuid.uuid4().hex
        with checked():
            request = CreateSandbox.model_validate({**spec, "name": spec["name"] or f"sandbox-{call_id[:12]}"})
        connection = Connection(find())
        headers = {"Idempotency-Key": call_id}
        if connection.endpoint.socket and not detach:
            headers[OWNER_HEADER] = str(os.getpid())
        body = request.model_dump(mode="json", exclude_unset=True)
        options = {
            "json": body,
            "headers": headers,
            "params": {"wait": wait},
            "timeout": wait + 60,
            "retry_seconds": wait,
        }
        try:
            reply = await connection.request("POST", route, **options)
        except asyncio.CancelledError:
            # A name of the caller's choosing may belong to another sandbox.
            if not spec["name"] and connection.endpoint.may_be_up():
                with suppress(SandlotError, TimeoutError):
                    await asyncio.wait_for(connection.request_once("DELETE", f"/sandboxes/{request.name}"), 2)
            raise
        return cls(connection, parse(SandboxInfo, reply), owned=True)

    @classmethod
    async def connect(cls, name: str, *, url: str | None = None, api_key: str | None = None) -> Self:
        """Use a sandbox that exists."""
        _check_name(name)
        connection = Connection(Endpoint.find(url, api_key))
        return cls(connection, parse(SandboxInfo, await connection.request("GET", f"/sandboxes/{name}")))

    @classmethod
    async def list(
        cls, *, labels: Mapping[str, str | int] | None = None, url: str | None = None, api_key: str | None = None
    ) -> builtins.list[Self]:
        """Every sandbox that the key can see, by name, or just those that have all of `labels`."""
        with checked():
            wanted = TypeAdapter[dict[str, str]](Labels).validate_python({} if labels is None else labels)
        query = {"label": [f"{key}={value}" for key, value in wanted.items()]}
        connection = Connection(Endpoint.find(url, api_key))
        found: builtins.list[Self] = []
        after: str | None = ""
        while after is not None:
            page = parse(SandboxList, await connection.request("GET", "/sandboxes", params={**query, "after": after}))
            if not all(info.labels.items() >= wanted.items() for info in page.items):
                raise GatewayError("The gateway is too old to filter by labels. Upgrade it.", code="unsupported")
            found += [cls(connection, info) for info in page.items]
            after = page.next
        return found

    def create_alike(self, *, snapshot: str | None = None) -> Opening[AsyncSandbox]:
        """Start a sandbox with this one's template, image, `root`, variables, secrets, limits and network.

        Its files are not this one's, but those of `snapshot`, or else of the snapshot that this one started from.
        """
        info, endpoint = self.info, self._connection.endpoint
        return self.create(
            info.template,
            image=info.image,
            root=info.root or None,
            user=info.user,
            snapshot=snapshot or info.snapshot,
            env=info.env,
            secrets=info.secrets or None,
            resources={name: int(value) if name == "processes" else value for name, value in info.resources.items()},
            network=info.network.to_json() if info.network else None,
            ttl_seconds=info.ttl_seconds or HTTP_TTL_SECONDS,
            url=None if endpoint.socket else endpoint.url,
            api_key=endpoint.api_key,
        )

    def fork(
        self, /, name: str | None = None, *, detach: bool = False, wait: float = SNAPSHOT_WAIT_SECONDS, **changes: Any
    ) -> Opening[AsyncSandbox]:
        """Start a sandbox with this one's files, but no process. Await this, or use it in `async with`.

        It has this one's settings and labels, except for `changes`, which are arguments of `create`, such as `env`.
        """
        route, endpoint = f"/sandboxes/{self.name}/fork", self._connection.endpoint
        return Opening(self._create({**changes, "name": name}, detach, wait, lambda: endpoint, route))

    async def snapshot(
        self,
        name: str,
        *,
        ttl_seconds: Duration | None = None,
        replace: bool = False,
        env: Mapping[str, str | int] | None = None,
        workdir: str | None = None,
        revision: str | None = None,
        wait: float = SNAPSHOT_WAIT_SECONDS,
    ) -> SnapshotInfo:
        """Save its files under a name, for `create(snapshot=name)`. The snapshot outlives this sandbox.

        A name that is taken raises `ConflictError`, unless `replace` is set. `env` and `workdir` are for the sandboxes
        that start from it, and `revision` is a label for its content.
        """
        options = {"ttlSeconds": ttl_seconds, "env": env, "workdir": workdir, "revision": revision}
        with checked():
            body = CreateSnapshot.model_validate({"name": name, "replace": replace, **options}).to_json()
        path, headers = f"/sandboxes/{self.name}/snapshots", {"Idempotency-Key": uuid.uuid4().hex}
        reply = await self._connection.request(
            "POST", path, json=body, headers=headers, params={"wait": wait}, timeout=wait + 60
        )
        return parse(SnapshotInfo, reply)

    @staticmethod
    async def list_snapshots(*, url: str | None = None, api_key: str | None = None) -> builtins.list[SnapshotInfo]:
        """Every named snapshot that the key can see, by name."""
        connection = Connection(Endpoint.find(url, api_key))
        found: builtins.list[SnapshotInfo] = []
        after: str | None = ""
        while after is not None:
            page = parse(SnapshotList, await connection.request("GET", "/snapshots", params={"after": after}))
            found += page.items
            after = page.next
        return found

    @staticmethod
    async def get_snapshot(name: str, *, url: str | None = None, api_key: str | None = None) -> SnapshotInfo:
        """Raises `NotFoundError` if there is none of that name."""
        _check_name(name)
        return parse(SnapshotInfo, await Connection(Endpoint.find(url, api_key)).request("GET", f"/snapshots/{name}"))

    @staticmethod
    async def delete_snapshot(name: str, *, url: str | None = None, api_key: str | None = None) -> None:
        """Sandboxes that started from it keep their files. Raises `NotFoundError` if there is none of that name."""
        _check_name(name)
        await Connection(Endpoint.find(url, api_key)).request("DELETE", f"/snapshots/{name}")

    async def update(
        self,
        *,
        ttl_seconds: Duration | EllipsisType | None = ...,
        idle_seconds: Duration | EllipsisType | None = ...,
        network: Mapping[str, Any] | EllipsisType | None = ...,
        labels: Mapping[str, str | int | None] | EllipsisType | None = ...,
        wait: float = START_WAIT_SECONDS,
    ) -> SandboxInfo:
        """Change it, without waking it, and return once that holds. What is left out stays, and None removes it.

        `ttl_seconds` counts from its creation. `network` replaces the whole. `labels` are merged with its own, and a
        value of None removes one. If any change is refused, none is made.
        """
        fields = {"ttlSeconds": ttl_seconds, "idleSeconds": idle_seconds, "network": network, "labels": labels}
        with checked():
            changes = UpdateSandbox.model_validate({name: value for name, value in fields.items() if value is not ...})
        body = changes.model_dump(mode="json", exclude_unset=True)
        reply = await self._connection.request(
            "PATCH", f"/sandboxes/{self.name}", json=body, params={"wait": wait}, timeout=wait + 60
        )
        self.info = parse(SandboxInfo, reply)
        return self.info

    async def extend(self, seconds: Duration) -> SandboxInfo:
        """Add to its lifetime, as in `extend("2h")`. It does nothing to one that never expires."""
        with checked():
            more = TypeAdapter[int](Lifetime).validate_python(seconds)
        ttl = (await self.refresh()).ttl_seconds
        return await self.update(ttl_seconds=ttl + more) if ttl else self.info

    async def usage(self) -> SandboxUsage:
        """What it is using now. This does not delay an idle pause, and for a paused one it raises `ConflictError`."""
        return parse(SandboxUsage, await self._connection.request("GET", f"/sandboxes/{self.name}/usage"))

    async def pause(self, *, wait: float = SNAPSHOT_WAIT_SECONDS) -> SandboxInfo:
        """Save its files, and free its pod. Its processes and sessions end. The next call wakes it."""
        return await self._turn("pause", wait)

    async def resume(self, *, wait: float = SNAPSHOT_WAIT_SECONDS) -> SandboxInfo:
        """Wake it ahead of the next call."""
        return await self._turn("resume", wait)

    async def _turn(self, action: str, wait: float) -> SandboxInfo:
        path = f"/sandboxes/{self.name}/{action}"
        reply = await self._connection.request("POST", path, params={"wait": wait}, timeout=wait + 60)
        self.info = parse(SandboxInfo, reply)
        return self.info

    @property
    def urls(self) -> Urls:
        """Their tickets last 12 hours; `refresh` renews them."""
        return self.info.urls

    async def url(self, what: Purpose | int, *, ttl_seconds: Duration = DEFAULT_TICKET_SECONDS) -> str:
        """A URL that needs no key: for a port inside, or for "cdp", "vnc", "terminal" or "mcp"."""
        with checked():
            purpose = {"purpose": "preview", "port": what} if isinstance(what, int) else {"purpose": what}
            body = TicketRequest.model_validate({**purpose, "ttlSeconds": ttl_seconds}).to_json()
        return parse(
            TicketInfo, await self._connection.request("POST", f"/sandboxes/{self.name}/tickets", json=body)
        ).url

    async def refresh(self) -> SandboxInfo:
        """Read its phase, and the reason for it, into `info` again."""
        self.info = parse(SandboxInfo, await self._connection.request("GET", f"/sandboxes/{self.name}"))
        return self.info

    async def delete(self) -> None:
        """Destroy it and its files. It is no error if it is gone already."""
        with suppress(SandboxNotFoundError):
            await self._connection.request("DELETE", f"/sandboxes/{self.name}")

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
        on_stdout: OnText | None = None,
        on_stderr: OnText | None = None,
    ) -> Result:
        """Run Python in a new process, or in a named `session` that keeps its state.

        The keys of `input` are its variables, and its `result` comes back.
        """
        what = {"python": code, "input": _as_json(input), "venv": venv, "session": session}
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


def _check_name(name: str) -> None:
    with checked():
        TypeAdapter(Name).validate_python(name)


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
