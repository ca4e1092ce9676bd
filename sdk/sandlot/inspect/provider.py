"""Inspect's interface to a sandbox."""

import shlex
from typing import Any, ClassVar

from inspect_ai.util import (
    ExecResult,
    SandboxConnection,
    SandboxEnvironment,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    sandboxenv,
)

from sandlot.busybox import BUSYBOX
from sandlot.containers.container import CANNOT_EXECUTE, Container
from sandlot.inspect import config as configs
from sandlot.inspect import files
from sandlot.inspect.calls import in_own_task, in_sandbox
from sandlot.inspect.runs import Run, delete_leftovers


@sandboxenv(name="sandlot")
class SandlotSandboxEnvironment(SandboxEnvironment):
    # A process runs one evaluation at a time.
    _run: ClassVar[Run] = Run()

    def __init__(self, container: Container) -> None:
        super().__init__()
        self._container = container
        self.box = container.box
        """The `AsyncSandbox`, for what Inspect's interface lacks."""

    @classmethod
    def config_files(cls) -> list[str]:
        return configs.FILES

    @classmethod
    def default_concurrency(cls) -> int:
        """As Docker's provider on a machine of eight cores. Those that a quota has no room for wait."""
        return 16

    def default_polling_interval(self) -> float:
        return 0.2

    @classmethod
    async def task_init(cls, task_name: str, config: object) -> None:
        if not configs.varies_by_sample(config):
            await in_own_task(cls._run.prepare(configs.read(config, {})[1]))

    @classmethod
    async def sample_init(cls, task_name: str, config: object, metadata: dict[str, Any]) -> dict[str, Any]:
        name, spec = configs.read(config, metadata)
        return {name: cls(await in_own_task(cls._run.start(task_name, spec, metadata)))}

    @classmethod
    async def sample_cleanup(
        cls, task_name: str, config: object, environments: dict[str, Any], interrupted: bool
    ) -> None:
        for environment in environments.values():
            await in_own_task(cls._run.delete(environment.as_type(cls)._container))

    @classmethod
    async def task_cleanup(cls, task_name: str, config: object, cleanup: bool) -> None:
        """Inspect calls this for each configuration, once all of the evaluation's tasks have ended."""
        ended, cls._run = cls._run, Run()
        await in_own_task(ended.end(cleanup))

    @classmethod
    async def cli_cleanup(cls, id: str | None) -> None:
        await delete_leftovers(id)

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        result = await in_sandbox(
            self._container.exec(
                list(cmd), stdin=input, cwd=cwd, env=env, user=user, timeout=timeout, max_output_bytes=limit
            )
        )
        if result.status == "timeout":
            output = result.stdout + result.stderr or None
            raise SandboxTimeoutError(f"Command timed out after {timeout} seconds", output, reason="command")
        # A bare name that is missing gives the same, if the user cannot read one of the folders on PATH.
        if result.exit_code == CANNOT_EXECUTE and "/" in cmd[0] and result.stderr == f"{cmd[0]}: Permission denied\n":
            raise PermissionError(f"Permission denied executing command: {cmd[0]}")
        return ExecResult(result.exit_code == 0, result.exit_code, result.stdout, result.stderr)

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        await in_sandbox(files.write(self._container, file, contents, user))

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        data = await in_sandbox(files.read(self._container, file, user))
        return data.decode() if text else data

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        words = ["sandlot", "shell", self.box.name, "--cwd", self._container.workdir]
        if user:
            words += ["-c", shlex.join([BUSYBOX, "su", "-s", "/bin/sh", user])]
        return SandboxConnection(type="sandlot", command=shlex.join(words), container=self.box.name)
