"""A call to each kind of route that reaches the guest of the sandbox `liar`, and what makes an answer sound."""

import json

import pydantic_core

from sandlot.models.results import Result

BOX, BASE = "/api/v1/sandboxes/liar", "/s/liar"
STREAMED = {"Accept": "application/x-ndjson"}
_FAILURES = ("error", "Failed", "SandboxError")
_SHELL, _PYTHON = {"shell": "c", "timeoutSeconds": 0.2}, {"python": "c", "timeoutSeconds": 0.2}
_FUSION = {"code": "c", "language": "python", "run_timeout": 0.2}


def _mcp(method, **params):
    return "POST", f"{BASE}/mcp", {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def _tool(name, **arguments):
    return _mcp("tools/call", name=name, arguments=arguments)


def _aio(route, **body):
    return ("POST", f"{BASE}/v1/{route}", body) if body else ("GET", f"{BASE}/v1/{route}")


def _cua(command, **params):
    return "POST", f"{BASE}/cmd", {"command": command, "params": params}


# By name: the request, and the guest's reply that it reads, as a key of TRUTHS.
ROUTES = {
    "exec": (("POST", f"{BOX}/exec", _SHELL), None),
    "python": (("POST", f"{BOX}/python", _PYTHON), "run"),
    "streamed": (("POST", f"{BOX}/python", _PYTHON, STREAMED), None),
    "attach": (("GET", f"{BOX}/runs/r", None, STREAMED), None),
    "fresh run": (("POST", "/api/v1/run", _PYTHON), None),
    "cancel": (("POST", f"{BOX}/runs/r/cancel"), None),
    "stdin": (("POST", f"{BOX}/runs/r/stdin", b"x"), None),
    "start": (("POST", f"{BOX}/processes", {"shell": "c"}), None),
    "processes": (("GET", f"{BOX}/processes"), "processes"),
    "output": (("GET", f"{BOX}/runs/r/output"), "output"),
    "sessions": (("GET", f"{BOX}/sessions"), "sessions"),
    "refusals": (("GET", f"{BOX}/refusals"), "refusals"),
    "read": (("GET", f"{BOX}/files?path=a"), None),
    "write": (("PUT", f"{BOX}/files?path=a", b"x"), None),
    "pack": (("GET", f"{BOX}/files/archive?path=a"), None),
    "unpack": (("PUT", f"{BOX}/files/archive?path=a", bytes(1024)), None),
    "stat": (("GET", f"{BOX}/files/stat?path=a"), "stat"),
    "list": (("GET", f"{BOX}/files/list"), None),
    "search": (("GET", f"{BOX}/files/search?pattern=a"), "search"),
    "replace": (("POST", f"{BOX}/files/replace", {"path": "a", "old": "a", "new": "b"}), "replace"),
    "watch": (("GET", f"{BOX}/files/watch?path=a"), "watch"),
    "browser": (("GET", f"{BOX}/browser"), "info"),
    "screenshot": (("GET", f"{BOX}/browser/screenshot"), None),
    "cdp": (("GET", f"{BASE}/cdp/json/version"), "tunnel"),
    "mcp list": (_mcp("tools/list"), "tools/list"),
    "mcp call": (_tool("extra__tool"), "tools/call"),
    "mcp python": (_tool("run_python", code="c", timeout_seconds=0.2), None),
    "mcp read": (_tool("read_file", path="a"), None),
    "mcp files": (_tool("list_files"), "list"),
    "aio context": (_aio("sandbox"), None),
    "aio jupyter": (_aio("jupyter/execute", code="c", session_id="s", timeout=0.2), "run"),
    "aio shell": (_aio("shell/exec", command="c"), None),
    "aio shells": (_aio("shell/sessions"), "processes"),
    "aio read": (_aio("file/read", file="a"), None),
    "aio list": (_aio("file/list", path="a"), "list"),
    "aio grep": (_aio("file/grep", path="a", pattern="a", context_before=1), "search"),
    "aio tools": (_aio("mcp/extra/tools"), None),
    "aio tool": (_aio("mcp/extra/tools/tool", a=1), "tools/call"),
    "cua size": (_cua("get_file_size", path="a"), "stat"),
    "cua read": (_cua("read_bytes", path="a"), None),
    "pybox": (("POST", "/run", {"code": "c"}), None),
    "sandbox fusion": (
        ("POST", "/run_code?isolation=sandbox", {"code": "c", "language": "python", "run_timeout": 0.2}),
        None,
    ),
}


def documents(answer):
    """The JSON in an answer, read as strictly as the SDK reads it."""
    kind = answer.headers.get_content_type()
    if kind.endswith("json") or answer.data.lstrip().startswith(b"data: "):
        lines = [line.removeprefix(b"data: ") for line in answer.data.split(b"\n") if line]
        return [pydantic_core.from_json(line, allow_inf_nan=False) for line in lines]
    return []


def verdict(answer):
    """ok, lost, failed or cut. It raises if a client could not tell which."""
    assert answer.status != 500, answer.data
    if not answer.is_whole:
        assert answer.headers.get_content_type() in ("application/octet-stream", "application/x-tar")
        return "cut"
    last = (documents(answer) or [{}])[-1]
    if answer.status >= 400:
        assert (last.get("status") == answer.status and last["code"]) or last["success"] is False
        return "failed"
    if not isinstance(last, dict):
        return "ok"
    if "jsonrpc" in last:
        assert "error" not in last, last
        is_short = any(tool["name"].endswith("__unavailable") for tool in last["result"].get("tools", ()))
        return "failed" if last["result"].get("isError") or is_short else "ok"
    if last.get("type") == "error":  # An honest watch ends when its folder does.
        return "ok" if last["error"]["code"] == "file_not_found" else "failed"
    last = last["result"] if last.get("type") == "result" else last
    if "finished" in last:
        status = Result.model_validate_json(json.dumps(last)).status
        return status if status in ("ok", "lost") else "failed"
    return "failed" if last.get("success") is False or last.get("status") in _FAILURES else "ok"
