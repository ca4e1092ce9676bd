"""Read from a pod, or from the API server's refusal of one, why a sandbox is not running."""

import re

from sandlot_core.objects import Object
from sandlot_operator.statuses import Obstacle

_IMAGE_REASONS = {"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError"}
_KILLED = 137


def of_refusal(message: str, runtime_class: str) -> Obstacle:
    if re.search(r"RuntimeClass .* not found", message):
        advice = "Install gVisor on the nodes and create it, or set the chart's runtimeClassName."
        return Obstacle("RuntimeClassMissing", f'the cluster has no RuntimeClass "{runtime_class}". {advice}')
    if quota := re.search(r"exceeded quota: (\S+), requested: (\S+), used: (\S+), limited: (\S+)", message):
        name, wanted, used, allowed = quota.groups()
        return Obstacle("QuotaExceeded", f'quota "{name}" allows {allowed}, {used} is in use, and it needs {wanted}.')
    # A new namespace refuses pods for a moment, until its quota is counted and its service account exists.
    if "status unknown for quota" in message or "error looking up service account" in message:
        return Obstacle("Starting", "its namespace is being set up.")
    return Obstacle("PodRefused", f"the API server refused its pod: {message}")


def of_pod(pod: Object) -> Obstacle | None:
    status = pod.get("status") or {}
    state = (status.get("containerStatuses") or [{}])[0].get("state") or {}
    if status.get("phase") in ("Failed", "Succeeded") or "terminated" in state:
        return _ending(status, state.get("terminated") or {})
    waiting = state.get("waiting") or {}
    if waiting.get("reason") in _IMAGE_REASONS:
        image = pod["spec"]["containers"][0]["image"]
        return Obstacle("ImageUnavailable", f'the image "{image}" cannot be pulled: {waiting.get("message", "")}')
    if waiting.get("message"):
        return Obstacle("Starting", f"{waiting.get('reason')}: {waiting['message']}")
    for condition in status.get("conditions") or ():
        if condition["type"] == "PodScheduled" and condition["status"] == "False":
            return Obstacle("NoRoom", f"no node can take its pod: {condition.get('message', '')}")
    return None


def of_disruption(pod: Object) -> Obstacle | None:
    """A drain, a preemption or a taint marks a pod before it deletes it."""
    for condition in (pod.get("status") or {}).get("conditions") or ():
        if condition["type"] == "DisruptionTarget" and condition["status"] == "True":
            return Obstacle("Evicted", f"its pod was evicted: {condition.get('message', '')}", final=True)
    return None


def _ending(status: Object, container: Object) -> Obstacle:
    if status.get("reason") == "Evicted":
        return Obstacle("Evicted", f"its pod was evicted: {status.get('message', '')}", final=True)
    if status.get("reason"):
        return Obstacle(
            "Exited", f"its node ended its pod ({status['reason']}): {status.get('message', '')}", final=True
        )
    # gVisor dies whole at the pod's memory limit, and the kubelet then shows only the exit code.
    if container.get("reason") == "OOMKilled" or container.get("exitCode") == _KILLED:
        return Obstacle("OutOfMemory", "it was killed, as happens when a sandbox passes its memory limit.", final=True)
    detail = container.get("message", "")[-500:].strip()
    return Obstacle("Exited", f"its guest exited with code {container.get('exitCode')}. {detail}".strip(), final=True)
