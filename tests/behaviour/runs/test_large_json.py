"""Large `input` and `result` pass through the gateway as text, and other large JSON is refused before it is parsed."""

import json
import uuid

import pytest

from support.replies import problem, success

pytestmark = pytest.mark.thorough_on_cluster

ROWS = [{"a": number, "text": 'é "\\,[' * (number % 3)} for number in range(20_000)]
ECHO = {"python": "result = [rows, other]", "input": {"rows": ROWS, "other": 2**70}}
ECHOED = [ROWS, 2**70]
PADDING = '"padding": "' + "x" * 300_000 + '"'


@pytest.fixture(scope="module")
def route(box):
    return f"/sandboxes/{box.name}/python"


def test_large_input_and_result_arrive_whole(gateway, box, route):
    written = b"\xef\xbb\xbf" + json.dumps(ECHO, indent=1, ensure_ascii=False).replace("\n", "\r\n").encode()
    assert success(gateway.http.post(route, content=written))["result"] == ECHOED
    assert box.python(ECHO["python"], ECHO["input"], on_stdout=print).result == ECHOED


def test_large_input_counts_in_an_idempotency_key(gateway):
    headers = {"Idempotency-Key": uuid.uuid4().hex}
    answers = [success(gateway.http.post("/run", json=ECHO, headers=headers)) for _ in range(2)]
    assert answers[0] == answers[1]
    assert answers[0]["result"] == ECHOED
    changed = {**ECHO, "input": {"rows": ROWS[1:], "other": 2**70}}
    problem(gateway.http.post("/run", json=changed, headers=headers), 409, "idempotency_conflict")


def test_pybox_takes_and_gives_large_values(gateway):
    body = {"code": ECHO["python"], "input": ECHO["input"]}
    assert success(gateway.http.post(f"{gateway.url}/run", json=body))["result"] == ECHOED


@pytest.mark.parametrize(
    ("member", "status", "said"),
    [
        (b'"a": [1,]', 422, "not JSON"),
        (b'"a": NaN', 422, "not JSON"),
        (b'"a": "\xff"', 422, "not JSON"),
        (b'"a": "\n"', 422, "not JSON"),
        (b'"a": "\\udc00"', 422, "not JSON"),
        (b'"not a name": 1', 422, "Python variable"),
        (b'"a": ' + b"9" * 5000, 413, "digits"),
        (b'"a": ' + b"[" * 300 + b"]" * 300, 413, "deep"),
        (b",".join(b'"a%d":0' % number for number in range(100_001)), 413, "names"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_large_input_is_checked_like_any_other(gateway, route, member, status, said):
    body = b'{"python": "pass", "input": {%s, %s}}' % (PADDING.encode(), member)
    assert said in problem(gateway.http.post(route, content=body), status)


@pytest.mark.parametrize("path", ["/api/v1/sandboxes/{}/python", "/api/v1/executions", "/s/{}/mcp", "/s/{}/cmd"])
def test_too_many_values_elsewhere_are_refused_unparsed(gateway, box, path):
    reply = gateway.http.post(gateway.url + path.format(box.name), json={"python": "pass", "args": [0] * 150_000})
    assert "more than 140,000 values. Send it as a file." in reply.text


def peak_bytes(pid):
    with open(f"/proc/{pid}/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))


def test_the_gateway_builds_no_objects_for_rows_that_pass_through(local_gateway):
    """Building them is what holds up other callers, and it shows as 30 times their size in memory."""
    body = json.dumps({"python": "result = rows", "input": {"rows": [{"a": 0}] * 400_000}})
    with local_gateway.create() as box:
        with open(f"/proc/{local_gateway.pid}/clear_refs", "w") as peak:
            peak.write("5")
        before = peak_bytes(local_gateway.pid)
        answer = success(local_gateway.http.post(f"/sandboxes/{box.name}/python", content=body))
        assert len(answer["result"]) == 400_000
        assert peak_bytes(local_gateway.pid) - before < 15 * len(body)


@pytest.mark.parametrize(
    ("first", "end"), [(1, None), (29_999, 30_001), (-2, None), (0, -39_999), (5, 2), (50_000, None)]
)
def test_aio_reads_a_range_of_lines_from_a_long_file(gateway, box, first, end):
    lines = [*(f"{number}\f\r\n" for number in range(40_000)), "last"]
    box.files.write("/tmp/lines", "".join(lines))
    body = {"file": "/tmp/lines", "start_line": first, "end_line": end}
    reply = success(gateway.http.post(f"{gateway.url}/s/{box.name}/v1/file/read", json=body))
    assert reply["data"]["content"] == "".join(lines[first:end])


def test_a_list_of_bad_values_is_refused_at_the_first(gateway, route):
    assert "args.1" not in problem(gateway.http.post(route, json={"python": "pass", "args": [0] * 1000}), 422)
    env = {f"V{number}": None for number in range(1000)}
    assert "at most 256" in problem(gateway.http.post(route, json={"python": "pass", "env": env}), 422)
