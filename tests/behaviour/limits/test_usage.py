"""What a sandbox is using, beside its limits."""

import pytest

from sandlot import ConflictError
from support.replies import problem
from support.usage import assert_usage_follows_the_work
from support.waiting import wait_until


def test_usage_follows_the_work_and_neither_keeps_it_awake_nor_wakes_it(gateway, fresh_box):
    assert_usage_follows_the_work(fresh_box)
    used = fresh_box.usage()
    assert (used.cpu_limit, used.memory_limit_bytes, used.process_limit) == (1, 512 << 20, 256)
    assert used.disk_bytes < used.disk_limit_bytes

    fresh_box.update(idle_seconds=1)
    route = f"/sandboxes/{fresh_box.name}/usage"
    wait_until(lambda: gateway.http.get(route).status_code != 200, "an idle pause to begin")
    wait_until(lambda: fresh_box.refresh().phase == "Paused", "the pause to end")
    assert "is paused" in problem(gateway.http.get(route), 409, "sandbox_not_running")
    with pytest.raises(ConflictError):
        fresh_box.usage()
    assert fresh_box.refresh().phase == "Paused"


@pytest.mark.thorough
def test_usage_with_root_counts_the_changed_file_system(gateway):
    with gateway.create(root=True) as box:
        assert_usage_follows_the_work(box)
