"""What AIO's `shell` and `bash` groups share: a command is a background process in a shell session."""

import secrets
import uuid
from collections.abc import Mapping
from dataclasses import dataclass

from sandlot.errors import NotFoundError
from sandlot.models.processes import DEFAULT_KEPT_BYTES, OutputRequest, ProcessInfo, ProcessOutput, StartRequest
from sandlot.models.work import Work
from sandlot_core.guests.link import Link
from sandlot_core.guests.remote_run import RemoteRun
from sandlot_core.resources.objects import timestamp
from sandlot_gateway.compat.aio.envelope import HOME, Reply
from sandlot_gateway.services import processes

_MERGE = "exec 2>&1; "


@dataclass(frozen=True)
class Shell:
    name: str
    cwd: str
    commands: list[ProcessInfo]

    @property
    def running(self) -> list[ProcessInfo]:
        return [command for command in self.commands if command.running]

    def describe(self) -> Reply:
        times = [command.started_at for command in self.commands if command.started_at] or [timestamp()]
        current = text_of(self.running[-1]) if self.running else None
        return {"working_dir": self.cwd, "created_at": times[0], "last_used_at": times[-1], "current_command": current}

    def latest(self) -> ProcessInfo:
        if not self.commands:
            raise NotFoundError(f'Session "{self.name}" has no recent command.', code="run_not_found")
        return self.commands[-1]


async def shells(link: Link) -> list[Shell]:
    sessions, commands = await processes.list_sessions(link), await processes.list_processes(link)
    by_session: dict[str | None, list[ProcessInfo]] = {}
    for command in commands:
        by_session.setdefault(command.session, []).append(command)
    return [Shell(s.name, s.cwd or HOME, by_session.get(s.name, [])) for s in sessions if s.kind == "shell"]


async def find(link: Link, name: str) -> Shell:
    for shell in await shells(link):
        if shell.name == name:
            return shell
    raise NotFoundError(f'This sandbox has no session "{name}".', code="session_not_found")


async def create(link: Link, name: str | None, cwd: str | None, script: str = ":") -> Shell:
    """One that exists is left as it is."""
    name = name or str(uuid.uuid4())
    if name not in [shell.name for shell in await shells(link)]:
        await RemoteRun(link, uuid.uuid4().hex, Work(shell=script, session=name, cwd=cwd)).result()
    return await find(link, name)


def spare_name() -> str:
    """For a session that nobody asked for. The underscore lets the guest forget it when it needs the room."""
    return f"_{secrets.token_hex(8)}"


async def start(
    link: Link,
    session: str,
    script: str,
    cwd: str | None,
    timeout: float | None,
    *,
    env: Mapping[str, str] | None = None,
    merged: bool = False,
) -> ProcessInfo:
    script = processes.with_variables(script, env or {})
    request = StartRequest(shell=_MERGE * merged + script, session=session, cwd=cwd, timeout_seconds=timeout or None)
    return await processes.start(link, request)


async def all_output(link: Link, run_id: str) -> ProcessOutput:
    return await processes.output(link, run_id, OutputRequest(limit=DEFAULT_KEPT_BYTES))


def text_of(command: ProcessInfo) -> str:
    return command.command.removeprefix(_MERGE)


def shortened(text: str, limit: int) -> str:
    if not limit or len(text) <= limit:
        return text
    head = limit // 2
    return f"{text[:head]}\n[... {len(text) - limit} characters left out ...]\n{text[head - limit :]}"
