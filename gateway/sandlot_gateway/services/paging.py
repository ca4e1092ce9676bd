"""One page of a list of resources: searched, sorted, and cut."""

import heapq
from collections.abc import Callable, Iterable

from sandlot.models.sandboxes import DEFAULT_TEMPLATE
from sandlot_core.resources.objects import Object, latest_time_of, name_of, phase_of
from sandlot_gateway.services.sandbox_changes import user_labels

_NEVER = "never"  # It sorts after every digit.


def _created(resource: Object) -> str:
    """A named snapshot is as old as its content."""
    return str((resource.get("status") or {}).get("takenAt") or resource["metadata"]["creationTimestamp"])


def _expiry(resource: Object) -> str:
    seconds = resource.get("spec", {}).get("ttlSeconds")
    return f"{latest_time_of(_created(resource)) + seconds:020.0f}" if seconds else _NEVER


def _template(resource: Object) -> str:
    spec = resource.get("spec", {})
    if "sandbox" in spec:
        return str((resource.get("status") or {}).get("origin", {}).get("template", ""))
    return str(spec.get("template", DEFAULT_TEMPLATE))


def _sandbox(execution: Object) -> str:
    return str((execution.get("status") or {}).get("sandbox") or execution.get("spec", {}).get("sandbox", ""))


_FIELDS: dict[str, Callable[[Object], str]] = {
    "name": name_of,
    "phase": phase_of,
    "template": _template,
    "sandbox": _sandbox,
    "labels": lambda resource: " ".join(map("=".join, user_labels(resource).items())),
    "createdAt": _created,
    "expiresAt": _expiry,
}
_SEARCHED = ("name", "phase", "template", "sandbox", "labels")


def page(
    resources: Iterable[Object], after: str, limit: int, search: str, sort: str
) -> tuple[list[Object], str | None]:
    """Also gives the `after` of the next page, which still holds if the last of these is deleted."""
    field, words = sort.removeprefix("-"), search.lower().split()
    is_descending = field != sort

    def place(resource: Object) -> str:
        return name_of(resource) if field == "name" else f"{_FIELDS[field](resource)} {name_of(resource)}"

    def matches(resource: Object) -> bool:
        text = " ".join(_FIELDS[searched](resource) for searched in _SEARCHED).lower()
        return all(word in text for word in words)

    if after:
        resources = (each for each in resources if (place(each) < after if is_descending else place(each) > after))
    if words:
        resources = filter(matches, resources)
    items = (heapq.nlargest if is_descending else heapq.nsmallest)(limit + 1, resources, key=place)
    return items[:limit], place(items[limit - 1]) if len(items) > limit else None
