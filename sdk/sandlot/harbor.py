"""Harbor's environment on Sandlot: `harbor run --env sandlot.harbor:SandlotEnvironment`."""

import os
import stat
from dataclasses import replace
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult, SandboxBuildFailedError
from harbor.environments.capabilities import EnvironmentCapabilities, EnvironmentResourceCapabilities
from harbor.environments.definition import require_agent_environment_definition, should_use_prebuilt_docker_image
from harbor.environments.options import EnvironmentOptions
from harbor.models.task.config import NetworkMode, NetworkPolicy
from pydantic import Field

from sandlot.builds.errors import BuildError
from sandlot.busybox import BUSYBOX, shell_command
from sandlot.connection import checked
from sandlot.containers import compose, compose_files, images
from sandlot.containers.container import Container
from sandlot.containers.labels import labels_for
from sandlot.containers.spec import Build, ContainerSpec, Reach
from sandlot.errors import InvalidRequestError, SandboxUnavailableError
from sandlot.models.fields import Name
from sandlot.models.sandboxes import DEFAULT_TEMPLATE, Network, Resources
from sandlot.text_callbacks import TextCallbacks

# A file that is uploaded to a folder keeps its name.
_CHMOD = f'if [ -d "$2" ]; then {BUSYBOX} chmod "$1" "$2/$3"; else {BUSYBOX} chmod "$1" "$2"; fi'


class SandlotOptions(EnvironmentOptions):
    template: Name = Field(DEFAULT_TEMPLATE, description="The Sandlot template, which sets the greatest limits.")


class SandlotEnvironment(BaseEnvironment):
    options_model = SandlotOptions
    _started: Container | None = None

    @staticmethod
    def type() -> str:
        return "sandlot"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities(
            disable_internet=True,
            network_allowlist=True,
            network_allowlist_hostnames=True,
            network_allowlist_wildcard_hostnames=True,
            network_allowlist_ipv4_addresses=True,
            network_allowlist_ipv6_addresses=True,
            dynamic_network_policy=True,
        )

    @classmethod
    def resource_capabilities(cls) -> EnvironmentResourceCapabilities:
        return EnvironmentResourceCapabilities(cpu_limit=True, memory_limit=True, fractional_cpus=True)

    def _validate_definition(self) -> None:
        require_agent_environment_definition(self.environment_dir, docker_image=self.task_env_config.docker_image)
        if self._host_mounts:
            raise InvalidRequestError("Sandlot cannot mount this machine's folders. Copy them in the Dockerfile.")
        self._spec(force_build=False)

    async def start(self, force_build: bool) -> None:
        spec, built = self._spec(force_build), None
        labels = labels_for("harbor", task=self.environment_name, session=self.session_id)
        if spec.build:
            job = str(self.trial_paths.trial_dir.parent)
            try:
                built = await images.built(spec.build, spec.template, labels, job, self.logger)
            except BuildError as error:
                raise SandboxBuildFailedError(str(error)) from None
        self._started = await Container.start(spec, built, labels)
        await self._upload_environment_dir_after_start()
        await self.ensure_dirs(self._mount_targets(writable_only=True))

    async def stop(self, delete: bool) -> None:
        if not self._started:
            return
        if delete:
            await self._started.lease.delete()
        else:
            await self._started.lease.keep()
            self.logger.info("The sandbox %s is kept. Delete it with `sandlot rm`.", self._started.box.name)
        self._started = None

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        user, show = self._resolve_user(user), self._output_callback()
        callbacks = TextCallbacks(
            show and (lambda text: show(text, "stdout")), show and (lambda text: show(text, "stderr"))
        )
        result = await self._container.exec(
            command,
            cwd=cwd,
            env=self._merge_env(env),
            user=None if user is None else str(user),
            timeout=timeout_sec,
            on_output=callbacks.deliver if callbacks else None,
        )
        await callbacks.finish()
        if result.status == "timeout":
            # Harbor would take a TimeoutError for the end of the agent's or the verifier's own time.
            raise RuntimeError(f"Command timed out after {timeout_sec} seconds")
        return ExecResult(stdout=result.stdout or None, stderr=result.stderr or None, return_code=result.exit_code)

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        box, target = self._container.box, self._container.path(target_path)
        await box.files.upload(source_path, target)
        mode = f"{stat.S_IMODE(os.stat(source_path).st_mode):o}"
        await box.exec(shell_command(_CHMOD, mode, target, Path(source_path).name), cwd="/")

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        await self._container.box.files.upload(source_dir, self._container.path(target_dir))

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        await self._container.box.files.download(self._container.path(source_path), target_path)

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        if left_out := await self._container.box.files.download(self._container.path(source_dir), target_dir):
            self.logger.warning("These were not downloaded from %s: %r", source_dir, left_out[:20])

    async def _apply_network_policy(self, network_policy: NetworkPolicy) -> None:
        await self._container.set_network(self._reach(network_policy))

    @property
    def _container(self) -> Container:
        if not self._started:
            raise SandboxUnavailableError("The environment is not running.")
        return self._started

    def _spec(self, force_build: bool) -> ContainerSpec:
        """The task's own settings go on top of its compose file's."""
        task, spec, folder = self.task_env_config, self._compose_spec(), self.environment_dir
        build = spec.build
        if should_use_prebuilt_docker_image(folder, docker_image=task.docker_image, force_build=force_build):
            build = None
        elif not build and ((folder / "Dockerfile").exists() or not spec.image):
            build = Build(folder, folder / "Dockerfile")
        sizes = {"memory": self._effective_memory_mb, "disk": self._effective_storage_mb}
        limits = {"cpu": self._effective_cpus, **{name: size and f"{size}Mi" for name, size in sizes.items()}}
        with checked():
            resources = Resources.model_validate(spec.resources.to_json() | {k: v for k, v in limits.items() if v})
        return replace(
            spec,
            image=spec.image or task.docker_image,
            build=build and replace(build, no_cache=build.no_cache or force_build),
            env=spec.env | self._startup_env(),
            workdir=task.workdir or spec.workdir,
            command=["sh", "-c", "sleep infinity"] if spec.command is None else spec.command,
            resources=resources,
            network=self._reach(self.network_policy),
            needs_root=True,
        )

    def _compose_spec(self) -> ContainerSpec:
        if not (path := self.environment_dir / "docker-compose.yaml").exists():
            return ContainerSpec(self.options.template, network="public")
        document = compose_files.read(path, {**self._startup_env(), "CONTEXT_DIR": str(path.parent.absolute())})
        name, spec = compose.translate(document, path.parent, str(path), self.options.template)
        if name != "main":
            raise InvalidRequestError(f"{path}: Sandlot runs one service, and {name} would be a second beside main.")
        return spec

    def _reach(self, policy: NetworkPolicy) -> Reach:
        if policy.network_mode == NetworkMode.PUBLIC:
            return self._compose_spec().network
        with checked():
            return Network(allow=[f"[{host}]" if ":" in host else host for host in policy.allowed_hosts])
