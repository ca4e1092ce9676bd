"""What an administrator does to the operator and the gateway."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

import httpx

from support.fixtures.cluster import Cluster
from support.fixtures.gateway import SANDLOT, Gateway
from support.tenant import unique
from support.waiting import wait_until


def in_release(cluster: Cluster, *args: str) -> str:
    return cluster.kubectl("-n", cluster.release_namespace, *args).stdout


def in_gateway(cluster: Cluster, *argv: str) -> str:
    return in_release(cluster, "exec", "deploy/sandlot-gateway", "--", *argv)


def replicas_of(cluster: Cluster, component: str) -> list[dict]:
    """Its pods, once both are ready and no other is still leaving."""

    def settled():
        selector = f"--selector=app.kubernetes.io/component={component}"
        pods = json.loads(in_release(cluster, "get", "pods", selector, "-o", "json"))["items"]
        ready = [pod for pod in pods if pod["status"].get("containerStatuses", [{}])[0].get("ready")]
        return len(pods) == 2 == sum("deletionTimestamp" not in pod["metadata"] for pod in ready) and pods

    return wait_until(settled, f"two replicas of the {component}", 180)


@contextmanager
def upgraded(cluster: Cluster, **values: object) -> Iterator[None]:
    """The release with those chart values, until it is rolled back."""

    def settle():
        for component in ("operator", "gateway", "proxy"):
            in_release(cluster, "rollout", "status", f"deploy/sandlot-{component}", "--timeout=200s")
            replicas_of(cluster, component)

    cluster.helm("upgrade", "sandlot", "charts/sandlot", "--reuse-values", "--values=-", stdin=json.dumps(values))
    try:
        settle()
        yield
    finally:
        cluster.helm("rollback", "sandlot")
        settle()


def logs_of(cluster: Cluster, component: str = "operator,gateway,proxy") -> str:
    return in_release(cluster, "logs", f"--selector=app.kubernetes.io/component in ({component})", "--tail=-1")


def keys(cluster: Cluster, *args: str, check: bool = True) -> subprocess.CompletedProcess[str]:
    done = subprocess.run([SANDLOT, "keys", *args], env=cluster.env, capture_output=True, text=True)
    assert not (check and done.returncode), done.stderr
    return done


def create_key(cluster: Cluster, namespace: str, name: str, *options: str) -> str:
    return keys(cluster, "create", "--namespace", namespace, "--name", name, *options).stdout.strip()


@contextmanager
def gateway_for(cluster: Cluster, namespace: str) -> Iterator[Gateway]:
    name = unique("tests")
    gateway = Gateway("cluster", cluster.url, create_key(cluster, namespace, name))
    with gateway.http:
        yield gateway
    # An uninstall takes the key with it.
    keys(cluster, "revoke", name, check=False)


def status_with(cluster: Cluster, key: str, path: str = "/sandboxes", method: str = "GET") -> int:
    headers = {"Authorization": f"Bearer {key}"}
    return httpx.request(
        method, f"{cluster.url}/api/v1{path}", headers=headers, trust_env=False, timeout=60
    ).status_code


@contextmanager
def operator_stopped(cluster: Cluster) -> Iterator[None]:
    in_release(cluster, "scale", "deploy/sandlot-operator", "--replicas=0")
    try:
        pods = ("get", "pods", "--selector=app.kubernetes.io/component=operator", "-o", "name")
        # A kubelet that is starting dozens of pods takes over a minute to remove one.
        wait_until(lambda: not in_release(cluster, *pods), "the operator to stop", 180)
        yield
    finally:
        in_release(cluster, "scale", "deploy/sandlot-operator", "--replicas=2")
