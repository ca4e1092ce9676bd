"""Shared sandboxes for batches, and what a batch takes of the client's memory and the gateway's."""

import json
import subprocess
import sys
from collections.abc import Iterator
from concurrent import futures
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from benchmarks.api import path
from benchmarks.contestants import batch_client
from benchmarks.environment import Environment
from benchmarks.growth import processes
from benchmarks.trial import WrongAnswer

_GATEWAYS = "app.kubernetes.io/name=sandlot,app.kubernetes.io/component=gateway"
_SAMPLE_SECONDS = 0.1


class Graded(NamedTuple):
    seconds: float
    passed: int
    client_bytes: int
    gateway_bytes: int
    """The peak of all the replicas together."""


@dataclass(frozen=True)
class Batches:
    environment: Environment
    template: str

    def grade(self, programs: list[tuple[str, str]], times: int = 1) -> Graded:
        """Each program comes with the last line that it must print."""
        pods = self.environment.api.get("/api/v1/pods", labelSelector=_GATEWAYS, fieldSelector="status.phase=Running")
        replicas = [processes.of_pod(pod["metadata"]["uid"], "gateway") for pod in pods["items"]]
        with futures.ThreadPoolExecutor(1) as thread:
            client, peak = thread.submit(self._run_client, programs, times), 0
            while not peak or not futures.wait([client], _SAMPLE_SECONDS).done:
                peak = max(peak, sum(processes.usage([replica]).resident_bytes for replica in replicas))
        return Graded(*client.result(), peak)

    def _run_client(self, programs: list[tuple[str, str]], times: int) -> batch_client.Outcome:
        # A queue would add a sandbox, whose reserved CPU the short form's other rows need.
        concurrency = 1 if self.environment.short else None
        options = {"isolation": "namespace", "template": self.template, "concurrency": concurrency, "wait": 180}
        order = json.dumps({"programs": programs, "times": times, "options": options | vars(self.environment.gateway)})
        done = subprocess.run(
            [sys.executable, "-P", batch_client.__file__], input=order, capture_output=True, text=True
        )
        if done.returncode:
            raise WrongAnswer(f"Sandlot's batch failed: {done.stderr}")
        return batch_client.Outcome(*json.loads(done.stdout))


@contextmanager
def batches(environment: Environment) -> Iterator[Batches]:
    """The shared sandboxes are deleted afterwards, since an idle one keeps its CPU reserved."""
    api, where = environment.api, path(environment.api.namespace, "sandboxes")
    with environment.template(warm=0, maxWarm=0) as template:
        try:
            yield Batches(environment, template)
        finally:
            for sandbox in api.get(where)["items"]:
                if sandbox["spec"].get("template") == template:
                    api.delete(f"{where}/{sandbox['metadata']['name']}")
