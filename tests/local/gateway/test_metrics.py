"""Metrics say what happened, under labels that no caller chooses, and tell a stranger nothing of a tenant."""

import asyncio
import json
import re
import socket
import subprocess
import sys
from contextlib import closing, contextmanager
from types import SimpleNamespace

import httpx
import pytest
from anyio.from_thread import start_blocking_portal

from sandlot.errors import SetupError
from sandlot_cli.servers.metrics_port import with_metrics
from sandlot_core.config import Config, TenantConfig
from sandlot_core.key_ring import KeyRing
from sandlot_core.metrics import OTHER, exposition
from sandlot_core.resources.objects import RECEIPT, SANDBOX, SECRET, TEMPLATE
from sandlot_core.snapshots.stores.absent import AbsentStore
from sandlot_core.store.cache import Cache
from sandlot_core.store.sqlite import SqliteStore
from sandlot_gateway.app import create_app
from sandlot_gateway.auth.api_keys import ApiKeys
from sandlot_gateway.auth.context import Fleet
from sandlot_gateway.server.listener import Server, listen
from sandlot_operator.controller.metrics import MAX_TEMPLATES, OperatorMetrics
from sandlot_operator.controller.work_queue import WorkQueue
from sandlot_operator.snapshots.shares import Shares
from support.audit import audit_lines
from support.metrics import Scrape
from support.paths import ROOT
from support.waiting import wait_until

CHOSEN = "chosen-by-a-caller"
CLAIMS = "sandlot_claim_duration_seconds"


def scrape(url):
    reply = httpx.get(f"{url}/metrics", trust_env=False, verify=False)
    assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    return Scrape(reply.text)


@pytest.fixture(scope="module")
def used(local_gateway, local_world):
    """Scrapes from before and after some of everything, and one from the middle."""
    gateway, before = local_gateway, scrape(local_gateway.url)
    wait_until(lambda: (now := scrape(gateway.url)).total("sandlot_pool_ready") >= now.total("sandlot_pool_wanted") > 0)

    with gateway.create(name=CHOSEN, network={"allow": local_world.allow}) as box:
        gateway.create(resources={"memory": "201Mi"}).delete()  # No warm machine has these limits.
        box.exec(f"curl -s {local_world.allowed_url}/echo; curl -s {local_world.other_url}/{CHOSEN}; exit 3")
        gateway.http.post("/executions", json={"name": CHOSEN, "sandbox": CHOSEN, "shell": "true"})
        gateway.http.get(f"/executions/{CHOSEN}?wait=60")
        gateway.http.delete(f"/executions/{CHOSEN}")
        gateway.http.post("/sandboxes?wait=0", json={"name": f"{CHOSEN}-too", "template": CHOSEN})
        gateway.http.delete(f"/sandboxes/{CHOSEN}-too")
        gateway.http.get(f"/{CHOSEN}")
        preview = httpx.get(box.url(8000), headers={"X-Request-Id": "of-a-preview"}, trust_env=False)
        with box.terminal("exec 3<>/dev/tcp/127.0.0.1/3128; sleep 60"):
            during = wait_until(lambda: (now := scrape(gateway.url)).total("sandlot_egress_connections") and now)
    after = scrape(gateway.url)

    def rise(name, **labels):
        return after.total(name, **labels) - before.total(name, **labels)

    return SimpleNamespace(during=during, after=after, rise=rise, preview=preview)


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        (f"{CLAIMS}_count", {"template": "python", "start": "warm"}),
        (f"{CLAIMS}_count", {"template": "python", "start": "cold"}),
        ("sandlot_runs_total", {"status": "error"}),
        ("sandlot_executions_total", {"outcome": "ok"}),
        ("sandlot_requests_total", {"action": "create_ticket", "status": "201"}),
        ("sandlot_requests_total", {"action": "none", "status": "404"}),
        ("sandlot_requests_total", {"action": "visit_preview", "status": "5xx"}),
        ("sandlot_egress_decisions_total", {"outcome": "allowed"}),
        ("sandlot_egress_decisions_total", {"outcome": "refused"}),
    ],
    ids=lambda value: "-".join(value.values()) if isinstance(value, dict) else value,
)
def test_what_happens_is_counted(used, name, labels):
    assert used.rise(name, tenant="local", **labels) >= 1


def test_times_are_finer_than_seconds(used):
    assert used.rise(f"{CLAIMS}_sum", start="warm") % 1 > 0
    assert used.rise("sandlot_request_duration_seconds_sum", action="create_sandbox") > 0


