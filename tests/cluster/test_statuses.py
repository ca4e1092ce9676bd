"""A Sandbox that cannot start says why, and starts when the cause is gone."""

import json

import pytest

from support.tenant import SMALL, condition, names, unique
from support.waiting import wait_until

pytestmark = pytest.mark.cluster
TOO_MANY_CORES = {"resources": {"cpu": "1000"}, "requests": {"cpu": "1000"}}


def explains(tenant, name, reason, phase):
    """The message, once the status and an Event both give the reason."""
    sandbox = tenant.reaches("sandbox", name, reason)
    assert (sandbox["status"]["phase"], condition(sandbox)["status"]) == (phase, "False")
    wait_until(lambda: ("Warning", reason) in tenant.events(name), "the Event")
    return condition(sandbox)["message"]


def test_running_sandbox_is_ready_and_has_an_event(tenant, shared):
    tenant.kubectl("wait", f"sandbox/{shared}", "--for=condition=Ready", "--timeout=10s")
    wait_until(lambda: ("Normal", "Running") in tenant.events(shared), "the Event")


def test_sandbox_waits_for_its_template(tenant):
    template = unique("late")
    name = tenant.create("Sandbox", template=template)
    assert template in explains(tenant, name, "TemplateNotFound", "Pending")
    tenant.template(template)
    tenant.reaches("sandbox", name, "Running")


def test_sandbox_waits_for_the_runtime_class(tenant):
    runtime_class = tenant.get("runtimeclass", "gvisor") | {"metadata": {"name": "gvisor"}}
    template = tenant.template()
    tenant.delete("runtimeclass", "gvisor")
    try:
        name = tenant.create("Sandbox", template=template)
        assert "gvisor" in explains(tenant, name, "RuntimeClassMissing", "Pending")
        assert tenant.pods("template", template) == []
    finally:
        tenant.kubectl("create", "-f", "-", stdin=json.dumps(runtime_class))
    tenant.reaches("sandbox", name, "Running")


@pytest.mark.parametrize(
    ("reason", "fault", "said"),
    [
        ("ImageUnavailable", {"image": "localhost/sandlot/absent:1"}, "localhost/sandlot/absent:1"),
        pytest.param("QuotaExceeded", {"resources": {"memory": "1Ti"}}, "limits.memory", marks=pytest.mark.thorough),
        pytest.param("NoRoom", TOO_MANY_CORES, "cpu", marks=pytest.mark.thorough),
    ],
)
def test_sandbox_waits_until_its_template_is_mended(tenant, reason, fault, said):
    template = tenant.template(**fault)
    name = tenant.create("Sandbox", template=template)
    assert said in explains(tenant, name, reason, "Pending")
    mended = {"image": tenant.image, "requests": SMALL["requests"], "resources": SMALL["resources"] | {"cpu": "1"}}
    tenant.patch("sandboxtemplate", template, **mended)
    tenant.reaches("sandbox", name, "Running")
    wait_until(lambda: len(tenant.pods("template", template)) == 1, "the pod that could not start to go")


def test_pool_that_cannot_be_scheduled_holds_exactly_its_size_and_says_why(tenant):
    template = tenant.template(warm=3, **TOO_MANY_CORES)
    waiting = tenant.reaches("sandboxtemplate", template, "NoRoom")
    assert (waiting["status"]["ready"], condition(waiting)["status"]) == (0, "False")
    assert "cpu" in condition(waiting)["message"]
    wait_until(lambda: len(tenant.pool(template)) >= 3, "the pool's pods")
    first = names(tenant.pool(template))
    assert len(first) == 3

    tenant.patch("sandboxtemplate", template, warm=4)
    tenant.reaches("sandboxtemplate", template, "NoRoom")
    wait_until(lambda: len(tenant.pool(template)) >= 4, "one more pod")
    assert len(names(tenant.pool(template)) - first) == 1


@pytest.mark.parametrize(
    ("reason", "spec", "said"),
    [
        ("ExceedsTemplate", {"resources": {"memory": "1Gi"}}, "memory"),
        ("InvalidSpec", {"env": {"A=B": "1"}}, "A=B"),
    ],
)
def test_sandbox_that_can_never_start_fails_with_no_pod(tenant, small, reason, spec, said):
    name = tenant.create("Sandbox", template=small, **spec)
    assert said in explains(tenant, name, reason, "Failed")
    assert tenant.pods("sandbox", name) == []


def test_a_spec_that_only_the_operator_refuses_does_not_break_the_list(tenant, tenant_gateway, small):
    name = tenant.create("Sandbox", template=small, network={"allow": ["https://example.com/"]})
    tenant.reaches("sandbox", name, "InvalidSpec")
    wait_until(lambda: name in tenant_gateway.names(), "it to be listed")
