"""Call every route of a gateway about one tenant's sandbox, as its owner and as strangers. It works on either fleet."""

import json
import re
import secrets
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple, get_args
from urllib.parse import urlencode, urlsplit

import httpx
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from sandlot.models.tickets import Purpose
from sandlot_gateway.console import routes as console
from support.fixtures.gateway import Gateway
from support.replies import success
from support.route_table import WEBSOCKET, routes
from support.waiting import wait_until

PUBLIC = {"/healthz", "/readyz", "/metrics", "/openapi.json", *console.PATHS}
# The name of the victim's file, session and run, and so the value of every text that a request must have.
WORD = "kept"
PORT = 8123
# In a call, this stands for the name of a Sandbox, of an Execution and of a snapshot.
NAME = "the-name"
# Bodies that their schemas' required fields do not make valid.
BODIES = {
    "ExecRequest": {"shell": "touch intruded"},
    "StartRequest": {"shell": "touch intruded"},
    "NewTimeout": {"timeout": 3600},
    "cmd": {"command": "run_command", "params": {"command": "touch intruded"}},
}


class Call(NamedTuple):
    method: str
    url: str
    body: str = ""
    token: str | None = None
    """For E2B's calls into a sandbox, which carry this and the sandbox's name, and no key."""

    @property
    def has_name(self) -> bool:
        return NAME in self.url + self.body


class Answer(NamedTuple):
    status: int
    text: str


def tickets_for(url: str, key: str, sandbox: str) -> dict[str, str]:
    """A URL for each purpose."""
    with Gateway("any", url, key).http as http:
        asked = [{"purpose": purpose, "port": PORT if purpose == "preview" else None} for purpose in get_args(Purpose)]
        return {
            body["purpose"]: success(http.post(f"/sandboxes/{sandbox}/tickets", json=body), 201)["url"]
            for body in asked
        }


def token_for(url: str, key: str, sandbox: str) -> str:
    """E2B's."""
    reply = httpx.post(f"{url}/e2b/v2/sandboxes/{sandbox}/connect", headers={"X-API-KEY": key}, trust_env=False)
    return success(reply)["envdAccessToken"]


@contextmanager
def victim(url: str, key: str) -> Iterator["Victim"]:
    """A sandbox that is in use, and a running Execution and a snapshot of the same name."""
    owner, name = Gateway("any", url, key), _new_name()
    with owner.http, owner.create(name=name) as box:
        write = {"shell": f"echo private > {WORD}", "session": WORD}
        success(owner.http.post(f"/sandboxes/{name}/exec", json=write, headers={"Idempotency-Key": WORD}))
        box.snapshot(name)
        box.start(f"exec python3 -m http.server {PORT}")
        execution = {"name": name, "sandbox": name, "shell": "sleep 600", "timeoutSeconds": 600}
        success(owner.http.post("/executions", json=execution), 201)
        try:
            with httpx.Client(timeout=60, trust_env=False, limits=httpx.Limits(max_connections=None)) as http:
                made = Victim(owner, name, http)
                wait_until(lambda: made.preview(made.tickets).text == "private", "the server in the sandbox")
                wait_until(lambda: made.state()["execution"]["phase"] == "Running", "the Execution to run")
                yield made
        finally:
            for path in (f"/executions/{name}", f"/snapshots/{name}", f"/snapshots/{WORD}"):
                owner.http.delete(path)


