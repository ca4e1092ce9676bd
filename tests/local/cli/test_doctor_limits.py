"""A sandbox with more room than the doctor asks for stands in for a fleet that ignores limits."""

import pytest

from sandlot_cli.commands import doctor


@pytest.mark.parametrize(
    "limit", ["processes", *(pytest.param(slow, marks=pytest.mark.thorough) for slow in ("disk", "memory"))]
)
def test_doctor_notices_a_limit_that_is_not_held(local_gateway, limit):
    with local_gateway.create() as box:
        finding = doctor._CHECKS[limit](box)
    assert finding.verdict == "FAIL"
    assert "under a limit of" in finding.seen
