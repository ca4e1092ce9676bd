"""ttlSeconds."""

from concurrent.futures import ThreadPoolExecutor

import pytest

pytestmark = pytest.mark.cluster


def test_shortened_ttl_deletes_the_sandbox_and_its_pod(tenant, small):
    name = tenant.sandbox(small, ttlSeconds=3600)
    tenant.patch("sandbox", name, ttlSeconds=1)
    tenant.vanishes("sandbox", name)
    tenant.vanishes("pods", f"--selector=sandlot.dev/sandbox={name}")


@pytest.mark.thorough
def test_expiry_can_pause_and_labels_stay_off_the_pod(tenant, small):
    name = tenant.sandbox(small, ttlSeconds=3600, onExpiry="pause")
    (pod,) = tenant.all("pods", f"--selector=sandlot.dev/sandbox={name}")
    assert "test" not in pod["metadata"]["labels"]
    tenant.patch("sandbox", name, ttlSeconds=1)
    tenant.vanishes("pods", f"--selector=sandlot.dev/sandbox={name}")
    kept = tenant.get("sandbox", name)
    assert (kept["status"]["phase"], "ttlSeconds" in kept["spec"]) == ("Paused", False)


@pytest.mark.alone
def test_objects_deleted_while_they_expire_all_vanish(tenant, lasting):
    keeper = lasting.create("Sandbox", template="absent", ttlSeconds=3600)
    boxes = [tenant.manifest("Sandbox", template="absent", ttlSeconds=3) for _ in range(200)]
    with ThreadPoolExecutor() as threads:
        # One kubectl is too slow: the first would expire long before the last was made.
        list(threads.map(lambda start: tenant.submit(*boxes[start::5]), range(5)))
    tenant.vanishes("sandbox", boxes[0]["metadata"]["name"])
    tenant.delete_every("sandboxes")
    tenant.vanishes("sandboxes", tenant.selector)
    assert tenant.get("sandbox", keeper)
    tenant.vanishes("sandbox", tenant.create("Sandbox", template="absent", ttlSeconds=1))