class Victim:
    def __init__(self, owner: Gateway, name: str, http: httpx.Client) -> None:
        self.name = name
        self.tickets = tickets_for(owner.url, owner.api_key, name)
        self._owner = owner
        self._http = http
        self._absent = _new_name()
        self._calls = [*self._route_calls("own", "aio", "e2b"), *self._tool_calls()]
        self.token = token_for(owner.url, owner.api_key, name)

    def state(self) -> dict:
        parts = ("", "/files/list", "/processes", "/sessions")
        state = {part: success(self._owner.http.get(f"/sandboxes/{self.name}{part}")) for part in parts}
        state["snapshot"] = success(self._owner.http.get(f"/snapshots/{self.name}"))
        return {**state, "execution": success(self._owner.http.get(f"/executions/{self.name}"))}

    def preview(self, tickets: dict[str, str]) -> Answer:
        return self._ask(Call("GET", tickets["preview"] + WORD), None, self.name)

    def assert_refuses(self, key: str | None, tickets: dict[str, str]) -> None:
        """For no key or a revoked one, and tickets that are forged or came from that key."""
        before = self.state()
        previews = [Call(method, tickets["preview"] + WORD) for method in ("GET", WEBSOCKET)]
        self._assert_all_401([*self._calls, *previews, *self._on_previews_listener()], key)
        # These tickets spell out the victim's name, so another name is refused in other words.
        for call, real, absent in self._compare(self._ticketed(tickets), key):
            assert (real.status, absent.status) == (401, 401), call
        for path in PUBLIC:
            assert self._ask(Call("GET", self._owner.url + path), key, self.name).status == 200
        assert self.state() == before

    def assert_is_hidden_from(self, key: str, tickets: dict[str, str]) -> None:
        """For another tenant's key, and tickets to a sandbox of that tenant's."""
        before = self.state()
        # The rest would only make that tenant a sandbox of its own.
        calls = [call for call in self._calls if call.has_name or call.method == "GET" or "list_" in call.body]
        for call, real, absent in self._compare(calls, key):
            assert real == absent, call
            assert call.has_name or NAME not in real.text, call
        self._assert_all_401(self._ticketed(tickets), None)
        self._assert_all_401(self._on_previews_listener(), key)
        assert "private" not in self.preview(tickets).text
        with Gateway("any", self._owner.url, key).http as http:
            assert _names_in_bodies(http, self.name) == _names_in_bodies(http, self._absent)
        assert self.state() == before

    def assert_refuses_token(self, token: str) -> None:
        before = self.state()
        for call, real, absent in self._compare(self._with_token(token, "envd"), None):
            assert (real.status, absent.status) == (401, 401), call
        assert self.state() == before

    def assert_its_token_opens_nothing_else(self) -> None:
        before = self.state()
        self._assert_all_401(self._calls, self.token)
        self._assert_all_401(self._ticketed(dict.fromkeys(self.tickets, f"/t/{self.token}/")), None)
        for call, real, _ in self._compare(self._with_token(self.token, "own", "e2b"), None):
            assert real.status == (501 if "/e2b/" in call.url else 401), call
        assert self.state() == before

    def assert_admits_its_owner(self) -> None:
        """The control: the same calls do reach it. They destroy it."""
        for call, real, absent in self._compare(self._with_token(self.token, "envd"), None):
            assert (real.status != 401, absent.status) == (True, 401), call
        calls = [call for call in self._calls if call.has_name]
        ending = [call for call in calls if call.method == "DELETE" and call.url.endswith(NAME)]
        ending += [call for call in calls if '"delete_sandbox"' in call.body]
        lasting = [call for call in calls if call not in ending]
        opened = [call for call in self._ticketed(self.tickets) if _purpose(call.url) in self.tickets]
        for call, real, absent in self._compare(opened, None):
            assert (real.status != 401, absent.status) == (True, 401), call
        for call, real, absent in self._compare(lasting, self._owner.api_key):
            assert real.status != 401, call
            # A redirect, and a route of AIO's that we lack, never look at the name.
            assert real != absent or real.status in (307, 501), f"{call} got {real}. Does it need one of BODIES?"
        for call in ending:
            assert self._ask(call, self._owner.api_key, self.name).status != 401
        assert self._owner.http.get(f"/executions/{self.name}").status_code == 404
        assert self._owner.http.get(f"/snapshots/{self.name}").status_code == 404
        wait_until(lambda: self.name not in self._owner.names(), "the sandbox to be gone")

    def _route_calls(self, *applications: str) -> Iterator[Call]:
        for method, path, operation, schemas in routes(*applications):
            if path in PUBLIC:
                continue
            url = self._owner.url + re.sub(r"{\w+}", WORD, path.replace("{name}", NAME))
            needed = [one for one in operation.get("parameters", []) if one["in"] == "query" and one.get("required")]
            query = urlencode({one["name"]: _example(one["schema"], schemas) for one in needed})
            content = operation.get("requestBody", {}).get("content", {})
            body = _example(content["application/json"]["schema"], schemas) if "application/json" in content else None
            body = BODIES.get(path.rpartition("/")[2], body)
            yield Call(method, f"{url}?{query}".rstrip("?"), "" if body is None else json.dumps(body))

    def _with_token(self, token: str, *applications: str) -> list[Call]:
        return [call._replace(token=token) for call in self._route_calls(*applications)]

    def _tool_calls(self) -> Iterator[Call]:
        for path in ("/mcp", f"/s/{NAME}/mcp"):
            yield (listing := Call("POST", self._owner.url + path, _rpc("tools/list")))
            tools = json.loads(self._ask(listing, self._owner.api_key, self.name).text)["result"]["tools"]
            assert tools
            for tool in tools:
                arguments = _example(tool["inputSchema"], tool["inputSchema"].get("$defs", {}))
                arguments |= {"sandbox": NAME} if "sandbox" in tool["inputSchema"]["properties"] else {}
                yield listing._replace(body=_rpc("tools/call", name=tool["name"], arguments=arguments))

    def _ticketed(self, tickets: dict[str, str]) -> list[Call]:
        """Each route of a sandbox's base URL, with the ticket that is for it, or else with another."""
        base = f"{self._owner.url}/s/{NAME}/"
        texts = {purpose: re.search(r"/[tp]/([\w-]+)/", url)[1] for purpose, url in tickets.items()}
        return [
            call._replace(url=call.url.replace(base, f"{base}t/{texts.get(_purpose(call.url), texts['mcp'])}/"))
            for call in self._calls
            if call.url.startswith(base) and "tools/call" not in call.body and not re.search(r"/v1/\w+/", call.url)
        ]

    def _on_previews_listener(self) -> list[Call]:
        origin = self.tickets["preview"].partition("/p/")[0]
        paths = ("/", f"/p/{NAME}/", f"/api/v1/sandboxes/{NAME}", f"/s/{NAME}/terminal")
        return [Call(method, origin + path) for path in paths for method in ("GET", WEBSOCKET)]

    def _assert_all_401(self, calls: list[Call], key: str | None) -> None:
        for call, real, absent in self._compare(calls, key):
            assert real == absent, call
            assert real.status == 401, (call, real)

    def _compare(self, calls: list[Call], key: str | None) -> list[tuple[Call, Answer, Answer]]:
        """Each call's answers for the victim's name and for one that nothing has."""
        # The gateway takes a moment over a key that it does not know, which calls at the same time share.
        with ThreadPoolExecutor(4 if key == self._owner.api_key else 64) as pool:
            real = pool.map(lambda call: self._ask(call, key, self.name), calls)
            absent = pool.map(lambda call: self._ask(call, key, self._absent), calls)
            return list(zip(calls, real, absent, strict=True))

    def _ask(self, call: Call, key: str | None, name: str) -> Answer:
        url, headers = call.url.replace(NAME, name), {"Authorization": f"Bearer {key}"} if key else {}
        if call.token is not None:
            headers = {"E2b-Sandbox-Id": name, "X-Access-Token": call.token, "E2B-Traffic-Access-Token": call.token}
        elif key and "/e2b/" in url:
            headers = {"X-API-KEY": key}
        if call.method == WEBSOCKET:
            try:
                with connect(url.replace("http", "ws", 1), additional_headers=headers, proxy=None, open_timeout=60):
                    return Answer(101, "")
            except InvalidStatus as refused:
                status, text = refused.response.status_code, refused.response.body.decode()
        else:
            reply = self._http.request(call.method, url, content=call.body.replace(NAME, name), headers=headers)
            status, text = reply.status_code, reply.text
        return Answer(status, text.strip().replace(name, NAME).replace(self.name, NAME))


