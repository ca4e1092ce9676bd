"""Read from a pod, or from the API server's refusal of one, why a sandbox is not running."""

import re
from contextlib import suppress

from sandlot.models.images import ImageName
from sandlot_core.resources.causes import Cause
from sandlot_core.resources.objects import Object, latest_time_of
from sandlot_operator.machines.pods import network_check
from sandlot_operator.machines.pods.manifests import NETWORK_CHECK, SANDBOX_CONTAINER
from sandlot_operator.machines.pods.toolkit_pods import IMAGE_FILES
from sandlot_operator.statuses import ReconcileError

_IMAGE_REASONS = {"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError"}
_NETWORK_ERRORS = {
    network_check.OPEN: (
        Cause.NETWORK_NOT_ISOLATED,
        "its pod can connect where NetworkPolicy forbids it. Install a network plugin that enforces it, and remove any "
        "policy that lets sandboxes out; or accept that with the chart's allowUnenforcedNetworkPolicy.",
    ),
    network_check.NO_PROXY: (
        Cause.PROXY_UNREACHABLE,
        "its pod cannot reach the Service sandlot-proxy, so it cannot show that NetworkPolicy holds. Check that the "
        "proxy's pods are ready. With Cilium, set socketLB.hostNamespaceOnly=true.",
    ),
}


def of_refusal(message: str, runtime_class: str) -> ReconcileError:
    if re.search(r"RuntimeClass .* not found", message):
        advice = "Install gVisor on the nodes and create it, or set the chart's runtimeClassName."
        return ReconcileError(
            Cause.RUNTIME_CLASS_MISSING, f'the cluster has no RuntimeClass "{runtime_class}". {advice}'
        )
    if quota := re.search(r"exceeded quota: (\S+), requested: (\S+), used: (\S+), limited: (\S+)", message):
        name, wanted, used, allowed = quota.groups()
        return ReconcileError(
            Cause.QUOTA_EXCEEDED, f'quota "{name}" allows {allowed}, {used} is in use, and it needs {wanted}.'
        )
    # A new namespace refuses pods for a moment, until its quota is counted and its service account exists.
    if "status unknown for quota" in message or "error looking up service account" in message:
        return ReconcileError(Cause.STARTING, "its namespace is being set up.")
    if "violates PodSecurity" in message and "runAsUser=0" in message:
        advice = "An admin allows it with `podSecurity: baseline` under that tenant in the chart's values."
        return ReconcileError(Cause.POD_REFUSED, f"its namespace's Pod Security level forbids `root`. {advice}")
    return ReconcileError(Cause.POD_REFUSED, f"the API server refused its pod: {message}")


def of_pod(pod: Object) -> ReconcileError | None:
    status = pod.get("status") or {}
    # Its containers run in turn, so the first that has not succeeded is the one to read.
    failed_copier = [copier] if _terminated(copier := _container(pod, IMAGE_FILES)).get("exitCode") else []
    containers = [*(status.get("initContainerStatuses") or ()), *failed_copier, _container(pod, SANDBOX_CONTAINER)]
    container = next((each for each in containers if _terminated(each).get("exitCode") != 0), containers[-1])
    state = container.get("state") or {}
    if status.get("phase") in ("Failed", "Succeeded") or "terminated" in state:
        return _ending(status, _terminated(container), container.get("name"))
    waiting = state.get("waiting") or {}
    if waiting.get("reason") in _IMAGE_REASONS:
        specs = [*(pod["spec"].get("initContainers") or ()), *pod["spec"]["containers"]]
        image = next(each["image"] for each in specs if each["name"] == container["name"])
        return ReconcileError(
            Cause.IMAGE_UNAVAILABLE, f'the image "{image}" cannot be pulled: {waiting.get("message", "")}'
        )
    if waiting.get("message"):
        return ReconcileError(Cause.STARTING, f"{waiting.get('reason')}: {waiting['message']}")
    for condition in status.get("conditions") or ():
        if condition["type"] == "PodScheduled" and condition["status"] == "False":
            return ReconcileError(Cause.NO_ROOM, f"no node can take its pod: {condition.get('message', '')}")
    return None


def pinned_image(pod: Object) -> ImageName | None:
    """The sandbox's image by its digest, unless its node names it by another repository that it also came from."""
    repository, _, digest = _container(pod, SANDBOX_CONTAINER).get("imageID", "").rpartition("//")[2].partition("@")
    asked = (each["image"] for each in pod.get("spec", {}).get("containers", ()) if each["name"] == SANDBOX_CONTAINER)
    with suppress(ValueError):
        name = ImageName.parse(next(asked, ""))
        if name.digest or ImageName.parse(f"{repository}@{digest}") == name.pinned(digest):
            return name.pinned(name.digest or digest)
    return None


def is_past_init(pod: Object) -> bool:
    """Whether its init container has succeeded, and it is not yet reported as running."""
    status = pod.get("status") or {}
    codes = [_terminated(each).get("exitCode") for each in status.get("initContainerStatuses") or ()]
    return status.get("phase") == "Pending" and set(codes) == {0}


def check_is_late(pod: Object, now: float) -> bool:
    """Whether its network check has run for long enough to have logged why."""
    started = ((_container(pod, NETWORK_CHECK).get("state") or {}).get("running") or {}).get("startedAt")
    return started is not None and now > latest_time_of(started) + network_check.QUIET_SECONDS


def of_check_log(last_line: str) -> ReconcileError | None:
    return ReconcileError(*known) if (known := _NETWORK_ERRORS.get(last_line.strip())) else None


def reaches_node(pod: Object) -> bool:
    return _terminated(_container(pod, NETWORK_CHECK)).get("message") == network_check.NODE_IS_OPEN


def of_disruption(pod: Object) -> ReconcileError | None:
    """A drain, a preemption or a taint marks a pod before it deletes it."""
    for condition in (pod.get("status") or {}).get("conditions") or ():
        if condition["type"] == "DisruptionTarget" and condition["status"] == "True":
            why = condition.get("message") or condition.get("reason")
            return ReconcileError(Cause.EVICTED, f"its pod was evicted ({why}).", final=True)
    return None


def _container(pod: Object, name: str) -> Object:
    status = pod.get("status") or {}
    statuses = [*(status.get("containerStatuses") or ()), *(status.get("initContainerStatuses") or ())]
    return next((each for each in statuses if each["name"] == name), {})


def _terminated(container: Object) -> Object:
    return (container.get("state") or {}).get("terminated") or {}


def _ending(status: Object, container: Object, name: str | None) -> ReconcileError:
    if status.get("reason") == "Evicted":
        return ReconcileError(Cause.EVICTED, f"its pod was evicted: {status.get('message', '')}", final=True)
    if status.get("reason"):
        return ReconcileError(
            Cause.EXITED, f"its node ended its pod ({status['reason']}): {status.get('message', '')}", final=True
        )
    if container.get("reason") == "OOMKilled":
        return ReconcileError(Cause.OUT_OF_MEMORY, "it passed its memory limit, and its node killed it.", final=True)
    what = {SANDBOX_CONTAINER: "guest", NETWORK_CHECK: "network check", IMAGE_FILES: "copy of the image's files"}.get(
        name or "", "init container"
    )
    detail = container.get("message", "")[-500:].strip() or "Its node gave no cause."
    return ReconcileError(
        Cause.EXITED, f"its {what} exited with code {container.get('exitCode')}. {detail}", final=True
    )
