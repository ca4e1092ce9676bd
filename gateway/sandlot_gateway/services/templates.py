"""A template, as the gateway shows it."""

from pydantic import ValidationError

from sandlot.models.sandboxes import Limits, Network, TemplateStatus
from sandlot.models.templates import TemplateInfo
from sandlot_core.resources.objects import Object, name_of


def describe(template: Object) -> TemplateInfo:
    """The spec is not validated: the API server takes some that the model does not, and one must not break the list."""
    spec, status = template["spec"], TemplateStatus.model_validate(template.get("status") or {})
    limits, warm = {**Limits().to_json(), **(spec.get("resources") or {})}, spec.get("warm") or 0
    return TemplateInfo(
        name=name_of(template),
        resources={name: str(limit) for name, limit in limits.items()},
        network=_network(spec.get("network") or {}),
        allowed_images=spec.get("allowedImages") or [],
        allow_root=bool(spec.get("allowRoot")),
        warm=warm,
        max_warm=spec.get("maxWarm") or warm,
        ready=status.ready,
        reason=status.reason,
        message=status.message,
    )


def _network(ceiling: Object) -> Network | None:
    """Without `direct`, which a sandbox does not ask for."""
    try:
        return Network.model_validate({name: value for name, value in ceiling.items() if name != "direct"})
    except ValidationError:
        return None
