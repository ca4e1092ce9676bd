"""Messages are written as every release expects them, and one that does not fit its class is refused."""

import json
from typing import Annotated, get_args

import pytest

from sandlot.models.work import Work
from sandlot_core.guests import link
from sandlot_core.guests.remote_run import fingerprint_of, spec_of
from sandlot_protocol.decoding import decode, decode_request, parse_document
from sandlot_protocol.errors import Malformed, Refusal, RefusalCode
from sandlot_protocol.messages.base import Between, Done, Download
from sandlot_protocol.messages.browser import SendInput
from sandlot_protocol.messages.control import Configure, Description, ProxyAccess, Save
from sandlot_protocol.messages.files import FileEntries, ReadFile
from sandlot_protocol.messages.runs import EndSession, FollowRun, Outcome, StreamPart

ENTRY = {"path": "/a", "name": "a", "kind": "file", "size": 3, "mode": 0o644, "modified": 1.5}


def test_a_field_is_sent_unless_it_has_its_default():
    assert ReadFile(path="a").to_json() == {"op": "read", "path": "a"}
    assert Save(freeze=False, if_idle_for=5).to_json() == {"op": "save", "freeze": False, "ifIdleFor": 5}
    assert EndSession(end_session="s", kind=None).to_json() == {"endSession": "s", "kind": None}


@pytest.mark.parametrize(
    "sent",
    [
        FollowRun(id="r", live=True, start=spec_of(Work(python="a", input={"a": [None]})), fingerprint="f"),
        FollowRun(id="r", live=False, start=EndSession(end_session="s", kind="shell")),
        Configure(env={"A": "é"}, proxy=ProxyAccess(address="a", credential="c", direct=[]), mcp_servers=["m"]),
        SendInput(steps=[("move", 1, 2), ("key", 97, True)]),
    ],
    ids=["run", "end session", "configure", "input"],
)
def test_a_request_is_read_as_it_was_written(sent):
    assert decode_request(json.loads(json.dumps(sent.to_json()))) == sent


def test_a_field_from_a_later_release_is_ignored():
    assert decode_request({"op": "read", "path": "a", "later": 1}) == ReadFile(path="a")


def test_a_request_from_a_later_release_says_to_rebuild_the_image():
    with pytest.raises(Refusal, match=r"too old for later\. Rebuild it") as refused:
        decode_request({"op": "later"})
    assert refused.value.code == "unsupported"


def test_a_request_that_does_not_fit_is_refused_by_its_field():
    with pytest.raises(Refusal, match="read request: path: "):
        decode_request({"op": "read", "path": 7})


def test_a_class_that_could_not_work_is_refused_where_it_is_declared():
    with pytest.raises(TypeError, match="another request"):
        type("Again", (Download,), {}, op="read")
    with pytest.raises(TypeError, match="real annotations"):
        type("Quoted", (Done,), {"__annotations__": {"path": "str"}})


def test_a_bound_on_an_optional_field_allows_none():
    class Note(Done):
        text: Annotated[str | None, Between(0, 2)]

    assert decode(Note, {"text": None}).text is None
    with pytest.raises(Malformed):
        decode(Note, {"text": "abc"})


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("path", None),
        ("path", "\ud800"),
        ("kind", "door"),
        ("size", -1),
        ("size", 2**63),
        ("size", 1.5),
        ("size", "3"),
        ("modified", float("nan")),
        ("modified", 10**400),
        ("target", []),
    ],
    ids=lambda value: ascii(value)[:10],
)
def test_a_malformed_value_is_refused_by_its_name(field, value):
    with pytest.raises(Malformed, match=f"^entries: {field}: "):
        parse_document(
            FileEntries, json.dumps({"entries": [ENTRY, {**ENTRY, field: value}], "truncated": False}).encode()
        )


@pytest.mark.parametrize("data", [b"", b"[]", b"\xff", b'{"entries": []}', b"[" * 100_000], ids=list("abcde"))
def test_a_document_that_is_not_its_message_is_refused(data):
    with pytest.raises(Malformed):
        parse_document(FileEntries, data)


def test_a_field_that_may_be_null_must_still_be_sent():
    with pytest.raises(Malformed, match=r"^cause: "):
        decode(Outcome, {"exit": 0, "seconds": 1, "truncated": False})


def test_bytes_travel_as_base64():
    sent = StreamPart(data=b"\xff", end=1, gap=False, more=False).to_json()
    assert (sent["data"], decode(StreamPart, sent).data) == ("/w==", b"\xff")
    with pytest.raises(Malformed, match="base64"):
        decode(StreamPart, {**sent, "data": "a"})


def test_some_malformed_values_have_a_safe_reading():
    assert decode(Description, {"gvisor": "yes"}) == Description(gvisor=False, browser=False)


def test_a_message_shows_no_secret_in_a_log():
    assert "hidden" not in repr(ProxyAccess(address="a", credential="hidden", direct=[]))


def test_a_retry_across_an_upgrade_is_the_same_run():
    """These are the fingerprints of release 0.1.0."""
    works = [
        Work(shell="true"),
        Work(command=["a"], cwd="b", session="c"),
        Work(python="x", input={"a": [1]}, env={"B": "2"}),
    ]
    specs = list(map(spec_of, [*works, works[0]]))
    specs[-1].background = True
    assert list(map(fingerprint_of, specs)) == [
        "2e343a8b2e4ada282818723de9f656951dab25ee",
        "23e46fcaa45dc63380bb799b3787be4b66992478",
        "cd3588d2cc55f4937049fee793d9aec799dd8e4e",
        "df09a7c5225fd39becdb3e9ce819d2e2a4a9bfbc",
    ]


def test_each_refusal_that_a_user_can_get_has_an_http_status():
    assert set(get_args(RefusalCode)) - link._REFUSALS.keys() == {"busy", "no_turn", "retired"}
