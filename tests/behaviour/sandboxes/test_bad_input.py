import pytest

from sandlot import AuthenticationError, InvalidRequestError, Sandbox, SandboxStartError, TooLargeError
from support.replies import problem

pytestmark = pytest.mark.thorough_on_cluster

JSON = {"Content-Type": "application/json"}
BAD_BODIES = [
    ("/sandboxes", {"colour": "red"}, "colour"),
    ("/sandboxes", {"name": "Not_A_Name"}, "name"),
    ("/sandboxes", {"name": "a" * 64}, "name"),
    ("/sandboxes", {"name": "a\n"}, "name"),
    ("/sandboxes", {"template": "../x"}, "template"),
    ("/sandboxes", {"ttlSeconds": "soon"}, "ttlSeconds"),
    ("/sandboxes", {"ttlSeconds": 0}, "ttlSeconds"),
    ("/sandboxes", {"resources": {"memory": "1,5 GB"}}, "resources.memory"),
    ("/sandboxes", {"resources": {"memory": "128m"}}, "write 128Mi"),
    ("/sandboxes", {"resources": {"gpu": 1}}, "resources.gpu"),
    ("/sandboxes", {"env": {"A": 1.10}}, "env.A: must be text, so quote it"),
    ("/sandboxes", {"env": {"A=B": "c"}}, "A=B"),
    ("/sandboxes/BOX/exec", {}, "shell, command"),
    ("/sandboxes/BOX/exec", {"shell": "true", "command": ["true"]}, "exactly one"),
    ("/sandboxes/BOX/exec", {"command": "ls -l"}, "command"),
    ("/sandboxes/BOX/exec", {"command": []}, "command"),
    ("/sandboxes/BOX/exec", {"shell": "a\0b"}, "shell"),
    ("/sandboxes/BOX/exec", {"shell": "true", "timeout": 5}, 'timeout: unknown field (did you mean "timeoutSeconds"?)'),
    ("/sandboxes/BOX/exec", {"shell": "true", "timeoutSeconds": -1}, "timeoutSeconds"),
    ("/sandboxes/BOX/exec", {"shell": "true", "timeoutSeconds": True}, "timeoutSeconds"),
    ("/sandboxes/BOX/exec", {"shell": "cat", "stdin": "!", "encoding": "base64"}, "stdin"),
    ("/sandboxes/BOX/python", {"code": "1"}, "code"),
    ("/sandboxes/BOX/python", {"python": 1}, "python"),
    ("/sandboxes/BOX/python", {"python": "1", "input": [1]}, "input"),
    ("/sandboxes/BOX/python", {"python": "1", "input": {"a-b": 1}}, "a-b"),
    ("/run", {"shell": "true", "input": {"a": 1}}, "input"),
    ("/executions", {"shell": "true", "sandbox": "a", "template": "b"}, "not both"),
    ("/executions", {"python": "1", "input": {"x": 2, "true": 3}}, "Quote the key"),
    ("/executions", {"python": "#" * 300_000}, "256 KiB"),
]


@pytest.mark.parametrize(("route", "body", "named"), BAD_BODIES, ids=lambda value: ascii(value)[:50])
def test_a_bad_field_is_named(gateway, box, route, body, named):
    assert named in problem(gateway.http.post(route.replace("BOX", box.name), json=body), 422, "invalid_request")


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"[]",
        b"null",
        b"\xff\xfe\xfd",
        b"[" * 100,
        b'{"python": "\\ud800"}',
        b'{"python": "1", "env": {"A": "\\ud800"}}',
        b'{"python": "1", "input": {"a": NaN}}',
        b'{"python": "1", "timeoutSeconds": 1e999}',
    ],
    ids=lambda body: ascii(body[:40]),
)
def test_a_malformed_body_is_422(gateway, box, body):
    assert problem(gateway.http.post(f"/sandboxes/{box.name}/python", content=body, headers=JSON), 422)