def test_gauges_say_what_is_going_on(used):
    assert used.during.total("sandlot_sandboxes", phase="Running") >= 1
    assert used.during.total("sandlot_websockets") >= 1
    assert used.during.total("sandlot_pool_wanted", template="python") >= 2
    assert used.during.total("sandlot_operator_leader") == 1


def test_no_label_has_a_name_that_a_caller_chose(used):
    assert CHOSEN not in used.during.text + used.after.text


@pytest.fixture
def cluster_like(tmp_path):
    """A gateway that takes itself for a cluster's, with its metrics port, and a route that fails."""

    async def serve(api, metrics_port, started):
        config = Config(namespace="acme", tenants=[TenantConfig(namespace="acme", limits={"calls": 1})])
        with closing(SqliteStore(tmp_path / "state", [SECRET, RECEIPT])) as store:
            keys = ApiKeys(store, "acme")
            keys.accept("key", "acme")
            app = create_app(Fleet(config, store, KeyRing({"1": "ring"}), keys, is_on_cluster=True))
            app.add_api_route("/fail", lambda: 1 / 0, name="fail")
            started.append(server := Server(app, drain_seconds=1))
            await with_metrics(metrics_port, server.serve([api]))

    with listen("127.0.0.1", 0) as free:
        metrics_port, started = free.getsockname()[1], []
    with listen("127.0.0.1", 0) as api, start_blocking_portal() as portal:
        port = api.getsockname()[1]
        serving = portal.start_task_soon(serve, api, metrics_port, started)
        wait_until(lambda: serving.result() if serving.done() else started and started[0].started)
        options = {"headers": {"Authorization": "Bearer key"}, "trust_env": False, "verify": False}
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", **options) as http:
            yield SimpleNamespace(http=http, port=port, metrics_url=f"http://127.0.0.1:{metrics_port}")
        started[0].should_exit = True
        serving.result(30)


def refuse_a_call(gateway):
    """Gives a scrape from while the one call that is allowed is in progress."""
    with socket.create_connection(("127.0.0.1", gateway.port)) as slow:
        slow.sendall(b"POST /api/v1/run HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer key\r\nContent-Length: 9\r\n\r\n")
        wait_until(lambda: scrape(gateway.metrics_url).total("sandlot_calls_in_progress", tenant="acme") == 1)
        assert gateway.http.get("/api/v1/sandboxes").status_code == 429
        return scrape(gateway.metrics_url)


def test_on_a_cluster_only_the_metrics_port_names_tenants(cluster_like):
    assert refuse_a_call(cluster_like).total("sandlot_limit_refusals_total", tenant="acme", limit="calls") >= 1
    for public in (scrape(cluster_like.http.base_url), Scrape(cluster_like.http.get("/metrics").text)):
        assert "sandlot_request_duration_seconds_count" in public.names
        assert not public.labels() & {"tenant", "template"}
        assert "acme" not in public.text


def test_a_metrics_port_that_is_taken_is_a_clear_error():
    with listen("127.0.0.1", 0) as taken, pytest.raises(SetupError, match="--metrics-port"):
        asyncio.run(with_metrics(taken.getsockname()[1], asyncio.sleep(0)))


def test_the_dashboard_and_the_docs_name_only_what_is_exported(used, cluster_like):
    scrapes = used.after, refuse_a_call(cluster_like)
    dashboard = json.loads((ROOT / "charts/sandlot/dashboards/sandlot.json").read_text())
    source, tenant = dashboard["templating"]["list"]
    assert {panel["datasource"]["uid"] for panel in dashboard["panels"]} == {f"${{{source['name']}}}"}
    queries = [f"{each['expr']} {each['legendFormat']}" for panel in dashboard["panels"] for each in panel["targets"]]
    for query in [*queries, tenant["query"]]:
        (name,) = re.findall(r"sandlot_\w+", query)
        assert any(name in each.names for each in scrapes), query
        lists = re.findall(r"by \((.*?)\)|{{(\w+)}}|(\w+)(?:=~?|![=~])\"|label_values\(\w+, (\w+)", query)
        labels = {label for found in lists for label in "".join(found).split(", ")}
        assert labels <= {label for each in scrapes for label in each.labels(name)}, query
    exported = {name for each in scrapes for name in re.findall(r"# TYPE (sandlot_\w+)", each.text)}
    assert set(re.findall(r"`(sandlot_\w+)`", (ROOT / "docs/monitoring.md").read_text())) == exported


