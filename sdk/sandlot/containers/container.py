"""Start a sandbox as `docker compose up` would, and run commands in it as `docker exec` would."""

import asyncio
import posixpath
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

from sandlot import standard_input
from sandlot.builds.errors import BuildError
from sandlot.builds.planner import check_platform
from sandlot.builds.steps import Plan
from sandlot.busybox import BUSYBOX
from sandlot.call import OnOutput
from sandlot.containers import templates
from sandlot.containers.images import Built
from sandlot.containers.leases import Lease
from sandlot.containers.spec import ContainerSpec, Healthcheck, Reach
from sandlot.errors import FileError, SandboxGoneError, SandboxStartError, SandlotError
from sandlot.models.fields import MAX_TIMEOUT_SECONDS
from sandlot.models.results import Result
from sandlot.models.templates import TemplateInfo
from sandlot.models.work import DEFAULT_OUTPUT_BYTES, ExecRequest
from sandlot_protocol.constants import IMAGE_WORKDIR_VARIABLE

# A sandbox outlasts a killed process, or an outage of the gateway, by up to this long.
LEASE_SECONDS = 3600
# These only keep a container from exiting.
_IDLE = re.compile(r"((/bin/)?(ba)?sh -c )?(tail -[fF] /dev/null|sleep infinity)")
_LIMITS = ("OutOfMemory", "DiskFull", "ProcessLimit")
CANNOT_EXECUTE, _KILLED = 126, 137


class Container:
    """Its variables go with each command. They often hold keys, and the tenant can read a sandbox's own."""

    def __init__(self, lease: Lease, template: TemplateInfo, env: Mapping[str, str], user: str | None) -> None:
        self.lease, self.box = lease, lease.box
        self.user = user
        self.workdir = "/"
        self._template, self._env = template, env

    @classmethod
    async def start(cls, spec: ContainerSpec, built: Built | None, labels: Mapping[str, str]) -> Self:
        template, plan = await templates.find(spec.template), built.plan if built else Plan()
        lease = await Lease.take(
            LEASE_SECONDS,
            labels,
            template=template.name,
            image=None if built else spec.image,
            snapshot=built.snapshot if built else None,
            root=spec.needs_root or template.allow_root or None,
            resources=templates.limits(template, spec.resources) or None,
            network=templates.network(template, spec.network),
        )
        container = cls(lease, template, spec.env, spec.user or plan.user)
        try:
            await container._set_up(spec, plan)
        except BaseException:
            with suppress(SandlotError):
                await lease.delete()
            raise
        return container

    def path(self, path: str) -> str:
        return posixpath.join(self.workdir, path)

    async def set_network(self, network: Reach) -> None:
        await self.box.update(network=templates.network(self._template, network))

    async def exec(
        self,
        command: str | list[str],
        *,
        stdin: str | bytes | None = None,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        timeout: float | None = None,
        max_output_bytes: int = DEFAULT_OUTPUT_BYTES,
        on_output: OnOutput | None = None,
    ) -> Result:
        """The Result always has an exit code, and the end of output that is too long."""
        kept = {"stdout": bytearray(), "stderr": bytearray()}

        def keep(stream: str, data: bytes) -> object:
            kept[stream] += data
            del kept[stream][: max(0, len(kept[stream]) - max_output_bytes)]
            return on_output(stream, data) if on_output else None

        given, rest = standard_input.prepare(stdin, standard_input.SMALL_BYTES)
        what = {"shell" if isinstance(command, str) else "command": command, **self._options(cwd, env, user)}
        seconds = min(timeout or MAX_TIMEOUT_SECONDS, MAX_TIMEOUT_SECONDS)
        call = self.box.call(ExecRequest, {**what, **given, "timeoutSeconds": seconds})
        try:
            result = await call.result(keep, stdin=rest)
        except FileError as error:  # It is about `cwd`.
            return Result(id=call.id, status="error", exit_code=CANNOT_EXECUTE, stderr=f"{error}\n")
        if result.status == "lost":
            raise SandboxGoneError(result.error.message if result.error else "The sandbox has died.")
        if result.error and result.error.type in _LIMITS:
            kept["stderr"] += f"\n{result.error.message}\n".encode()
        result.exit_code = _KILLED if result.exit_code is None else result.exit_code
        return result.with_output(bytes(kept["stdout"]), bytes(kept["stderr"]))

    def _options(self, cwd: str | None, env: Mapping[str, str] | None, user: str | None) -> dict[str, Any]:
        folder = self.path(cwd) if cwd else self.workdir
        return {"cwd": folder, "env": {**self._env, **(env or {})}, "user": user or self.user}

    async def _set_up(self, spec: ContainerSpec, plan: Plan) -> None:
        info = self.box.info
        # Where a sandbox would start in /workspace, Docker starts in /.
        folder = f"${IMAGE_WORKDIR_VARIABLE}" if info.image and info.root else "$PWD"
        shell = [BUSYBOX, "sh"] if info.image or info.root else ["/bin/sh"]
        uname = f"{BUSYBOX} uname" if info.image or info.root else "uname"
        found = await self.box.exec([*shell, "-c", f'{uname} -m; printf %s "{folder}"'])
        machine, _, own_workdir = found.stdout.partition("\n")
        try:
            check_platform(spec.platform, machine)
        except BuildError as error:
            raise SandboxStartError(f"platform: {error}") from None
        self.workdir = posixpath.join(plan.workdir or own_workdir or "/", spec.workdir or "").rstrip("/") or "/"
        if spec.workdir:
            await self.box.files.mkdir(self.workdir)
        if words := _main_command(spec, plan):
            await self.box.start(words, **self._options(None, None, None))
        if spec.healthcheck:
            await self._until_healthy(spec.healthcheck)

    async def _until_healthy(self, check: Healthcheck) -> None:
        """It tries more often than Docker, for as long as Docker would."""
        deadline = time.monotonic() + check.start_period + check.retries * check.interval
        while not (result := await self.exec(check.command, timeout=check.timeout)).ok:
            if time.monotonic() > deadline:
                output = (result.stdout + result.stderr)[-1000:]
                raise SandboxStartError(f"The healthcheck still exits with {result.exit_code}. {output}".strip())
            await asyncio.sleep(min(check.interval, 1))


def _main_command(spec: ContainerSpec, plan: Plan) -> list[str]:
    """As in Docker, another entrypoint also drops the image's CMD."""
    entrypoint, command = (plan.entrypoint, plan.command) if spec.entrypoint is None else (spec.entrypoint, [])
    words = [*entrypoint, *(command if spec.command is None else spec.command)]
    return [] if _IDLE.fullmatch(" ".join(words)) else words
