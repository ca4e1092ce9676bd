"""Give each tenant's namespace its guards and its templates."""

from sandlot.models.sandboxes import TemplateSpec
from sandlot_core.config import Config
from sandlot_core.resources.objects import TEMPLATE, Key, Kind, Object, annotations_of, digest, name_of
from sandlot_core.store.base import Store
from sandlot_operator.machines.base import Machines
from sandlot_operator.statuses import ReconcileError

TENANT = Kind("Tenant", "tenants")
"""Only a key for the work queue: a tenant is a namespace in the configuration."""
_APPLIED = "sandlot.dev/applied-config"
_REREAD_SECONDS = 2.0


class Tenants:
    def __init__(self, store: Store, machines: Machines, config: Config) -> None:
        self._store = store
        self._machines = machines
        self._config = config

    async def reconcile(self, key: Key) -> float | None:
        await self._machines.prepare(key.namespace)
        configured = self._config.templates_of(key.namespace)
        try:
            await self._apply_all(key.namespace, self._machines.templates(configured))
        except ReconcileError:  # Each new sandbox is told what is wrong.
            if not self._store.cache.count(TEMPLATE, key.namespace):
                await self._apply_all(key.namespace, configured)
        return _REREAD_SECONDS if self._machines.has_template_files else None

    async def template(self, key: Key) -> Object | None:
        """A file that was saved a moment ago counts."""
        if self._machines.has_template_files:
            await self._apply_all(key.namespace, self._machines.templates(self._config.templates_of(key.namespace)))
        return await self._store.find(key)

    async def _apply_all(self, namespace: str, templates: dict[str, TemplateSpec]) -> None:
        for name, spec in templates.items():
            await self._apply(Key(TEMPLATE, namespace, name), spec.to_json())
        for template in self._store.cache.all(TEMPLATE, namespace):
            if _APPLIED in annotations_of(template) and name_of(template) not in templates:
                await self._store.delete(TEMPLATE, template)

    async def _apply(self, key: Key, spec: dict[str, object]) -> None:
        """An admin's edit stands until the configuration of that template changes."""
        mark = {_APPLIED: digest(spec)}
        if not (current := await self._store.find(key)):
            await self._store.create(TEMPLATE, TEMPLATE.new(key.namespace, key.name, {"annotations": mark}, spec=spec))
        elif annotations_of(current).get(_APPLIED) != mark[_APPLIED]:
            metadata = {**current["metadata"], "annotations": annotations_of(current) | mark}
            await self._store.update(TEMPLATE, {**current, "metadata": metadata, "spec": spec})
