"""Sizes, cores, durations, variables and names, as people write them in a manifest or a request."""

from datetime import timedelta

import pytest
import yaml

from sandlot import InvalidRequestError
from sandlot.connection import checked
from sandlot.models.sandboxes import SandboxSpec, TemplateSpec
from sandlot.models.tickets import TicketRequest
from sandlot.models.work import ExecRequest
from sandlot_core.resources.objects import SANDBOX
from sandlot_gateway.services.sandboxes import describe


def stored(manifest, model=SandboxSpec):
    with checked():
        return model.model_validate(yaml.safe_load(manifest)).to_json()


@pytest.mark.parametrize(
    ("field", "written", "kept"),
    [
        *[("memory", written, "1Gi") for written in ("1Gi", "1GB", "1g", "1gb", "1 GB", "1GiB", "1gi", "1\u00a0Gb")],
        *[("memory", written, "512Mi") for written in ("512MB", "512 mb", "512MiB", "512mi", "' 512Mi '")],
        *[("memory", same, same) for same in ("1G", "512M", "1.5Gi", "1181116006400m", "536870912")],
        ("disk", ".5 TB", "0.5Ti"),
        ("disk", "2048KB", "2048Ki"),
        ("disk", "2000000 bytes", "2000000"),
        *[("cpu", written, "0.5") for written in ("0.5", "'.5'", "0.5 cores")],
        *[("cpu", written, "500m") for written in ("500m", "500 M", "500M", "500 millicores")],
        ("cpu", "2 vCPU", "2"),
        ("cpu", "0.30000000000000004", "0.3"),
    ],
)
def test_a_quantity_is_stored_as_kubernetes_writes_it(field, written, kept):
    assert stored(f"resources: {{{field}: {written}}}")["resources"] == {field: kept}


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        *[(written, 90) for written in ("90", "'90'", "90s", "1.5m")],
        *[(written, 5400) for written in ("90 M", "1.5 hours", "1h30m", "1H 30min")],
        *[(written, 604_800) for written in ("7d", "7 Days", "1w")],
    ],
)
def test_a_duration_is_stored_in_seconds(written, seconds):
    spec = stored(f"{{ttlSeconds: {written}, idleSeconds: {written}}}")
    assert (spec["ttlSeconds"], spec["idleSeconds"]) == (seconds, seconds)
    assert stored(f"{{purpose: mcp, ttlSeconds: {written}}}", TicketRequest)["ttlSeconds"] == seconds


@pytest.mark.parametrize("timeout", ["1500ms", "1.5 s", timedelta(seconds=1.5)])
def test_a_timeout_may_have_a_fraction(timeout):
    assert ExecRequest.model_validate({"shell": "", "timeoutSeconds": timeout}).timeout_seconds == 1.5


def test_a_whole_number_is_a_variables_text():
    assert stored("env: {PORT: 8080, A: b}")["env"] == {"PORT": "8080", "A": "b"}
    server = stored("{image: a, mcpServers: [{name: a, command: [a], env: {PORT: 1}}]}", TemplateSpec)["mcpServers"][0]
    assert server["env"] == {"PORT": "1"}


@pytest.mark.parametrize(
    ("manifest", "said"),
    [
        ("resources: {memory: 512m}", "thousandths of a byte; write 512Mi"),
        ("resources: {disk: 100m}", "write 100Mi"),
        ("resources: {memory: 512}", "a bare number is bytes; write 512Mi"),
        ("resources: {memory: '1,5GB'}", "comma"),
        ("resources: {memory: lots}", "such as 512Mi, 2Gi or 1GB$"),
        ("resources: {memory: -1GB}", "not a size"),
        ("resources: {cpu: 1GB}", "not a number of cores"),
        ("resources: {cpu: true}", "resources.cpu"),
        ("ttlSeconds: '1:30'", "no units"),
        ("ttlSeconds: 1h30", "not a duration"),
        ("ttlSeconds: 1 month", "not a duration"),
        ("ttlSeconds: -1h", "not a duration"),
        ("ttlSeconds: ''", "not a duration"),
        *[(f"env: {{A: {value}}}", r"env\.A: .* quote it") for value in ("1.10", "yes", "null", "2030-01-31")],
        ("ttl: 5", 'ttl: unknown field .*"ttlSeconds"'),
        ("resources: {Memroy: 1Gi}", r'resources\.Memroy: unknown field .*"memory"'),
        ("mcpServers: [{name: a, cmd: [a]}]", r'mcpServers\.0\.cmd: unknown field .*"command"'),
        ("resources: {colour: red}", "the fields are cpu, memory, disk, processes"),
    ],
)
def test_a_refusal_names_the_cause(manifest, said):
    with pytest.raises(InvalidRequestError, match=said):
        stored(manifest)


def test_whatever_the_api_server_has_stored_can_be_listed():
    spec = {"env": {"PORT": 8080}, "resources": {"memory": "512m", "cpu": 0.5}}
    sandbox = SANDBOX.new("a", "b", {"creationTimestamp": "2030-01-01T00:00:00Z"}, spec=spec)
    assert describe(sandbox).env == {"PORT": "8080"}
