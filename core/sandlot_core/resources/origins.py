"""What a Sandbox runs on."""

from sandlot.models.sandboxes import DEFAULT_TEMPLATE, Origin
from sandlot_core.resources.objects import Object


def origin_of(sandbox: Object) -> Origin:
    """As its status records it. Until there is a record, its spec says it all."""
    if recorded := (sandbox.get("status") or {}).get("origin"):
        return Origin.model_validate(recorded)
    spec = sandbox.get("spec") or {}
    return Origin(
        template=spec.get("template", DEFAULT_TEMPLATE),
        image=spec.get("image"),
        root=bool(spec.get("root")),
        user=spec.get("user"),
    )
