"""One build, from its checks to its snapshot."""

import asyncio
import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from sandlot import ceilings
from sandlot.async_sandbox import AsyncSandbox
from sandlot.builds import planner
from sandlot.builds.context import Context
from sandlot.builds.dockerfile import Dockerfile
from sandlot.builds.errors import BuildError, blamed_on
from sandlot.builds.revision import revision_of
from sandlot.builds.runner import Runner
from sandlot.builds.steps import Plan, Step
from sandlot.connection import checked
from sandlot.errors import NotFoundError
from sandlot.models.sandboxes import DEFAULT_TEMPLATE, SNAPSHOT_WAIT_SECONDS
from sandlot.models.snapshots import CreateSnapshot, SnapshotInfo
from sandlot.threads import in_thread

# These end up in the snapshot. Limits and the network only decide whether a build succeeds.
_LASTING_OPTIONS = ("template", "env")


class Log(Protocol):
    """All of its text may come from the Dockerfile or the sandbox."""

    def step(self, title: str, /) -> None: ...
    def remark(self, line: str, /) -> None: ...
    def output(self, text: str, /) -> None: ...


@dataclass(frozen=True)
class BuildRequest:
    name: str | None
    """The snapshot's. With None, it is named after the build's inputs."""
    folder: Path
    dockerfile: Path
    build_args: Mapping[str, str]
    sandbox: Mapping[str, Any]
    """Arguments of `Sandbox.create`."""
    timeout_seconds: float
    ttl_seconds: int | None
    url: str | None = None
    api_key: str | None = field(default=None, repr=False)


class Builder:
    """Making one checks the Dockerfile, with no sandbox."""

    def __init__(self, request: BuildRequest, log: Log) -> None:
        self._request, self._log = request, log
        self._access: dict[str, Any] = {"url": request.url, "api_key": request.api_key}
        self._dockerfile = Dockerfile.read(request.dockerfile)
        self._context = Context(request.folder, self._dockerfile.ignore_rules(request.folder))
        self.draft = planner.plan(self._dockerfile, request.build_args)
        with checked():  # Before the context is read, which may take long.
            name = "build" if request.name is None else request.name
            CreateSnapshot(name=name, env=self.draft.env, ttl_seconds=request.ttl_seconds)
        self._revision = self._read_revision()
        self.name = request.name or f"build-{self._revision[:32]}"
        self.image, self.image_place = self.draft.image, self.draft.steps[0].place

    async def unchanged(self) -> SnapshotInfo | None:
        """The snapshot of that name, if it was built from the same inputs."""
        try:
            found = await AsyncSandbox.get_snapshot(self.name, **self._access)
        except NotFoundError:
            return None
        return found if found.revision == self._revision else None

    async def build(self) -> SnapshotInfo:
        options = await self._sandbox_options()
        self._announce(self.draft, 0)
        with blamed_on(self.image_place):
            box = await AsyncSandbox.create(**options)
        async with box:
            return await self.build_in(box)

    async def build_in(self, box: AsyncSandbox) -> SnapshotInfo:
        """`box` is a new root sandbox of `image`."""
        request = self._request
        runner = Runner(box, self._context, self._log.output, functools.partial(self._start_other_image, box))
        with blamed_on(self.image_place):
            base = await runner.base()
        plan = planner.plan(self._dockerfile, request.build_args, base)
        deadline = asyncio.get_running_loop().time() + request.timeout_seconds
        for index, step in enumerate(plan.steps[1:], 1):
            self._announce(plan, index)
            await self._perform(runner, step, deadline)
        for remark in plan.remarks:
            self._log.remark(remark)
        self._log.remark(f"Saving the snapshot {self.name}.")
        # If a file was edited meanwhile, nobody knows which version was copied.
        revision = self._revision if await self._inputs_are_unchanged() else None
        return await box.snapshot(
            self.name,
            replace=True,
            env=plan.env,
            workdir=plan.workdir,
            revision=revision,
            ttl_seconds=request.ttl_seconds,
        )

    async def _perform(self, runner: Runner, step: Step, deadline: float) -> None:
        with blamed_on(step.place):
            try:
                async with asyncio.timeout_at(deadline):
                    if step.action:
                        await runner.perform(step.action)
            except TimeoutError:
                limit = f"{self._request.timeout_seconds:g} s"
                raise BuildError(f"the build was stopped after {limit}. Give it a longer --timeout.") from None

    async def _start_other_image(self, box: AsyncSandbox, image: str) -> AsyncSandbox:
        """For COPY --from. With the build's labels, whatever cleans up after a killed build finds this one too."""
        return await AsyncSandbox.create(
            template=box.info.template,
            image=image,
            root=True,
            labels=box.info.labels,
            wait=SNAPSHOT_WAIT_SECONDS,
            ttl_seconds=math.ceil(2 * SNAPSHOT_WAIT_SECONDS),
            **self._access,
        )

    async def _sandbox_options(self) -> dict[str, Any]:
        options = dict(self._request.sandbox)
        template = (await ceilings.templates(**self._access)).get(options.get("template", DEFAULT_TEMPLATE))
        with checked():
            limit = template and ceilings.exceeded_limit(template, options.get("resources"))
        if template and limit:
            raise BuildError(
                f'The template "{template.name}" allows {limit} up to {template.resources[limit]}. '
                "Ask for less, or choose a larger template with -t."
            )
        if template and template.network and template.network.packages:
            options["network"] = {**options.get("network", {}), "packages": True}
        # It outlasts the longest start, build and save. It matters only if this process is killed.
        ttl = math.ceil(self._request.timeout_seconds + 2 * SNAPSHOT_WAIT_SECONDS)
        return options | self._access | {"image": self.image, "root": True, "ttl_seconds": ttl}

    def _announce(self, plan: Plan, index: int) -> None:
        step = plan.steps[index]
        self._log.step(f"[{index + 1}/{len(plan.steps)}] {step.text}")
        if step.remark:
            self._log.remark(step.remark)

    def _read_revision(self) -> str:
        request = self._request
        options = [request.build_args, request.ttl_seconds, *map(request.sandbox.get, _LASTING_OPTIONS)]
        return revision_of(self.draft, self._context, options)

    async def _inputs_are_unchanged(self) -> bool:
        try:
            return await in_thread(self._read_revision) == self._revision
        except BuildError:
            return False
