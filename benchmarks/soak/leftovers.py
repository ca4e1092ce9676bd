"""Find what is in the tenant's namespace that was not there before."""

import asyncio
import time
from collections import Counter

from benchmarks.growth.devcluster import TENANT
from benchmarks.growth.kube import EXECUTIONS, PODS, SANDBOXES, TEMPLATES, Kube
from sandlot_core.resources.objects import SANDBOX_LABEL, TEMPLATE_LABEL, labels_of, name_of

_COLLECTIONS = (
    SANDBOXES,
    EXECUTIONS,
    TEMPLATES,
    f"/apis/sandlot.dev/v1alpha1/namespaces/{TENANT}/runreceipts",
    f"/apis/networking.k8s.io/v1/namespaces/{TENANT}/networkpolicies",
    *(f"/api/v1/namespaces/{TENANT}/{plural}" for plural in ("configmaps", "secrets", "services", "resourcequotas")),
)
# The garbage collector backs off while the API server is unreachable, and takes a while to catch up.
_SETTLE_SECONDS = 90


async def inventory(kube: Kube) -> set[str]:
    """Warm pods come and go, so only those that their pool has no room for are listed."""
    found = {f"{path.rpartition('/')[2]}/{name}" for path in _COLLECTIONS for name in await kube.names(path)}
    specs = {name_of(template): template["spec"] for template in (await kube.get(TEMPLATES))["items"]}
    room = Counter({name: spec.get("maxWarm") or spec.get("warm", 0) for name, spec in specs.items()})
    for pod in (await kube.get(PODS))["items"]:
        labels = labels_of(pod)
        template = labels.get(TEMPLATE_LABEL, "")
        if SANDBOX_LABEL not in labels and pod["status"]["phase"] in ("Pending", "Running") and room[template] > 0:
            room[template] -= 1
        else:
            found.add(f"pods/{name_of(pod)}")
    return found


async def left_over(kube: Kube, before: set[str]) -> list[str]:
    deadline = time.monotonic() + _SETTLE_SECONDS
    while (extra := await inventory(kube) - before) and time.monotonic() < deadline:
        await asyncio.sleep(0.5)
    return sorted(extra)
