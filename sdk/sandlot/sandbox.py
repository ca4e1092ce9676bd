"""A sandbox, for ordinary code: `AsyncSandbox`'s methods, blocking."""

from __future__ import annotations

import builtins
from typing import Self

from sandlot.async_sandbox import AsyncSandbox
from sandlot.blocking import blocking, blocking_factory, wait
from sandlot.files import Files
from sandlot.models.sandboxes import SandboxInfo


def _one(twin: AsyncSandbox) -> Sandbox:
    return Sandbox(twin)


def _many(twins: builtins.list[AsyncSandbox]) -> builtins.list[Sandbox]:
    return [Sandbox(twin) for twin in twins]


class Sandbox:
    """Make one with `create` or `connect`. Leaving a `with` block deletes a sandbox that `create` made."""

    def __init__(self, twin: AsyncSandbox) -> None:
        self._twin = twin
        self.name = twin.name
        self.files = Files(twin.files)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        wait(self._twin.__aexit__(*error))

    @property
    def info(self) -> SandboxInfo:
        return self._twin.info

    create = staticmethod(blocking_factory(AsyncSandbox.create, _one))
    connect = staticmethod(blocking_factory(AsyncSandbox.connect, _one))
    list = staticmethod(blocking_factory(AsyncSandbox.list, _many))
    refresh = blocking(AsyncSandbox.refresh)
    delete = blocking(AsyncSandbox.delete)
    exec = blocking(AsyncSandbox.exec)
    python = blocking(AsyncSandbox.python)
