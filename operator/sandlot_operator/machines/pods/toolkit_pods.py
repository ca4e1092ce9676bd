"""How the pod of a sandbox with `image` or `root` differs. No I/O.

Its guest runs from the toolkit, which the init container copies into a volume. Without `root`, volumes hide the image's
/workspace and /tmp, so a second container of the image copies those into the volumes while the guest starts.
"""

import copy

from sandlot.models.fields import amount
from sandlot_core.resources.objects import Object
from sandlot_operator.machines.base import Shape
from sandlot_operator.machines.capabilities import ROOT_CAPABILITIES
from sandlot_operator.machines.guest_settings import TOOLKIT_COMMAND
from sandlot_protocol.constants import TOOLKIT
from sandlot_protocol.messages.control import Layout

IMAGE_FILES = "image-files"
_TOOLKIT_VOLUME = {"name": "toolkit", "emptyDir": {"sizeLimit": "128Mi"}}
_TOOLKIT_MOUNT = {"name": "toolkit", "mountPath": TOOLKIT}
_VOLUMES = f"{TOOLKIT}/volumes"
# What the user may not read is left out.
_COPY_IMAGE_FILES = f"""
for pair in workspace:workspace/home tmp:tmp; do
  for path in "/${{pair%:*}}"/* "/${{pair%:*}}"/.[!.]* "/${{pair%:*}}"/..?*; do
    [ -e "$path" ] || [ -L "$path" ] && {TOOLKIT}/bin/busybox cp -a "$path" "{_VOLUMES}/${{pair#*:}}"
  done
done
: >{TOOLKIT}/filled
"""
# gVisor holds a pod to the sum of its containers' limits, and has none for each.
_COPIER_LIMITS = {"cpu": "1m", "memory": "8Mi", "ephemeral-storage": "16Mi"}


def is_one(pod: Object) -> bool:
    return any(volume["name"] == _TOOLKIT_VOLUME["name"] for volume in pod.get("spec", {}).get("volumes", ()))


def layout_of(shape: Shape) -> Layout | None:
    if not shape.has_toolkit:
        return None
    filled = None if shape.root else f"{TOOLKIT}/filled"
    return Layout(root=shape.root, is_prepared=not shape.image, volumes={}, wait_for=filled)


def adapted(spec: Object, shape: Shape) -> Object:
    """From the spec of an ordinary sandbox's pod."""
    spec = copy.deepcopy(spec)
    (sandbox,) = spec["containers"]
    del sandbox["workingDir"]
    sandbox |= {"image": shape.image or shape.spec.image, "command": TOOLKIT_COMMAND}
    spec["volumes"].append(_TOOLKIT_VOLUME)
    if shape.root:
        sandbox["securityContext"] |= {
            "runAsNonRoot": False,
            "runAsUser": 0,
            "runAsGroup": 0,
            "readOnlyRootFilesystem": False,
            "capabilities": {"drop": ["ALL"], "add": list(ROOT_CAPABILITIES)},
        }
        # The container runtime's own would be writable now, on the node's disk, and counted by nothing.
        files = ("hostname", "resolv.conf")
        sandbox["volumeMounts"] = [
            *({"name": "toolkit", "mountPath": f"/etc/{name}", "subPath": name} for name in files),
            # runsc would put an empty /tmp in memory.
            {"name": "tmp", "mountPath": f"/tmp{TOOLKIT}", "readOnly": True},
        ]
    sandbox["volumeMounts"].append({**_TOOLKIT_MOUNT, "readOnly": True})
    return spec


def with_toolkit(pod: Object) -> Object:
    """For a pod that has its init container."""
    pod = copy.deepcopy(pod)
    (init,), (sandbox,) = pod["spec"]["initContainers"], pod["spec"]["containers"]
    init["command"][2] = f"cp -R /opt/toolkit/. {TOOLKIT} && {init['command'][2]}"
    init["volumeMounts"].append(_TOOLKIT_MOUNT)
    if sandbox["securityContext"]["readOnlyRootFilesystem"]:
        sandbox["resources"] = _without_copier(sandbox["resources"])
        pod["spec"]["containers"].append(_copier(sandbox))
    return pod


def _copier(sandbox: Object) -> Object:
    volumes = ({"name": name, "mountPath": f"{_VOLUMES}/{name}"} for name in ("workspace", "tmp"))
    return {
        "name": IMAGE_FILES,
        "command": [*TOOLKIT_COMMAND[:2], "-c", _COPY_IMAGE_FILES],
        "volumeMounts": [_TOOLKIT_MOUNT, *volumes],
        "resources": {"limits": _COPIER_LIMITS, "requests": dict.fromkeys(_COPIER_LIMITS, "0")},
        **{key: sandbox[key] for key in ("image", "imagePullPolicy", "securityContext", "terminationMessagePolicy")},
    }


def _without_copier(resources: Object) -> Object:
    """Its limits come out of the sandbox's, so that a quota counts the same for every sandbox."""
    limits = {name: amount(resources["limits"][name]) - amount(taken) for name, taken in _COPIER_LIMITS.items()}
    return {
        "limits": {name: f"{left:f}" for name, left in limits.items()},
        "requests": {name: f"{min(amount(resources['requests'][name]), left):f}" for name, left in limits.items()},
    }
