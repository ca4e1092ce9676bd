"""Check a change to a sandbox, and put it as a merge patch. One patch makes all of it, or none."""

import time
from datetime import datetime

from pydantic import ValidationError

from sandlot.errors import InvalidRequestError
from sandlot.models.labels import MAX_LABELS, RESERVED_PREFIX
from sandlot.models.sandboxes import Network, TemplateSpec, UpdateSandbox
from sandlot_core.resources.ceilings import excess, network_refusal
from sandlot_core.resources.objects import Object, labels_of, name_of


def refused(sandbox: Object, why: str, code: str | None = None) -> InvalidRequestError:
    return InvalidRequestError(f'Sandbox "{name_of(sandbox)}" was not changed: {why}', code=code)


def user_labels(sandbox: Object) -> dict[str, str]:
    return {key: value for key, value in labels_of(sandbox).items() if not key.startswith(RESERVED_PREFIX)}


def network_of(part: Object) -> Network | None:
    """Of a spec or a status. The API server takes some entries that the model does not, and they count as none."""
    try:
        return Network.model_validate(part["network"]) if "network" in part else None
    except ValidationError:
        return None


def creation_time(sandbox: Object) -> float:
    """As it is shown, in whole seconds. The operator allows for the fraction that this leaves out."""
    return datetime.fromisoformat(sandbox["metadata"]["creationTimestamp"]).timestamp()


def patch_for(sandbox: Object, changes: UpdateSandbox) -> Object:
    age = time.time() - creation_time(sandbox)
    if changes.ttl_seconds and changes.ttl_seconds <= age:
        why = f"ttlSeconds counts from its creation, {age:.0f} s ago, so {changes.ttl_seconds} has passed already."
        raise refused(sandbox, f"{why} Give a greater one, or delete it.")
    spec = changes.model_dump(mode="json", include=changes.model_fields_set - {"labels"})
    return {"spec": spec, "metadata": {"labels": labels} if (labels := _label_patch(sandbox, changes)) else {}}


def _label_patch(sandbox: Object, changes: UpdateSandbox) -> dict[str, str | None]:
    before = user_labels(sandbox)
    if changes.labels is None:
        return dict.fromkeys(before) if "labels" in changes.model_fields_set else {}
    # With kubectl it may have been given more than the limit.
    if (count := sum(value is not None for value in (before | changes.labels).values())) > max(MAX_LABELS, len(before)):
        raise refused(sandbox, f"it would have {count} labels, and the limit is {MAX_LABELS}. Remove some.")
    return changes.labels


def undoing(patch: Object, before: Object) -> Object:
    labels = {key: labels_of(before).get(key) for key in patch["metadata"].get("labels", ())}
    spec = {field: before["spec"].get(field) for field in patch["spec"]}
    if spec.get("network") is not None:
        spec["network"] = Network().to_json() | spec["network"]
    return {"spec": spec, "metadata": {"labels": labels} if labels else {}}


def check_ceiling(sandbox: Object, wanted: Network | None, template: Object | None, source: str) -> None:
    """The operator's own check, made ahead of it. Giving something up needs no template, which may have gone."""
    if not excess(wanted, network_of(sandbox["spec"]) or Network()):
        return
    try:
        ceiling = TemplateSpec.model_validate(template and template["spec"]).network
    except ValidationError:
        why = f"its template is missing or wrong, so it can get no more network. See {source}."
        raise refused(sandbox, why, "exceeds_template") from None
    if template and (refusal := network_refusal(wanted, ceiling, name_of(template), source)):
        raise refused(sandbox, refusal, "exceeds_template")
