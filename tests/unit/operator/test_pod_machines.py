"""What the operator does about pods on clusters unlike the test cluster, against an API server that imitates them."""

import asyncio
import socket
import uuid
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from kubernetes.aio.client import Configuration

from sandlot.models.fields import amount
from sandlot.models.sandboxes import TemplateSpec
from sandlot_core.config import Config, PodConfig, TenantConfig
from sandlot_core.key_ring import KeyRing
from sandlot_core.resources.objects import POD, SANDBOX, TEMPLATE, name_of
from sandlot_core.store.kubernetes import KubernetesStore
from sandlot_operator.machines.base import Shape
from sandlot_operator.machines.pods import diagnosis, fleet, manifests, network_check

SPEC = TemplateSpec(image="image")
SHAPE = Shape("python", SPEC, SPEC.resources)
DISK = "ephemeral-storage"


def owner(kind, name):
    return kind.new("team", name, {"uid": f"{name}-uid"})


def as_autopilot_does(pod):
    resources = pod["spec"]["containers"][0]["resources"]
    if resources["requests"][DISK] == "1Mi":
        resources["requests"][DISK] = "10Mi"
    resources["limits"][DISK] = resources["requests"][DISK]


@asynccontextmanager
async def pod_machines(admit=lambda pod: None, **settings):
    """Gives the machines, and the pods that the server has. A pod goes only when it is deleted by force."""
    pods = {}

    async def create(request):
        made = await request.json()
        made["metadata"] |= {
            "uid": uuid.uuid4().hex,
            "resourceVersion": "1",
            "creationTimestamp": "2026-01-01T00:00:00Z",
        }
        if made["kind"] == "Pod":
            admit(made)
            if "dryRun" not in request.query:
                pods[name_of(made)] = made
        return web.json_response(made)

    async def one_pod(request):
        pod = pods[request.match_info["name"]]
        if request.method == "DELETE":
            pod["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:01Z"
            if (await request.json()).get("gracePeriodSeconds") == 0:
                del pods[name_of(pod)]
        return web.json_response(pod)

    async def service(_):
        return web.json_response({"spec": {"clusterIP": "10.96.0.7"}})

    app = web.Application()
    app.router.add_get("/api/v1/namespaces/system/services/sandlot-proxy", service)
    app.router.add_route("*", "/api/v1/namespaces/team/pods/{name}", one_pod)
    app.router.add_post("/{path:.*}", create)
    config = Config(namespace="system", tenants=[TenantConfig(namespace="team")], pods=PodConfig(**settings))
    async with TestServer(app) as server, aclosing(KubernetesStore(Configuration(str(server.make_url(""))))) as store:
        yield fleet.PodMachines(store, KeyRing({"1": "key"}), config), pods


@pytest.mark.parametrize(("admit", "requested"), [(as_autopilot_does, "4563402752"), (lambda pod: None, "1Mi")])
def test_a_pod_requests_its_whole_disk_only_where_the_limit_would_be_lowered(admit, requested):
    async def main():
        async with pod_machines(admit) as (machines, _):
            return await machines.acquire(owner(SANDBOX, "demo"), SHAPE, ())

    resources = asyncio.run(main()).record["spec"]["containers"][0]["resources"]
    assert (resources["requests"][DISK], resources["limits"][DISK]) == (requested, "4563402752")


def test_without_the_name_label_all_sandboxes_have_the_same_labels_and_each_finds_its_pod():
    async def main():
        async with pod_machines(name_label=False) as (machines, pods):
            for name in ("one", "two"):
                made = await machines.acquire(sandbox := owner(SANDBOX, name), SHAPE, ())
                assert machines.of_sandbox(SANDBOX.key(sandbox)) == [made]
            return [pod["metadata"]["labels"] for pod in pods.values()]

    one, two = asyncio.run(main())
    assert one == two


def test_a_pod_that_will_not_stop_is_deleted_by_force(monkeypatch):
    monkeypatch.setattr(fleet, "_STOPPING_SECONDS", 0)

    async def main():
        async with pod_machines() as (machines, pods), asyncio.timeout(60):
            await machines.stop(machine := await machines.start_warm(owner(TEMPLATE, "python"), SHAPE))
            assert list(pods) == [machine.name]
            machines.gone(machine.record)
            while pods:
                await asyncio.sleep(0.05)

    asyncio.run(main())


@pytest.mark.parametrize(
    ("places", "is_network_down"),
    [
        ([("a", "127.0.0.2")], False),
        ([("a", "127.0.0.2"), ("a", "127.0.0.1")], False),
        ([("a", "127.0.0.1"), ("a", "127.0.0.2")], False),
        ([("a", "127.0.0.2"), ("a", "127.0.0.3"), ("b", "127.0.0.1")], True),
        ([("a", "127.0.0.2"), ("b", "127.0.0.3")], True),
    ],
    ids=["alone", "a neighbour answers", "its kernel answers", "its node is silent", "everything is silent"],
)
def test_silence_is_put_down_to_the_network_when_its_neighbours_share_it(monkeypatch, places, is_network_down):
    async def main():
        async with pod_machines() as (machines, _):
            for index, (node, address) in enumerate(places):
                metadata = {"uid": str(index), "resourceVersion": "1"}
                status = {"phase": "Running", "podIP": address}
                machines.store.cache.observe(
                    POD, POD.new("team", f"pod-{index}", metadata, spec={"nodeName": node}, status=status)
                )
            return await machines.is_network_down(machines.get(POD.key(POD.new("team", "pod-0"))))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        monkeypatch.setattr(manifests, "GUEST_PORT", listener.getsockname()[1])
        assert asyncio.run(main()) is is_network_down


@pytest.mark.parametrize(
    ("check", "waiting", "volume", "is_dialled"),
    [
        ({"terminated": {"exitCode": 0}}, "PodInitializing", "tmp", True),
        ({"running": {}}, "PodInitializing", "tmp", False),
        ({"terminated": {"exitCode": 1}}, "PodInitializing", "tmp", False),
        (None, "PodInitializing", "tmp", False),
        ({"terminated": {"exitCode": 0}}, "ErrImagePull", "tmp", False),
        ({"terminated": {"exitCode": 0}}, "PodInitializing", "toolkit", False),
    ],
)
def test_a_pending_pod_is_dialled_only_once_its_network_check_has_passed(check, waiting, volume, is_dialled):
    pod = {
        "metadata": {},
        "spec": {"volumes": [{"name": volume}], "containers": [{"name": "sandbox", "image": "image"}]},
        "status": {
            "phase": "Pending",
            "podIP": "192.0.2.1",
            "initContainerStatuses": [{"name": "network-check", "state": check}] if check else [],
            "containerStatuses": [{"name": "sandbox", "state": {"waiting": {"reason": waiting}}}],
        },
    }

    async def main():
        async with pod_machines() as (machines, _):
            return machines.read(pod).address

    assert asyncio.run(main()) == ("192.0.2.1:7700" if is_dialled else None)


def ended(terminated, check=None):
    statuses = {
        "initContainerStatuses": [{"name": "network-check", "state": {"terminated": check or {"exitCode": 0}}}],
        "containerStatuses": [{"name": "sandbox", "state": {"terminated": terminated} if terminated else {}}],
    }
    return diagnosis.of_pod({"status": {"phase": "Failed", **statuses}})


@pytest.mark.parametrize(
    ("code", "reason", "is_named"), [(137, "OOMKilled", True), (137, "Error", False), (128, "Error", False)]
)
def test_memory_is_named_as_the_cause_only_if_the_node_says_so(code, reason, is_named):
    error = ended({"exitCode": code, "reason": reason})
    assert (error.cause == "OutOfMemory", "memory" in error.message) == (is_named, is_named)


def test_a_network_check_that_breaks_is_not_blamed_on_the_guest():
    error = ended(None, check={"exitCode": 1, "message": "No module named it"})
    assert (error.final, error.message) == (True, "its network check exited with code 1. No module named it")


def test_a_network_that_is_not_up_yet_does_not_pass_for_a_closed_one():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
        seen = network_check.try_network("127.0.0.1", port, port, "127.0.0.1")
    assert "socketLB.hostNamespaceOnly=true" in diagnosis.of_check_log(f"{seen}\n").message


@pytest.mark.parametrize("root", [False, True])
def test_a_quota_counts_the_same_for_a_pod_that_has_the_toolkit(root):
    def totals(shape):
        spec = manifests.pod_spec(Config(namespace="system", tenants=[TenantConfig(namespace="team")]), shape, "key")
        containers = manifests.with_init_container({"spec": spec}, "own", "proxy")["spec"]["containers"]
        return {
            (kind, name): sum(amount(each["resources"][kind][name]) for each in containers)
            for kind in ("limits", "requests")
            for name in ("cpu", "memory", DISK)
        }

    assert totals(replace(SHAPE, image="other", root=root)) == totals(SHAPE)


@pytest.mark.parametrize(("repository", "is_known"), [("docker.io/library/python", True), ("other.test/python", False)])
def test_a_digest_is_recorded_only_if_it_is_from_the_repository_that_was_asked_for(repository, is_known):
    digest = "sha256:" + "a" * 64
    pod = {
        "spec": {"containers": [{"name": "sandbox", "image": "docker.io/library/python:3"}]},
        "status": {"containerStatuses": [{"name": "sandbox", "imageID": f"{repository}@{digest}"}]},
    }
    assert str(diagnosis.pinned_image(pod)) == (f"{repository}@{digest}" if is_known else "None")
