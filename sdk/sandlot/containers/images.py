"""Build a Dockerfile once, however many tasks and processes need it, as a snapshot named after its content."""

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import dataclass

from sandlot.async_sandbox import AsyncSandbox
from sandlot.builds.builder import Builder, BuildRequest
from sandlot.builds.errors import BuildError, blamed_on
from sandlot.builds.steps import Plan
from sandlot.containers import templates
from sandlot.containers.leases import Lease
from sandlot.containers.spec import Build
from sandlot.errors import ConflictError, SandboxNotFoundError
from sandlot.models.fields import MAX_TIMEOUT_SECONDS
from sandlot.threads import in_thread

# Others wait this long for the build of a process that was killed, and longer if its sandbox was still starting.
LEASE_SECONDS = 120
_POLL_SECONDS = 0.5
_QUOTED_CHARACTERS = 2000

# By job and snapshot: when the content was taken that `no_cache` must not use.
_outdated: dict[tuple[str, str], str | None] = {}


@dataclass(frozen=True)
class Built:
    snapshot: str
    plan: Plan


async def built(build: Build, template: str, labels: Mapping[str, str], job: str, logger: logging.Logger) -> Built:
    """`no_cache` builds it again once for each `job`."""
    log, options = _Log(logger), {"template": template}
    request = BuildRequest(None, build.folder, build.dockerfile, dict(build.args), options, MAX_TIMEOUT_SECONDS, None)
    builder = await in_thread(lambda: Builder(request, log))

    async def taken_at() -> str | None:
        return found.created_at if (found := await builder.unchanged()) else None

    outdated = _outdated.setdefault((job, builder.name), await taken_at()) if build.no_cache else None
    while await taken_at() in (None, outdated):
        if not (lease := await _lock(builder, template, labels)):
            await _until_gone(builder.name)
            continue
        try:
            # Another build may have ended just before this one took the lock.
            if await taken_at() in (None, outdated):
                logger.info("Building %s as the snapshot %s.", build.dockerfile, builder.name)
                await builder.build_in(lease.box)
            break
        except BuildError as error:
            raise BuildError(f"{error}\n{log.latest}".strip()) from None
        finally:
            await lease.delete()
    return Built(builder.name, builder.draft)


async def _lock(builder: Builder, template: str, labels: Mapping[str, str]) -> Lease | None:
    """The build's sandbox is the lock, since it has the snapshot's name. As in Docker, it reaches the internet."""
    network = templates.network(await templates.find(template), "public")
    options = {"name": builder.name, "template": template, "image": builder.image, "root": True, "network": network}
    with blamed_on(builder.image_place):
        try:
            return await Lease.take(LEASE_SECONDS, labels, **options)
        except ConflictError:
            return None


async def _until_gone(name: str) -> None:
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        try:
            await AsyncSandbox.connect(name)
        except SandboxNotFoundError:
            return


class _Log:
    def __init__(self, logger: logging.Logger) -> None:
        self._logger = logger
        self.latest = ""
        """The end of the current step's output."""

    def step(self, title: str) -> None:
        self.latest = ""
        self.remark(title)

    def remark(self, line: str) -> None:
        self._logger.debug("%s", line)

    def output(self, text: str) -> None:
        self.latest = (self.latest + text)[-_QUOTED_CHARACTERS:]
        self.remark(text.rstrip("\n"))
