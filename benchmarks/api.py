"""The API server, with plain dicts and the kubeconfig's credentials."""

import json
import ssl
from collections.abc import Iterator
from typing import Any

import httpx
from kubernetes import config
from kubernetes.client import ApiClient, Configuration, CoreV1Api

Json = dict[str, Any]

SANDLOT_VERSION = "sandlot.dev/v1alpha1"
MERGE_PATCH = {"Content-Type": "application/merge-patch+json"}


def path(namespace: str, plural: str, name: str = "") -> str:
    root = f"/apis/{SANDLOT_VERSION}" if plural.startswith("sandbox") else "/api/v1"
    return f"{root}/namespaces/{namespace}/{plural}/{name}".rstrip("/")


class Api:
    def __init__(self) -> None:
        self._settings = settings = Configuration()
        config.load_kube_config(client_configuration=settings)
        self.namespace: str = config.list_kube_config_contexts()[1]["context"]["namespace"]
        self.url: str = settings.host
        self.headers = {entry["key"]: entry["value"] for entry in dict[str, Any](settings.auth_settings()).values()}
        self.tls = ssl.create_default_context(cafile=settings.ssl_ca_cert)
        if settings.cert_file:
            self.tls.load_cert_chain(settings.cert_file, settings.key_file)
        self._http = httpx.Client(
            base_url=self.url, headers=self.headers, verify=self.tls, trust_env=False, timeout=120
        )

    def close(self) -> None:
        self._http.close()

    def official_client(self) -> CoreV1Api:
        """A new one each time, because an exec changes its client while it connects."""
        return CoreV1Api(ApiClient(self._settings))

    def get(self, where: str, **query: str) -> Json:
        return _body(self._http.get(where, params=query))

    def exists(self, where: str) -> bool:
        return self._http.get(where).is_success

    def create(self, where: str, resource: Json) -> Json:
        return _body(self._http.post(where, json=resource))

    def delete(self, where: str, **query: str) -> None:
        response = self._http.delete(where, params=query)
        if response.status_code != httpx.codes.NOT_FOUND:
            _body(response)

    def changes(self, where: str, resource: Json) -> Iterator[Json]:
        """Each later state of a resource in that collection."""
        name, version = resource["metadata"]["name"], resource["metadata"]["resourceVersion"]
        query = {"watch": "1", "fieldSelector": f"metadata.name={name}", "resourceVersion": version}
        with self._http.stream("GET", where, params=query) as response:
            for line in response.raise_for_status().iter_lines():
                yield json.loads(line)["object"]


def _body(response: httpx.Response) -> Json:
    if not response.is_success:
        raise RuntimeError(f"The API server refused {response.request.method} {response.url.path}: {response.text}")
    body: Json = response.json()
    return body