def _names_in_bodies(http: httpx.Client, name: str) -> list:
    """What comes of taking the name for an Execution that is to run in that sandbox, a Sandbox and its snapshot."""
    made = http.post("/executions", json={"name": name, "sandbox": name, "shell": "touch intruded"})
    told = wait_until(lambda: success(http.get(f"/executions/{name}")).get("message"), "the operator to look at it")
    http.delete(f"/executions/{name}")
    taken = http.post("/sandboxes", json={"name": name, "template": "absent"})
    started = http.post("/sandboxes", json={"snapshot": name})
    answers = [made.status_code, told, taken.status_code, taken.text, started.status_code, started.text]
    return [str(answer).replace(name, NAME) for answer in answers]


def _new_name() -> str:
    return f"walk-{secrets.token_hex(6)}"


def _purpose(url: str) -> str:
    return re.match(r"/s/[^/]+(?:/t/[^/]+)?/(\w*)", urlsplit(url).path)[1]


def _rpc(method: str, **params: object) -> str:
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


def _example(schema: dict, schemas: dict) -> object:
    """A value with only what the schema requires."""
    if reference := schema.get("$ref", "").rpartition("/")[2]:
        return BODIES.get(reference) or _example(schemas[reference], schemas)
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return _example(choices[0], schemas)
    if "const" in schema or "enum" in schema:
        return schema.get("const") or schema["enum"][0]
    if schema.get("type") == "object":
        return {name: _example(schema["properties"][name], schemas) for name in schema.get("required", [])}
    if schema.get("type") == "array":
        return [_example(schema.get("items", {}), schemas)]
    return {"integer": 1, "number": 1, "boolean": False}.get(schema.get("type"), WORD)
