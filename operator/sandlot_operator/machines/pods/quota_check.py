"""Find out whether a quota is enforced, by offering the API server a pod past it in a dry run.

The answer goes in an annotation of the quota, from which the gateway tells `sandlot doctor`.
"""

import copy
import logging

from kubernetes.utils import parse_quantity

from sandlot.errors import SandlotError
from sandlot_core.resources.objects import POD, QUOTA, QUOTA_ENFORCED_ANNOTATION, Object, name_of, uid_of
from sandlot_core.store.base import Rejected
from sandlot_core.store.kubernetes import KubernetesStore
from sandlot_protocol.tasks import spawn

_log = logging.getLogger(__name__)


class QuotaCheck:
    def __init__(self, store: KubernetesStore) -> None:
        self._store = store
        self._tried: set[str] = set()

    def try_once(self, quota: Object, pod: Object) -> None:
        """In the background. `pod` is one that the API server would take."""
        if uid_of(quota) not in self._tried and (oversized := _oversized(pod, quota["spec"].get("hard") or {})):
            self._tried.add(uid_of(quota))
            spawn("quota check", self._try(quota, oversized))

    async def _try(self, quota: Object, pod: Object) -> None:
        try:
            try:
                await self._store.dry_run_create(POD, pod)
                enforced = "false"
            except Rejected as refusal:
                if "exceeded quota" not in str(refusal):
                    raise
                enforced = "true"
            await self._store.patch(QUOTA, quota, {"metadata": {"annotations": {QUOTA_ENFORCED_ANNOTATION: enforced}}})
        except SandlotError as error:
            _log.warning("Cannot try the quota: %s", error)
            if not isinstance(error, Rejected):
                self._tried.discard(uid_of(quota))


def _oversized(pod: Object, hard: dict[str, str]) -> Object | None:
    """None if the quota bounds neither CPU nor memory, so that no single pod could pass it."""
    for name, most in hard.items():
        side, _, resource = name.rpartition(".")
        if resource in ("cpu", "memory") and side in ("", "requests", "limits"):
            larger = copy.deepcopy(pod)
            larger["metadata"]["name"] = f"{name_of(pod)}-trial"
            amounts = larger["spec"]["containers"][0]["resources"]
            for each in {"limits", side or "requests"}:
                amounts[each][resource] = str(int(parse_quantity(most) + parse_quantity(amounts[each][resource])) + 1)
            return larger
    return None
