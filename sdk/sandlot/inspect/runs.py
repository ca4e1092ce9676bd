"""The sandboxes and builds of one evaluation, and what becomes of them at its end."""

import asyncio
import logging
import uuid
from collections.abc import Mapping

from sandlot.async_sandbox import AsyncSandbox
from sandlot.containers import images, templates
from sandlot.containers.container import Container
from sandlot.containers.images import Built
from sandlot.containers.labels import HOST, STARTED_BY, labels_for
from sandlot.containers.spec import Build, ContainerSpec
from sandlot.errors import SandlotError

_FRAMEWORK = "inspect"
_CLEANUP = "inspect sandbox cleanup sandlot"
_log = logging.getLogger(__name__)


class Run:
    def __init__(self) -> None:
        self._id = uuid.uuid4().hex
        self._containers: set[Container] = set()
        self._built: dict[tuple[Build, str], Built] = {}

    async def prepare(self, spec: ContainerSpec) -> Built | None:
        """An edit of a Dockerfile does not affect an evaluation that has built it."""
        if not spec.build:
            await templates.find(spec.template)
            return None
        if (key := (spec.build, spec.template)) not in self._built:
            self._built[key] = await images.built(spec.build, spec.template, labels_for(_FRAMEWORK), self._id, _log)
        return self._built[key]

    async def start(self, task: str, spec: ContainerSpec, metadata: Mapping[str, object]) -> Container:
        built = await self.prepare(spec) if spec.build else None
        labels = labels_for(_FRAMEWORK, task=task, sample=metadata.get("__sample_id__", ""))
        container = await Container.start(spec, built, labels)
        self._containers.add(container)
        return container

    async def delete(self, container: Container) -> None:
        """A failure must not cost the sample its score. `end` tries again."""
        try:
            await container.lease.delete()
            self._containers.discard(container)
        except SandlotError as error:
            _log.warning('The sandbox "%s" was not deleted: %s', container.box.name, error)

    async def end(self, cleanup: bool) -> None:
        if cleanup:
            await asyncio.gather(*map(self.delete, self._containers))
        elif self._containers:
            await asyncio.gather(*(each.lease.keep() for each in self._containers))
            print("\nThese sandboxes were kept:")
            for box in (each.box for each in self._containers):
                print(f"  {box.name}  task {box.info.labels.get('task')}, sample {box.info.labels.get('sample')}")
            print(f"Open one with `sandlot shell NAME`, and delete them with `{_CLEANUP}`.")


async def delete_leftovers(name: str | None) -> None:
    """Those of other machines may belong to a colleague's evaluation, so they go only by name."""
    ours = labels_for(_FRAMEWORK)
    # A fork has its source's labels, and is somebody's own copy.
    found = [box for box in await AsyncSandbox.list(labels={STARTED_BY: _FRAMEWORK}) if not box.info.forked_from]
    chosen = [box for box in found if (box.name == name if name else box.info.labels.get(HOST) == ours[HOST])]
    if name and not chosen:
        raise SystemExit(f'Inspect has no sandbox "{name}". `sandlot ls` lists them.')
    for box in chosen:
        await box.delete()
        print(f"Deleted {box.name}.")
    if not name and (others := len(found) - len(chosen)):
        print(f"Other machines started {others} more. Delete one with `{_CLEANUP} NAME`.")
