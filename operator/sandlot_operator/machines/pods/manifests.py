"""What the operator asks Kubernetes for. No I/O."""

import copy

from sandlot.models.fields import amount
from sandlot_core.config import FORBIDDEN_PROXY_PORT, PROXY_PORT, Config
from sandlot_core.resources.objects import TEMPLATE_LABEL, Object
from sandlot_operator.machines.base import CLOSED_LABEL, Shape
from sandlot_operator.machines.guest_settings import guest_settings
from sandlot_operator.machines.pods import network_check, toolkit_pods
from sandlot_operator.machines.sizing import DISK_HEADROOM_BYTES, MEMORY_OVERHEAD_BYTES
from sandlot_protocol.constants import GUEST_FOLDER, HOMES, WORKSPACE

GUEST_PORT = 7700
SANDBOX_CONTAINER, NETWORK_CHECK = "sandbox", "network-check"
_USER = 1000
_SECCOMP = {"seccompProfile": {"type": "RuntimeDefault"}}
_LOCKED_DOWN = {"allowPrivilegeEscalation": False, "readOnlyRootFilesystem": True, "capabilities": {"drop": ["ALL"]}}


def pod_spec(config: Config, shape: Shape, guest_key: str) -> Object:
    """There are no probes: code that keeps every core busy must not get its sandbox restarted."""
    disk = str(int(amount(shape.limits.disk)) + DISK_HEADROOM_BYTES)
    pull_secrets = dict.fromkeys([*config.pods.image_pull_secrets, *(shape.spec.image_pull_secrets or ())])
    spec = {
        "runtimeClassName": config.runtime_class_name,
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": config.pods.grace_seconds,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "hostname": "sandbox",
        # The cluster's DNS is out of reach, and the guest answers.
        "dnsPolicy": "None",
        "dnsConfig": {"nameservers": ["127.0.0.1"]},
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": _USER,
            "runAsGroup": _USER,
            "fsGroup": _USER,
            # A current runsc applies the profile inside gVisor, where it forbids namespaces.
            **({} if shape.is_shared else _SECCOMP),
        },
        "imagePullSecrets": [{"name": name} for name in pull_secrets],
        "nodeSelector": config.pods.node_selector,
        "tolerations": config.pods.tolerations,
        "volumes": [{"name": name, "emptyDir": {"sizeLimit": disk}} for name in ("workspace", "tmp")],
        "containers": [_container(config, shape, guest_key, disk)],
    }
    return toolkit_pods.adapted(spec, shape) if shape.has_toolkit else spec


def _container(config: Config, shape: Shape, guest_key: str, disk: str) -> Object:
    limits, requests = shape.limits, shape.spec.requests
    memory = int(amount(limits.memory))
    layout = toolkit_pods.layout_of(shape)
    settings = guest_settings(
        guest_key, GUEST_PORT, limits, shape.preload, layout=layout, account=shape.user, is_shared=shape.is_shared
    )
    folders = {WORKSPACE: "home", HOMES: "homes"} if shape.user else {WORKSPACE: "home"}
    return {
        "name": SANDBOX_CONTAINER,
        "image": shape.spec.image,
        "imagePullPolicy": config.pods.image_pull_policy,
        "command": ["python3", "-I", f"{GUEST_FOLDER}/sandlot_guest"],
        "workingDir": WORKSPACE,
        "env": [{"name": "SANDLOT_GUEST", "value": settings}],
        "ports": [{"name": "guest", "containerPort": GUEST_PORT}],
        "resources": {
            "limits": {"cpu": limits.cpu, "memory": str(memory + MEMORY_OVERHEAD_BYTES), "ephemeral-storage": disk},
            "requests": {
                "cpu": min(max(requests.cpu, shape.reserved_cpu or "0", key=amount), limits.cpu, key=amount),
                "memory": min(requests.memory, limits.memory, key=amount),
                "ephemeral-storage": "1Mi",
            },
        },
        "securityContext": _LOCKED_DOWN,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [
            *({"name": "workspace", "mountPath": path, "subPath": name} for path, name in folders.items()),
            {"name": "tmp", "mountPath": "/tmp"},
        ],
    }


def with_init_container(pod: Object, image: str, proxy_host: str | None) -> Object:
    """It makes the folders to mount, since a volume's top belongs to root. With `proxy_host` it checks the network too.

    With the same resources as the sandbox's container, it adds nothing to the pod's.
    """
    (sandbox,) = pod["spec"]["containers"]
    ports = [str(PROXY_PORT), str(FORBIDDEN_PROXY_PORT)]
    check = ["python", "-I", "-m", network_check.__name__, proxy_host, *ports, "$(NODE)"] if proxy_host else []
    container = {
        "name": NETWORK_CHECK if proxy_host else "home",
        "image": image,
        # Five digits clear the setgid bit that it would inherit.
        "command": ["sh", "-c", 'mkdir -p -m 00755 /volume/home /volume/homes && exec "$@"', "sh", *check],
        "env": [{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "status.hostIP"}}}],
        "volumeMounts": [{"name": "workspace", "mountPath": "/volume"}],
        "securityContext": _LOCKED_DOWN,
        **{key: sandbox[key] for key in ("imagePullPolicy", "resources", "terminationMessagePolicy")},
    }
    pod = {**pod, "spec": {**pod["spec"], "initContainers": [container]}}
    return toolkit_pods.with_toolkit(pod) if toolkit_pods.is_one(pod) else pod


def with_seccomp_profile(pod: Object) -> Object:
    return {**pod, "spec": {**pod["spec"], "securityContext": pod["spec"]["securityContext"] | _SECCOMP}}


def disk_limit(pod: Object) -> str:
    return str(pod["spec"]["containers"][0]["resources"]["limits"]["ephemeral-storage"])


def requesting_its_whole_disk(pod: Object) -> Object:
    pod = copy.deepcopy(pod)
    pod["spec"]["containers"][0]["resources"]["requests"]["ephemeral-storage"] = disk_limit(pod)
    return pod


def eviction_annotations(*, in_use: bool) -> dict[str, str]:
    """What tells an autoscaler whether it may empty the pod's node."""
    karpenter = {"karpenter.sh/do-not-disrupt": "true"} if in_use else {}
    return {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false" if in_use else "true", **karpenter}


def policy_spec(config: Config) -> Object:
    """Sandboxes open connections only to the egress proxy, and take them only from the operator and the gateway."""
    return {
        "podSelector": {"matchExpressions": [{"key": TEMPLATE_LABEL, "operator": "Exists"}]},
        "policyTypes": ["Ingress", "Egress"],
        "ingress": [
            {
                "from": [_own_pods(config, "gateway"), _own_pods(config, "operator")],
                "ports": [{"protocol": "TCP", "port": GUEST_PORT}],
            }
        ],
        "egress": [{"to": [_own_pods(config, "proxy")], "ports": [{"protocol": "TCP", "port": PROXY_PORT}]}],
    }


def direct_policy_spec(template: str, cidrs: list[str]) -> Object:
    return {
        "podSelector": {
            "matchLabels": {TEMPLATE_LABEL: template},
            "matchExpressions": [{"key": CLOSED_LABEL, "operator": "DoesNotExist"}],
        },
        "policyTypes": ["Egress"],
        "egress": [{"to": [{"ipBlock": {"cidr": cidr}} for cidr in cidrs]}],
    }


def _own_pods(config: Config, component: str) -> Object:
    return {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": config.namespace}},
        "podSelector": {"matchLabels": {"app.kubernetes.io/name": "sandlot", "app.kubernetes.io/component": component}},
    }
