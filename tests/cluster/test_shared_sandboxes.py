"""What `isolation: namespace` needs of a cluster, and how gateway replicas share its sandboxes."""

import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest

from support.batches import batch, delete_shared_sandboxes, lines
from support.waiting import wait_until

# With that fixture, the shared sandboxes are deleted afterwards.
pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("cluster_gateway")]

SPAN = (
    "import time, uuid; began = time.time(); time.sleep(0.05); result = hash('a'), began, time.time(), uuid.uuid4().hex"
)


def test_a_restricted_tenant_is_told_what_to_change(tenant_gateway):
    reply = tenant_gateway.http.post("/run", json={"python": "1", "isolation": "namespace"})
    assert reply.status_code == 422
    assert "podSecurity: baseline" in reply.json()["detail"]


def test_replicas_take_turns_in_the_same_sandboxes_and_take_over_each_others_batches(replicas, opened):
    first, second = replicas.values()
    with ThreadPoolExecutor() as threads:
        one, other = threads.map(lambda gateway: batch(gateway, [SPAN] * 20), (first, second))
    assert {each.result[0] for each in one} & {each.result[0] for each in other}
    spans = sorted(each.result for each in one + other)
    assert all(earlier[2] < later[1] for earlier, later in pairwise(spans) if earlier[0] == later[0])

    # The first replica still has its caller, as after a connection that was lost without its knowing.
    key = uuid.uuid4().hex
    begun = lines(first, [SPAN] * 40, key)
    early = [next(begun)]
    again = batch(second, [SPAN] * 40, key)
    early += [line for line in begun if "index" in line]
    assert all(each.ok for each in again)
    assert [line["result"]["result"] for line in early] == [again[line["index"]].result for line in early]

    pods = [pod for pod in opened.all("pods") if pod["metadata"]["name"].startswith("shared-")]
    requests = {pod["metadata"]["name"].split("-")[2]: pod["spec"]["containers"][0]["resources"] for pod in pods}
    assert (requests["0"]["requests"]["cpu"], requests["1"]["requests"]["cpu"]) == ("50m", "500m")
    delete_shared_sandboxes(first)


def test_a_pool_grows_up_to_the_quota_and_gives_way_to_one_that_has_no_sandbox(tight, tight_gateway):
    seen, is_done = set(), threading.Event()

    def keep_busy():
        while not is_done.is_set():
            results = batch(tight_gateway, [SPAN] * 24, resources={"cpu": "300m"})
            assert all(each.ok for each in results)
            seen.update(each.result[0] for each in results)

    with ThreadPoolExecutor() as threads:
        busy = threads.submit(keep_busy)
        try:
            wait_until(lambda: len(seen) == 2 or busy.done(), "both pods of the quota to take runs", timeout=120)
            assert batch(tight_gateway, ["pass"])[0].ok
        finally:
            is_done.set()
        busy.result()
