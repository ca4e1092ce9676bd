"""A template's MCP servers, and edits to a running Sandbox's."""

import pytest

from sandlot import Sandbox
from support.mcp_client import over_http
from support.paths import PROGRAMS
from support.waiting import wait_until

pytestmark = pytest.mark.cluster
SOURCE = (PROGRAMS / "sql_mcp_server.py").read_text()


def sql(name):
    return {"name": name, "command": ["python3", "-c", SOURCE, f"{name}.db"]}


def test_a_sandbox_s_servers_join_its_template_s_and_follow_edits(tenant, tenant_gateway):
    name = tenant.sandbox(tenant.template(mcpServers=[sql("first")]))
    box = Sandbox.connect(name, **tenant_gateway.access)
    with over_http(box.urls.mcp, tenant_gateway.api_key) as tools:
        assert tools.text("query", sql="select 1") == "[[1]]"
        tenant.patch("sandbox", name, mcpServers=[sql("second")])
        wait_until(lambda: {"first__query", "second__query"} <= tools.listed().keys(), "the second server's tools")
        assert box.exec(["pgrep", "-f", "second.db"]).ok
        tenant.patch("sandbox", name, mcpServers=None)
        wait_until(lambda: "query" in tools.listed(), "the second server's tools to go")
        assert not box.exec(["pgrep", "-f", "second.db"]).ok
