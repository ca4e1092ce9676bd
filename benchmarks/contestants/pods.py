"""Plain gVisor pods, and the API server's exec through the `kubernetes` client."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from kubernetes.stream import stream

from benchmarks.api import Api, Json, path

SLEEP = ("sleep", "infinity")
_EXEC_SECONDS = 120


@dataclass(frozen=True)
class Pod:
    api: Api
    record: Json

    def exec(self, command: Sequence[str]) -> str:
        metadata = self.record["metadata"]
        run = stream(
            self.api.official_client().connect_get_namespaced_pod_exec,
            metadata["name"],
            metadata["namespace"],
            command=list(command),
            stdout=True,
            stderr=True,
            _preload_content=False,
        )
        try:
            run.run_forever(timeout=_EXEC_SECONDS)
            if run.returncode != 0:
                raise RuntimeError(f"Pod exec of {command[0]} gave {run.returncode}: {run.read_stderr(timeout=0)}")
            return str(run.read_stdout(timeout=0))
        finally:
            run.close()

    def python(self, code: str) -> str:
        return self.exec(["python3", "-c", code])


class Pods:
    """Pods with the image, limits, volumes and RuntimeClass of a sandbox's pod, and without its guest or check."""

    def __init__(self, api: Api, namespace: str, like: Json) -> None:
        self.api = api
        self.namespace = namespace
        self._spec = {key: value for key, value in like["spec"].items() if key not in ("nodeName", "initContainers")}

    def manifest(self, command: Sequence[str] = SLEEP, *, init: Sequence[str] = ()) -> Json:
        spec = copy.deepcopy(self._spec)
        (container,) = spec["containers"]
        container.update(command=list(command), args=[], env=[], ports=[])
        if init:
            spec["initContainers"] = [
                {**container, "name": "init", "command": list(init), "volumeMounts": [], "workingDir": "/"}
            ]
        metadata = {"generateName": "plain-", "namespace": self.namespace}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

    @contextmanager
    def start(self, command: Sequence[str] = SLEEP, *, init: Sequence[str] = ()) -> Iterator[Pod]:
        where = path(self.namespace, "pods")
        created = self.api.create(where, self.manifest(command, init=init))
        try:
            record = next(pod for pod in self.api.changes(where, created) if pod["status"]["phase"] != "Pending")
            if record["status"]["phase"] != "Running":
                raise RuntimeError(f"A plain pod did not start: {record['status']}")
            yield Pod(self.api, record)
        finally:
            self.api.delete(f"{where}/{created['metadata']['name']}")
