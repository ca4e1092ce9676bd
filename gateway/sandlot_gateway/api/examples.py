"""What "Try it out" in /docs starts with. Without these, Swagger UI makes up bodies that set every field at once."""

from typing import Any

_SUM = {"python": "result = a + b", "input": {"a": 2, "b": 3}}
_RUN_SHELL = {"name": "run_shell", "arguments": {"command": "uname -a"}}

# By operation. They run in the order of the page: the first makes the sandbox, and `run_command` its file.
_BODIES: dict[str, object] = {
    "create_sandbox": {"name": "demo"},
    "fork_sandbox": {"name": "demo-copy"},
    "update_sandbox": {"ttlSeconds": "2h", "labels": {"team": "research"}},
    "take_snapshot": {"name": "demo"},
    "run_command": {"shell": "echo hello > notes.txt && cat notes.txt"},
    "run_python": _SUM,
    "run_in_fresh_sandbox": _SUM,
    "run_batch": {"runs": [_SUM, {"shell": "echo hello"}]},
    "signal_run": {"signal": "SIGINT"},
    "make_folder": {"path": "drafts"},
    "move_file": {"source": "drafts", "destination": "reports"},
    "replace_text": {"path": "notes.txt", "old": "hello", "new": "hello again"},
    "create_ticket": {"purpose": "preview", "port": 8000},
    "create_execution": {"name": "demo", **_SUM},
    "perform_actions": {"actions": [{"type": "click", "x": 400, "y": 300}, {"type": "type", "text": "hello"}]},
    "start_process": {"command": ["python3", "-m", "http.server", "8000"]},
    "call_as_aio": {"command": "uname -a"},
    "call_as_cua": {"command": "run_command", "params": {"command": "uname -a"}},
    "run_as_pybox": {"code": _SUM["python"], "input": _SUM["input"]},
    "run_as_sandbox_fusion": {"code": "print(int(input()) * 2)", "language": "python", "stdin": "21"},
    "fleet_mcp": {"jsonrpc": "2.0", "id": 1, "method": "tools/list"},
    "sandbox_mcp": {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": _RUN_SHELL},
}
_PARAMETERS = {"name": "demo", "route": "shell/exec"}
# For the routes that read their bodies themselves, of which FastAPI knows nothing.
_ANY_OBJECT = {"type": "object"}


def add_to(operation: dict[str, Any]) -> None:
    if example := _BODIES.get(operation["operationId"]):
        content = operation.setdefault("requestBody", {"required": True}).setdefault("content", {})
        content.setdefault("application/json", {"schema": _ANY_OBJECT})["example"] = example
    for parameter in operation.get("parameters", ()):
        if parameter["in"] == "path" and parameter["name"] in _PARAMETERS:
            parameter["example"] = _PARAMETERS[parameter["name"]]
