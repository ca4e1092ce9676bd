"""A tenant's quota and policy.

This runs before test_outage.py: just after an outage, Kubernetes can take five minutes to count a quota made anew.
"""

import json

import pytest

from support.tenant import condition
from support.waiting import wait_until

pytestmark = pytest.mark.cluster


@pytest.mark.parametrize(
    ("kind", "loosened"), [("resourcequota", {"hard": {"pods": "999"}}), ("networkpolicy", {"egress": [{}]})]
)
def test_guard_is_put_back_when_it_is_loosened_or_deleted(tenant, kind, loosened):
    spec = tenant.get(kind, "sandlot")["spec"]
    tenant.patch(kind, "sandlot", **loosened)
    wait_until(lambda: tenant.get(kind, "sandlot")["spec"] == spec, "the change to be undone")
    tenant.delete(kind, "sandlot")
    wait_until(lambda: tenant.get(kind, "sandlot").get("spec") == spec, "it to be made again")


def test_no_pod_starts_under_a_quota_that_is_not_enforced_yet(tenant):
    def set_counts(status):
        patch = json.dumps([{"op": "replace", "path": "/status", "value": status}])
        tenant.kubectl("patch", "resourcequota/sandlot", "--subresource=status", "--type=json", "--patch", patch)

    template = tenant.template(resources={"memory": "1Ti"})
    counts = wait_until(lambda: tenant.get("resourcequota", "sandlot").get("status"), "the quota to be counted")
    set_counts({})
    try:
        name = tenant.create("Sandbox", template=template)
        # Kubernetes may count it again at any moment, and then the quota itself refuses.
        assert "quota" in wait_until(lambda: condition(tenant.get("sandbox", name)).get("message"), "a reason")
        assert tenant.pods("template", template) == []
    finally:
        if not tenant.get("resourcequota", "sandlot").get("status"):
            set_counts(counts)