@contextmanager
def leading():
    """An operator's metrics, over a cache that the test writes to. Each pool has one machine, and wants two."""
    cache, queue = Cache(), WorkQueue(None)
    metrics = OperatorMetrics(
        cache, ["t"], SimpleNamespace(ready=lambda _: 1, wanted=lambda _: 2), queue, Shares(AbsentStore(), [])
    )
    metrics.start()
    try:
        yield cache, queue
    finally:
        metrics.stop()


def put(cache, kind, name, version=1, **parts):
    cache.observe(kind, resource := kind.new("t", name, {"uid": kind.name + name, "resourceVersion": version}, **parts))
    return resource


def own_scrape():
    """Of the tenant `t` alone, since other tests' fleets may be running in this process."""
    lines = exposition(with_tenants=True).decode().splitlines(keepends=True)
    return Scrape("".join(line for line in lines if 'tenant="t"' in line or "tenant=" not in line))


def test_templates_past_the_cap_share_a_label_and_a_deleted_one_loses_its_series():
    with leading() as (cache, _):
        first, *_ = [put(cache, TEMPLATE, f"t{number}") for number in range(MAX_TEMPLATES + 3)]
        assert own_scrape().total("sandlot_pool_ready", template=OTHER) == 3
        for template in ("t0", "absent"):
            put(cache, SANDBOX, template, spec={"template": template})
            for version, phase in enumerate(("Running", "Paused", "Pending", "Running"), 2):
                put(cache, SANDBOX, template, version, spec={"template": template}, status={"phase": phase})
        claims = own_scrape()
        assert [claims.total(f"{CLAIMS}_count", template=name) for name in ("t0", OTHER)] == [1, 1]
        assert len(claims.values(f"{CLAIMS}_count", "template")) == MAX_TEMPLATES + 1
        cache.forget(TEMPLATE, first)
        assert '"t0"' not in own_scrape().text
        assert own_scrape().total("sandlot_pool_wanted", template=OTHER) == 4


def test_what_waits_is_counted_only_while_the_operator_leads():
    with leading() as (cache, queue):
        waiting = put(cache, SANDBOX, "waiting", status={"conditions": [{"reason": "QuotaExceeded"}]})
        put(cache, SANDBOX, "paused", status={"phase": "Paused"})
        queue.add(SANDBOX.key(waiting))
        now = own_scrape()
        assert now.total("sandlot_sandboxes_waiting_for_quota") == now.total("sandlot_sandboxes", phase="Paused") == 1
        assert now.total("sandlot_work_queue_depth", kind="Sandbox") >= 1
        assert now.total("sandlot_operator_leader") == 1
    assert "sandlot_sandboxes" not in own_scrape().names
    assert "\nsandlot_operator_leader 0.0\n" in own_scrape().text


@pytest.mark.parametrize(("given", "is_kept"), [("trace-1.a_b", True), ("x" * 65, False), ('a "b"', False)])
def test_a_request_has_an_id_in_its_reply_and_its_audit_line(local_gateway, given, is_kept):
    local_gateway.http.get(f"{local_gateway.url}/metrics")
    request_id = local_gateway.http.get("/tenant", headers={"X-Request-Id": given}).headers["X-Request-Id"]
    assert request_id == given if is_kept else re.fullmatch("[0-9a-f]{32}", request_id)
    log = local_gateway.state / "audit.log"
    assert len(wait_until(lambda: audit_lines(log.read_text(), requestId=request_id))) == 1
    assert not audit_lines(log.read_text(), action="read_metrics")


def test_a_preview_has_an_id_only_in_its_audit_line(used, local_gateway):
    assert "X-Request-Id" not in used.preview.headers
    assert audit_lines((local_gateway.state / "audit.log").read_text(), requestId="of-a-preview")


def test_a_failure_is_logged_with_the_id_that_its_caller_gets(cluster_like, server_log):
    reply = cluster_like.http.get("/fail")
    entry = json.loads(wait_until(lambda: [line for line in server_log().splitlines() if "ZeroDivision" in line])[0])
    assert (reply.status_code, entry["level"], entry["requestId"]) == (500, "ERROR", reply.headers["X-Request-Id"])


def test_warnings_and_crashes_are_json_too():
    program = """
import threading, warnings
from sandlot_cli.servers.logs import log_to_stderr
log_to_stderr()
warnings.warn("beware")
type("Odd", (), {"__del__": lambda _: 1 / 0})()
(thread := threading.Thread(target=lambda: 1 / 0)).start()
thread.join()
1 / 0
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    warning, *crashes = map(json.loads, done.stderr.splitlines())
    assert warning.keys() == {"time", "level", "logger", "message"}
    assert ["ZeroDivisionError" in entry["traceback"] for entry in crashes] == [True] * 3
