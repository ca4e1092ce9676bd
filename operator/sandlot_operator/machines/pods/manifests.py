"""What the operator asks Kubernetes for. No I/O."""

import json

from sandlot.models.fields import amount
from sandlot_core.config import PROXY_PORT, Config
from sandlot_core.objects import SANDBOX_LABEL, TEMPLATE_LABEL, Object
from sandlot_operator.machines.base import Shape
from sandlot_operator.machines.guest_settings import guest_settings
from sandlot_operator.machines.sizing import DISK_HEADROOM_BYTES, MEMORY_OVERHEAD_BYTES

GUEST_PORT = 7700
_USER = 1000
_FOLDERS = {"workspace": "/workspace", "tmp": "/tmp"}


def pod_spec(config: Config, shape: Shape, guest_key: str) -> Object:
    """There are no probes: code that keeps every core busy must not get its sandbox restarted."""
    disk = str(int(amount(shape.limits.disk)) + DISK_HEADROOM_BYTES)
    return {
        "runtimeClassName": config.runtime_class_name,
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 1,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "hostname": "sandbox",
        # The cluster's DNS is out of reach. With a resolver that refuses, a lookup fails at once.
        "dnsPolicy": "None",
        "dnsConfig": {"nameservers": ["127.0.0.1"]},
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": _USER,
            "runAsGroup": _USER,
            "fsGroup": _USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "imagePullSecrets": [{"name": name} for name in config.pods.image_pull_secrets],
        "nodeSelector": config.pods.node_selector,
        "tolerations": config.pods.tolerations,
        "volumes": [{"name": name, "emptyDir": {"sizeLimit": disk}} for name in _FOLDERS],
        "containers": [_container(config, shape, guest_key, disk)],
    }


def _container(config: Config, shape: Shape, guest_key: str, disk: str) -> Object:
    limits, requests = shape.limits, shape.spec.requests
    memory = int(amount(limits.memory))
    settings = guest_settings(guest_key, GUEST_PORT, limits, shape.spec.preload or ())
    return {
        "name": "sandbox",
        "image": shape.spec.image,
        "imagePullPolicy": config.pods.image_pull_policy,
        "command": ["python3", "-I", "/opt/sandlot/sandlot_guest"],
        "workingDir": _FOLDERS["workspace"],
        "env": [{"name": "SANDLOT_GUEST", "value": json.dumps(settings)}],
        "ports": [{"name": "guest", "containerPort": GUEST_PORT}],
        "resources": {
            "limits": {"cpu": limits.cpu, "memory": str(memory + MEMORY_OVERHEAD_BYTES), "ephemeral-storage": disk},
            "requests": {
                "cpu": min(requests.cpu, limits.cpu, key=amount),
                "memory": min(requests.memory, limits.memory, key=amount),
                "ephemeral-storage": "1Mi",
            },
        },
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": name, "mountPath": path} for name, path in _FOLDERS.items()],
    }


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
    """A warm pod has no sandbox's label, so it reaches none of these."""
    return {
        "podSelector": {
            "matchLabels": {TEMPLATE_LABEL: template},
            "matchExpressions": [{"key": SANDBOX_LABEL, "operator": "Exists"}],
        },
        "policyTypes": ["Egress"],
        "egress": [{"to": [{"ipBlock": {"cidr": cidr}} for cidr in cidrs]}],
    }


def _own_pods(config: Config, component: str) -> Object:
    return {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": config.namespace}},
        "podSelector": {"matchLabels": {"app.kubernetes.io/name": "sandlot", "app.kubernetes.io/component": component}},
    }
