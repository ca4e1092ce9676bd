"""How Sandboxes get pods: from a template's pool, or by a cold start."""

import pytest

from support.control_plane import operator_stopped
from support.tenant import names
from support.waiting import wait_until

pytestmark = pytest.mark.cluster


def pod_of(tenant, name):
    (pod,) = tenant.pods("sandbox", name)
    return pod


def test_empty_pool_means_a_cold_start(tenant):
    name = tenant.sandbox(tenant.template(warm=0))
    assert tenant.get("sandbox", name)["status"]["warmStart"] is False
    assert tenant.run(name, python="result = 6 * 7")["result"] == 42


def test_claim_with_its_own_env_is_warm_and_the_pool_fills_again(tenant):
    template = tenant.template(warm=1)
    assert tenant.reaches("sandboxtemplate", template, "PoolFull")["status"]["ready"] == 1
    warm = names(tenant.pool(template))

    name = tenant.sandbox(template, env={"MODE": "mine"})
    status = tenant.get("sandbox", name)["status"]
    assert (status["warmStart"], {status["pod"]["name"]}) == (True, warm)
    assert tenant.run(name, shell="echo $MODE")["stdout"] == "mine\n"

    refill = wait_until(lambda: names(tenant.pool(template)), "the pool to fill again")
    tenant.delete("sandbox", name)
    tenant.vanishes("pod", *warm)
    assert names(tenant.pool(template)) == refill


def test_new_image_reaches_the_next_claim_and_spares_running_sandboxes(tenant):
    template = tenant.template(warm=1)
    old = tenant.sandbox(template)
    wait_until(lambda: pod_of(tenant, old)["status"]["phase"] == "Running", "the kubelet to report its image")
    before = pod_of(tenant, old)
    wait_until(lambda: tenant.pool(template), "a warm pod of the old image")
    # The node has one sandbox image, so the new one is the same under another name.
    image = before["status"]["containerStatuses"][0]["imageID"]
    assert image != tenant.image

    tenant.patch("sandboxtemplate", template, image=image)
    assert pod_of(tenant, tenant.sandbox(template))["spec"]["containers"][0]["image"] == image
    wait_until(lambda: [pod["spec"]["containers"][0]["image"] for pod in tenant.pool(template)] == [image])
    assert pod_of(tenant, old)["metadata"]["uid"] == before["metadata"]["uid"]

    tenant.delete("sandboxtemplate", template)
    wait_until(lambda: not tenant.pool(template), "the pool to go with its template")
    assert tenant.run(old, shell="echo alive")["stdout"] == "alive\n"


def test_create_and_patch_at_once_give_one_pod_with_the_last_spec(tenant):
    template = tenant.template()
    name = tenant.create("Sandbox", template=template, env={"TURN": "0"})
    for turn in "123":
        tenant.patch("sandbox", name, env={"TURN": turn})
    tenant.reaches("sandbox", name, "Running")
    assert tenant.run(name, shell="echo $TURN")["stdout"] == "3\n"
    assert len(tenant.pods("template", template)) == 1


@pytest.mark.alone
@pytest.mark.parametrize("count", [6, pytest.param(50, marks=[pytest.mark.thorough, pytest.mark.timeout(600)])])
def test_a_burst_of_claims_pairs_with_pods_across_an_operator_restart(cluster, tenant, count):
    warm = count // 5
    template = tenant.template(warm=warm)
    tenant.reaches("sandboxtemplate", template, "PoolFull")
    claims = [tenant.manifest("Sandbox", template=template) for _ in range(count)]

    def running():
        return [
            box for box in tenant.all("sandboxes", tenant.selector) if box.get("status", {}).get("phase") == "Running"
        ]

    tenant.submit(*claims[:-warm])
    with operator_stopped(cluster):
        assert len(running()) < count
        tenant.submit(*claims[-warm:])
    tenant.kubectl("wait", "sandboxes", tenant.selector, "--for=condition=Ready", "--timeout=200s")

    wait_until(lambda: len(tenant.pool(template)) == warm, "the pool to be back at its size")
    by_status = [(box["metadata"]["uid"], box["status"]["pod"]["uid"]) for box in running()]
    by_owner = [
        (owner["uid"], pod["metadata"]["uid"])
        for pod in tenant.pods("template", f"{template},sandlot.dev/sandbox")
        for owner in pod["metadata"]["ownerReferences"]
    ]
    assert sorted(by_status) == sorted(by_owner)
    assert len({pod for _, pod in by_status}) == count

    tenant.delete("sandboxtemplate", template)
    tenant.delete_every("sandboxes")
    tenant.vanishes("pods", f"--selector=sandlot.dev/template={template}", timeout=120)


def test_a_pod_that_has_lost_its_sandbox_is_swept(tenant, small):
    name = tenant.sandbox(small)
    pod = pod_of(tenant, name)["metadata"]["name"]
    tenant.delete("sandbox", name, "--cascade=orphan")
    tenant.vanishes("pod", pod)
