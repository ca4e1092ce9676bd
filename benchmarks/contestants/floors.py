"""What is left of a task without Sandlot's own work. A floor has no target: it shows how near one can be approached."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.contestants import bare_python, direct
from benchmarks.contestants.pods import Pods
from benchmarks.environment import Environment
from benchmarks.trial import Python
from sandlot.blocking import wait
from sandlot.connection import Connection
from sandlot.endpoint import Endpoint


@contextmanager
def two_hops(environment: Environment, kind: str) -> Iterator[Python]:
    """A request to an empty route of the gateway, and then one to a bare server of that kind in a plain pod."""
    gateway = Connection(Endpoint.find(environment.gateway.url, environment.gateway.api_key))
    with (
        environment.pods.start(["python3", "-c", Path(bare_python.__file__).read_text(), kind]) as server,
        direct.connect(server.record["status"]["podIP"], bare_python.PORT) as connection,
    ):

        def run(code: str) -> str:
            wait(gateway.request("GET", "/healthz", prefix=""))
            return bare_python.ask(connection, code)

        yield run


@contextmanager
def pod_with_init(pods: Pods) -> Iterator[Python]:
    """A cold pod with an init container that exits at once."""
    with pods.start(init=["true"]) as pod:
        yield pod.python
