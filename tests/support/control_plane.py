"""What an administrator does to the operator and the gateway."""

from collections.abc import Iterator
from contextlib import contextmanager

import httpx

from support.cluster import Cluster
from support.waiting import wait_until


def in_gateway(cluster: Cluster, *argv: str) -> str:
    return cluster.kubectl("-n", cluster.release_namespace, "exec", "deploy/sandlot-gateway", "--", *argv).stdout


def create_key(cluster: Cluster, namespace: str, name: str) -> str:
    key = in_gateway(cluster, "sandlot", "keys", "create", "--namespace", namespace, "--name", name).strip()
    wait_until(lambda: status_with(cluster, key) == 200, "the gateway to take the new key")
    return key


def status_with(cluster: Cluster, key: str, path: str = "/sandboxes", method: str = "GET") -> int:
    headers = {"Authorization": f"Bearer {key}"}
    return httpx.request(
        method, f"{cluster.url}/api/v1{path}", headers=headers, trust_env=False, timeout=60
    ).status_code


@contextmanager
def operator_stopped(cluster: Cluster) -> Iterator[None]:
    release = ("-n", cluster.release_namespace)
    cluster.kubectl(*release, "scale", "deploy/sandlot-operator", "--replicas=0")
    try:
        pods = (*release, "get", "pods", "--selector=app.kubernetes.io/component=operator", "-o", "name")
        wait_until(lambda: not cluster.kubectl(*pods).stdout, "the operator to stop")
        yield
    finally:
        cluster.kubectl(*release, "scale", "deploy/sandlot-operator", "--replicas=1")
