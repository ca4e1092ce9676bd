"""Which spec applies to a Sandbox, and what that gives it from its template and its Secrets."""

from contextlib import suppress

from pydantic import ValidationError

from sandlot.models.sandboxes import Network, SandboxSpec, SandboxStatus
from sandlot.models.spelling import suggestion
from sandlot_core.resources.causes import Cause
from sandlot_core.resources.ceilings import excess, excess_host
from sandlot_core.resources.objects import TEMPLATE, Key, Object, name_of, namespace_of
from sandlot_core.store.base import Store
from sandlot_operator.machines.base import Machines, Shape
from sandlot_operator.machines.shapes import check_network, shape_of, spec_of
from sandlot_operator.reconcilers.sandboxes.secret_variables import secret_variables
from sandlot_operator.reconcilers.tenants import Tenants
from sandlot_operator.statuses import ReconcileError

# The resource, which has it twice, must still fit in etcd.
_MAX_APPLIED_BYTES = 256 * 1024


class Specs:
    def __init__(self, store: Store, machines: Machines, tenants: Tenants) -> None:
        self._store = store
        self._machines = machines
        self._tenants = tenants

    async def in_force(self, sandbox: Object, status: SandboxStatus) -> tuple[SandboxSpec, ReconcileError | None]:
        """Its own, or else the last that was applied and what is wrong with its own. Raises if there is neither."""
        namespace, applied = namespace_of(sandbox), last_applied(status)
        granted = applied if applied and not status.pod else status
        network, credentials = granted.network, granted.credentials
        try:
            spec = spec_of(sandbox, SandboxSpec)
            # Giving something up needs no template, which may have changed or gone.
            if not any(excess_host(wanted, credentials) for wanted in spec.credentials or ()):
                credentials = spec.credentials
            if (applied or status.pod) and excess(spec.network, network or Network()):
                check_network(spec.network, await self.shape(namespace, SandboxSpec(template=spec.template)))
            network = spec.network
            has_new_credentials = (applied or status.pod) and spec.credentials != credentials
            if has_new_credentials or (applied and spec.secrets != applied.secrets):
                await self.environment(sandbox, spec)
        except ReconcileError as refusal:
            if not applied:
                raise
            kept = {"network": network, "credentials": credentials, "paused": sandbox["spec"].get("paused")}
            return applied.model_copy(update=kept), refusal
        return spec, None

    async def shape(self, namespace: str, spec: SandboxSpec) -> Shape:
        if template := await self._tenants.template(Key(TEMPLATE, namespace, spec.template)):
            return shape_of(template, spec.resources, self._machines.template_source(spec.template))
        names = sorted(map(name_of, self._store.cache.all(TEMPLATE, namespace)))
        offer = f"{suggestion(spec.template, names)} The templates are: {', '.join(names) or 'none'}."
        raise ReconcileError(Cause.TEMPLATE_NOT_FOUND, f'there is no template "{spec.template}".{offer}')

    async def environment(self, sandbox: Object, spec: SandboxSpec) -> dict[str, str]:
        if not spec.secrets and not spec.credentials:
            return spec.env or {}
        shape = await self.shape(namespace_of(sandbox), SandboxSpec(template=spec.template))
        return await secret_variables(self._machines, sandbox, spec, shape) | (spec.env or {})


def as_applied(spec: SandboxSpec) -> str | None:
    """For the status."""
    text = spec.model_dump_json(exclude_none=True, exclude={"paused", "ttl_seconds"})
    return text if len(text.encode()) <= _MAX_APPLIED_BYTES else None


def last_applied(status: SandboxStatus) -> SandboxSpec | None:
    with suppress(ValidationError):  # A newer release may have written it.
        return SandboxSpec.model_validate_json(status.applied_spec) if status.applied_spec else None
    return None
