"""llm-sandbox, on its Kubernetes backend."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from llm_sandbox import SandboxBackend, SandboxSession
from llm_sandbox.core.session_base import BaseSession
from llm_sandbox.pool import PoolConfig, PooledSandboxSession
from llm_sandbox.pool.kubernetes_pool import KubernetesPoolManager

from benchmarks.api import Json
from benchmarks.contestants.pods import SLEEP, Pods
from benchmarks.trial import Python, WrongAnswer
from benchmarks.waiting import wait_until

NAME = "llm-sandbox"
POOLED = "llm-sandbox, pooled"
_WORKDIR = "/workspace"
# A pooled session runs the Python of a virtual environment, even when it was told not to set one up.
_LINK_PYTHON = 'mkdir -p .sandbox-venv/bin && ln -s "$(command -v python3)" .sandbox-venv/bin/python && exec "$@"'


@contextmanager
def fresh(pods: Pods) -> Iterator[Python]:
    with SandboxSession(
        backend=SandboxBackend.KUBERNETES,
        client=pods.api.official_client(),
        kube_namespace=pods.namespace,
        pod_manifest=_manifest(pods, SLEEP),
        workdir=_WORKDIR,
        skip_environment_setup=True,
    ) as session:
        yield _python_in(session)


@contextmanager
def pool(pods: Pods) -> Iterator[KubernetesPoolManager]:
    """As by default, it gives a used pod to the next session without cleaning it."""
    manager = KubernetesPoolManager(
        PoolConfig(min_pool_size=1, max_pool_size=1, idle_timeout=None),
        lang="python",
        client=pods.api.official_client(),
        namespace=pods.namespace,
        pod_manifest=_manifest(pods, ["sh", "-c", _LINK_PYTHON, "sh", *SLEEP]),
        workdir=_WORKDIR,
        skip_environment_setup=True,
    )
    with closing(manager):
        wait_until(lambda: manager.get_stats()["state_counts"]["idle"], "llm-sandbox's pool to fill")
        yield manager


@contextmanager
def pooled(manager: KubernetesPoolManager) -> Iterator[Python]:
    with PooledSandboxSession(manager, workdir=_WORKDIR) as session:
        yield _python_in(session)


def _manifest(pods: Pods, command: Sequence[str]) -> Json:
    """It runs as root, as its own manifest does. For any other user, each run takes one more exec."""
    manifest = pods.manifest(command)
    manifest["spec"]["securityContext"].update(runAsNonRoot=False, runAsUser=0, runAsGroup=0)
    return manifest


def _python_in(session: BaseSession | PooledSandboxSession) -> Python:
    def run(code: str) -> str:
        output = session.run(code, timeout=120)
        if output.exit_code:
            raise WrongAnswer(f"llm-sandbox's run gave {output.exit_code}: {output.stderr}")
        return str(output.stdout)

    return run
