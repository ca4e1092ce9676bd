"""What every row shares: the cluster, a namespace for the baselines, one sandbox and one plain pod like it."""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

import httpx

from benchmarks.api import SANDLOT_VERSION, Api, Json, path
from benchmarks.contestants.pods import Pod, Pods
from benchmarks.waiting import wait_until
from sandlot import Sandbox
from sandlot_core.resources.objects import SANDBOX_LABEL, TEMPLATE_LABEL

TEMPLATE = "python"


@dataclass(frozen=True)
class Gateway:
    url: str
    api_key: str = field(repr=False)

    def create(self, template: str = TEMPLATE, **options: Any) -> Sandbox:
        return Sandbox.create(template, wait=180, url=self.url, api_key=self.api_key, **options)


@dataclass(frozen=True)
class Environment:
    short: bool
    api: Api
    gateway: Gateway
    pods: Pods
    box: Sandbox
    pod: Pod

    def record_of(self, box: Sandbox) -> Json:
        return _record_of(self.api, box)

    def pod_of(self, box: Sandbox) -> Json:
        return _pod_of(self.api, box)

    @contextmanager
    def template(self, **changes: object) -> Iterator[str]:
        """A copy of the `python` template. A field that is changed to None is left out."""
        where, name = path(self.api.namespace, "sandboxtemplates"), _unique_name()
        spec = {**self.api.get(f"{where}/{TEMPLATE}")["spec"], **changes}
        spec = {key: value for key, value in spec.items() if value is not None}
        manifest = {"apiVersion": SANDLOT_VERSION, "kind": "SandboxTemplate", "metadata": {"name": name}, "spec": spec}
        try:
            # Otherwise a field that the deployed release lacks would be dropped in silence.
            self.api.create(f"{where}?fieldValidation=Strict", manifest)
            yield name
        finally:
            self.api.delete(f"{where}/{name}")

    @contextmanager
    def secret(self, **entries: str) -> Iterator[str]:
        where, name = path(self.api.namespace, "secrets"), _unique_name()
        try:
            self.api.create(where, {"metadata": {"name": name}, "stringData": entries})
            yield name
        finally:
            self.api.delete(f"{where}/{name}")

    def wait_for_pool(self, template: str) -> None:
        """The pods are counted, since just after a claim the template's status still includes the claimed one."""
        namespace = self.api.namespace
        wanted = self.api.get(path(namespace, "sandboxtemplates", template))["spec"]["warm"]
        unclaimed = f"{TEMPLATE_LABEL}={template},!{SANDBOX_LABEL}"

        def is_full() -> bool:
            found = self.api.get(path(namespace, "pods"), labelSelector=unclaimed, fieldSelector="status.phase=Running")
            return bool(len(found["items"]) >= wanted)

        wait_until(is_full, f'the pool of the template "{template}" to fill')

    def wait_for_pods(self) -> None:
        """Until none is starting or stopping."""

        def are_steady(namespace: str) -> bool:
            pods = self.api.get(path(namespace, "pods"), fieldSelector="spec.nodeName!=")["items"]
            return not any(
                "deletionTimestamp" in pod["metadata"] or pod["status"]["phase"] == "Pending" for pod in pods
            )

        wait_until(lambda: are_steady(self.api.namespace) and are_steady(self.pods.namespace), "pods to start or stop")


@contextmanager
def open_environment(short: bool) -> Iterator[Environment]:
    gateway = Gateway(os.environ["SANDLOT_URL"], os.environ["SANDLOT_API_KEY"])
    if httpx.get(f"{gateway.url}/api/v1/sandboxes", trust_env=False).status_code != httpx.codes.UNAUTHORIZED:
        raise RuntimeError(f"{gateway.url} does not ask for a key, and the targets are for a gateway that does.")
    with ExitStack() as stack:
        api = stack.enter_context(closing(Api()))
        namespace = stack.enter_context(_namespace(api))
        box = stack.enter_context(gateway.create())
        pods = Pods(api, namespace, like=_pod_of(api, box))
        yield Environment(short, api, gateway, pods, box, stack.enter_context(pods.start()))


@contextmanager
def _namespace(api: Api) -> Iterator[str]:
    name = _unique_name()
    try:
        api.create("/api/v1/namespaces", {"metadata": {"name": name}})
        wait_until(lambda: api.exists(path(name, "serviceaccounts", "default")), "the namespace's service account")
        yield name
    finally:
        api.delete(f"/api/v1/namespaces/{name}")


def _record_of(api: Api, box: Sandbox) -> Json:
    where = path(api.namespace, "sandboxes", box.name)
    wait_until(lambda: "pod" in api.get(where).get("status", {}), f'the sandbox "{box.name}" to name its pod')
    return api.get(where)


def _pod_of(api: Api, box: Sandbox) -> Json:
    return api.get(path(api.namespace, "pods", _record_of(api, box)["status"]["pod"]["name"]))


def _unique_name() -> str:
    return f"benchmark-{secrets.token_hex(4)}"
