"""What the console reads besides sandboxes and Executions."""

import time

import pytest

from support.replies import success
from support.waiting import wait_until


def test_templates_are_listed_with_their_limits_and_pools(gateway, box):
    def python():
        return next(item for item in success(gateway.http.get("/templates"))["items"] if item["name"] == "python")

    template = wait_until(lambda: (found := python())["ready"] and found, "a warm pod")

    assert template["resources"] == success(gateway.http.get(f"/sandboxes/{box.name}"))["resources"]
    assert 0 < template["warm"] <= template["maxWarm"]
    assert template["reason"] in ("PoolFull", "Filling")


@pytest.mark.thorough_on_cluster
def test_refusals_are_counted_by_host_and_only_the_latest_are_kept(gateway, fresh_box):
    def refusals():
        return success(gateway.http.get(f"/sandboxes/{fresh_box.name}/refusals"))["items"]

    assert refusals() == []
    fresh_box.exec("curl -s https://a.test http://b.test:81 ${PIP_INDEX_URL}six/ http://a.test")

    assert [(each["host"], each["count"]) for each in refusals()] == [("a.test", 2), ("packages", 1), ("b.test:81", 1)]
    latest = refusals()[0]
    assert time.time() - 120 < latest["first"] < latest["last"]
    assert "network.allow" in latest["message"]

    fresh_box.exec("curl -s 'http://host[1-100].test'")
    assert [each["host"] for each in refusals()] == [f"host{number}.test" for number in range(100, 0, -1)]