@pytest.mark.parametrize(
    ("route", "named"),
    [
        ("/sandboxes?limit=0", "limit"),
        ("/executions/x?wait=soon", "wait"),
        ("/executions/x?wait=nan", "wait"),
        ("/sandboxes/BOX/files", "path"),
        ("/sandboxes/BOX/files/list?dept=2", 'did you mean "depth"'),
        ("/sandboxes/BOX/files?path=a%00b", "path"),
    ],
)
def test_a_bad_parameter_is_named(gateway, box, route, named):
    assert named in problem(gateway.http.get(route.replace("BOX", box.name)), 422)


@pytest.mark.parametrize("declared", [True, False], ids=["with a length", "chunked"])
def test_a_body_past_32_mib_is_413(gateway, box, declared):
    parts = [b'{"python": "', *[b"#" * 2**20] * 32, b'"}']
    content = b"".join(parts) if declared else iter(parts)
    reply = gateway.http.post(f"/sandboxes/{box.name}/python", content=content, headers=JSON)
    assert "32 MiB" in problem(reply, 413, "too_large")


def test_an_unknown_route_name_or_method_is_a_problem_document(gateway):
    problem(gateway.http.get("/nothing"), 404)
    assert "Not_A_Name" in problem(gateway.http.get("/sandboxes/Not_A_Name"), 404, "sandbox_not_found")
    problem(gateway.http.patch("/sandboxes"), 405)


def test_values_are_taken_as_people_write_them(gateway):
    spec = {"resources": {"cpu": 0.5, "memory": "256 MB", "disk": "1g"}, "env": {"PORT": 8080}, "ttlSeconds": "2h"}
    box = Sandbox.connect(
        gateway.http.post("/sandboxes", json=spec).raise_for_status().json()["name"], **gateway.access
    )
    try:
        assert box.info.resources.items() >= {"cpu": "0.5", "memory": "256Mi", "disk": "1Gi"}.items()
        assert box.info.ttl_seconds == 7200
        assert box.exec("echo $PORT", timeout="1m").stdout == "8080\n"
    finally:
        box.delete()


def test_an_unknown_template_gets_the_nearest_name(gateway):
    with pytest.raises(SandboxStartError, match='Did you mean "python"'):
        gateway.create(template="pyton")


def test_the_sdk_names_a_bad_argument(gateway, box):
    with pytest.raises(InvalidRequestError, match=r"resources\.memory"):
        gateway.create(resources={"memory": "lots"})
    with pytest.raises(InvalidRequestError, match="name"):
        Sandbox.connect("../executions", **gateway.access)
    with pytest.raises(InvalidRequestError, match=r"input\.a"):
        box.python("1", {"a": {1, 2}})
    with pytest.raises(InvalidRequestError, match="input"):
        box.python("1", {"a": [float("nan")]})
    with pytest.raises(InvalidRequestError, match=r"surrogate|unicode"):
        box.python("'\ud800'")
    with pytest.raises(InvalidRequestError, match="stdin"):
        box.exec("cat", stdin="\ud800")
    with pytest.raises(TooLargeError):
        box.python("#" * 33 * 2**20)


@pytest.mark.parametrize("header", [b"Bearer \xe9", b"Bearer", b"Basic dXNlcg=="])
def test_a_malformed_key_is_401(gateway, header):
    problem(gateway.http.get("/sandboxes", headers={"Authorization": header}), 401, "unauthorized")


def test_the_sdk_reports_a_wrong_key(gateway):
    with pytest.raises(AuthenticationError):
        Sandbox.list(url=gateway.url, api_key="wrong")


@pytest.mark.parametrize("accept", ["application/json", "application/x-ndjson"])
def test_a_bad_offset_is_refused_by_name(gateway, box, accept):
    options = {"json": {"shell": "true"}, "params": {"stdoutOffset": -1}, "headers": {"Accept": accept}}
    assert "stdoutOffset" in problem(gateway.http.post(f"/sandboxes/{box.name}/exec", **options), 422)
