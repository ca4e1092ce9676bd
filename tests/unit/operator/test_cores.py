import os

import pytest

from sandlot_operator.machines.local.cores import free_cores
from sandlot_operator.statuses import ReconcileError


@pytest.mark.parametrize(("cpu", "count"), [("1", 4), ("500m", 8), ("600m", 4), ("2", 2), ("2500m", 1), ("5", 0)])
def test_no_core_is_given_out_beyond_its_time(monkeypatch, cpu, count):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 4, 5})
    specs = [{"limits": {"cpu": "1"}}]  # An ordinary sandbox has no cores of its own.
    for _ in range(count):
        specs.append({"limits": {"cpu": cpu}, "cores": free_cores(cpu, specs)})
    with pytest.raises(ReconcileError, match="4 cores"):
        free_cores(cpu, specs)
