"""A sandbox, for ordinary code: `AsyncSandbox`'s methods, blocking."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Sequence
from typing import Any, Self

from sandlot.async_sandbox import AsyncSandbox
from sandlot.blocking import blocking, blocking_factory, blocking_function, blocking_wrapped, wait
from sandlot.browser import Browser
from sandlot.files import Files
from sandlot.functions.parcel import Parcel
from sandlot.models.sandboxes import SandboxInfo
from sandlot.models.tickets import Urls
from sandlot.process import AsyncProcess, Process
from sandlot.terminal import Terminal


def _one(twin: AsyncSandbox) -> Sandbox:
    return Sandbox(twin)


def _many(twins: builtins.list[AsyncSandbox]) -> builtins.list[Sandbox]:
    return [Sandbox(twin) for twin in twins]


def _processes(twins: builtins.list[AsyncProcess]) -> builtins.list[Process]:
    return [Process(twin) for twin in twins]


class Sandbox:
    """Make one with `create` or `connect`. Leaving a `with` block deletes a sandbox that `create` made."""

    def __init__(self, twin: AsyncSandbox) -> None:
        self._async = twin
        self.name = twin.name
        self.files = Files(twin.files)
        self.browser = Browser(twin.browser)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        wait(self._async.__aexit__(*error))

    @property
    def info(self) -> SandboxInfo:
        return self._async.info

    @property
    def urls(self) -> Urls:
        return self._async.urls

    create = staticmethod(blocking_factory(AsyncSandbox.create, _one))
    connect = staticmethod(blocking_factory(AsyncSandbox.connect, _one))
    list = staticmethod(blocking_factory(AsyncSandbox.list, _many))
    url = blocking(AsyncSandbox.url)
    refresh = blocking(AsyncSandbox.refresh)
    update = blocking(AsyncSandbox.update)
    extend = blocking(AsyncSandbox.extend)
    usage = blocking(AsyncSandbox.usage)
    pause = blocking(AsyncSandbox.pause)
    resume = blocking(AsyncSandbox.resume)
    fork = blocking_wrapped(AsyncSandbox.fork, _one)
    snapshot = blocking(AsyncSandbox.snapshot)
    list_snapshots = staticmethod(blocking_function(AsyncSandbox.list_snapshots))
    get_snapshot = staticmethod(blocking_function(AsyncSandbox.get_snapshot))
    delete_snapshot = staticmethod(blocking_function(AsyncSandbox.delete_snapshot))
    delete = blocking(AsyncSandbox.delete)
    exec = blocking(AsyncSandbox.exec)
    start = blocking_wrapped(AsyncSandbox.start, Process)
    process = blocking_wrapped(AsyncSandbox.process, Process)
    processes = blocking_wrapped(AsyncSandbox.processes, _processes)
    sessions = blocking(AsyncSandbox.sessions)
    end_session = blocking(AsyncSandbox.end_session)
    terminal = blocking_wrapped(AsyncSandbox.terminal, Terminal)
    python = blocking(AsyncSandbox.python)
    venv_install = blocking(AsyncSandbox.venv_install)
    venv_cmd = blocking(AsyncSandbox.venv_cmd)

    # A function is packed in the caller's own thread, where the frames that define its local classes can be seen.

    def venv_exec(self, venv: str | None, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call a function in the environment, or with None on the image's Python, as `@sandboxed` does."""
        return wait(Parcel.pack(function, args, kwargs).call(self._async, venv)).unwrap()

    def venv_exec_background(
        self,
        venv: str | None,
        function: Callable[..., Any],
        /,
        *args: Any,
        requirements: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> int:
        """Install the requirements, start the call, and return its pid for `background_result`."""
        return wait(self._async._start_background(Parcel.pack(function, args, kwargs), venv, requirements))

    def background_result(self, pid: int, *, timeout: float | None = None) -> Any:
        """Wait for a background call, which any process may do; return its value or raise its exception."""
        return wait(self._async._collect(pid, timeout)).unwrap()
