"""Whatever our parsers are given, they make a sound value of it or raise their own error."""

import asyncio
import json
import os
import re
import socket
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from sandlot.errors import AuthenticationError
from sandlot.models.hosts import Hosts
from sandlot_gateway.auth.tickets import Ticket
from sandlot_protocol import json_limits
from sandlot_protocol.archives.reading import BadArchive, unpack
from sandlot_protocol.errors import Refusal, WireError
from sandlot_protocol.framing import Channel
from sandlot_protocol.handshake import greet_caller, greet_guest
from sandlot_proxy.destinations import Addresses, Destination
from sandlot_proxy.exchange import Denial
from support.fuzzing import ANY_JSON, ANY_TEXT, damaged, fuzz
from support.mocks.guest import body, frame, message
from support.proxy import RING, running_proxy


class Recorded(Channel):
    """The other side has said all this, and hung up."""

    def __init__(self, data):
        super().__init__(asyncio.StreamReader(), None)
        self._reader.feed_data(data)
        self._reader.feed_eof()

    async def send_message(self, message):
        json.dumps(message.to_json())


def messages(*fields):
    return st.dictionaries(st.sampled_from(fields), ANY_JSON).map(message)


_FRAMES = st.builds(frame, st.integers(0, 6), st.binary(max_size=8)) | messages("refusal", "message", "a")


@fuzz
@given(st.lists(_FRAMES, max_size=4).map(b"".join) | damaged([body(b"abc")], [b"\xff\xff", b"\0"]))
def test_any_frames_are_a_reply_a_refusal_or_a_wire_error(data):
    async def read():
        channel = Recorded(data)
        assert isinstance(await channel.receive_message(), dict)
        assert sum([len(chunk) async for chunk in channel.receive_body()]) < len(data)
        await channel.receive_message()
        raise WireError

    with pytest.raises((WireError, Refusal)) as raised:
        asyncio.run(read())
    assert len(f"{raised.value}{getattr(raised.value, 'code', '')}".encode()) < 10_000


@pytest.mark.parametrize("greet", [greet_guest, greet_caller])
@fuzz
@given(st.lists(messages("nonce", "proof", "version", "refusal") | _FRAMES, max_size=2).map(b"".join))
def test_no_handshake_passes_without_the_key(greet, data):
    async def shake():
        await greet(Recorded(data), "key")

    with pytest.raises(WireError):
        asyncio.run(shake())


def _parts(value):
    """How many arrays and objects it has, and how deep they go."""
    if not isinstance(value, dict | list):
        return 0, 0
    inner = [_parts(part) for part in (value.values() if isinstance(value, dict) else value)]
    return 1 + sum(count for count, _ in inner), 1 + max((depth for _, depth in inner), default=0)


@fuzz
@given(ANY_JSON, st.integers(1, 9), st.integers(0, 4), st.integers(0, 3))
def test_json_is_weighed_as_a_parser_would_find_it(value, slice_bytes, max_depth, spare):
    (count, depth), max_parts = _parts(value), max_depth + spare
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_limits, "_SLICE_BYTES", slice_bytes)
        passes = False
        with suppress(json_limits.TooComplex):
            json_limits.check_complexity(json.dumps(value).encode(), max_parts, max_depth)
            passes = True
    assert passes == (count <= max_parts and depth <= max_depth)


_WORD = st.text("az09-_", min_size=1, max_size=9)
_TICKETS = st.builds(Ticket, _WORD, _WORD, _WORD, _WORD, st.integers(0, 65_535), _WORD, st.integers(2**33, 2**40))


@fuzz
@given(_TICKETS, st.integers(0, 200), st.integers(0, 40), ANY_TEXT)
def test_a_ticket_is_read_back_only_as_it_was_signed(ticket, place, length, patch):
    text = ticket.signed(RING)
    assert re.fullmatch(r"[\w-]+", text, re.ASCII)
    assert Ticket.read(text, RING) == ticket
    place %= len(text)
    if (forged := text[:place] + patch + text[place + length :]) != text:
        with pytest.raises(AuthenticationError):
            Ticket.read(forged, RING)


_SPLINTERS = [*(bytes([each]) for each in b"@:/[]*%#?\\. \r\n\0\xff"), b"\r\n", b"9" * 5000, b"//", b"0x"]
_AUTHORITIES = [b"a.test:443", b"user:word@a.test", b"[2001:db8::1]:8080", b"192.0.2.1:80"]


@fuzz
@given(damaged(_AUTHORITIES, _SPLINTERS), st.booleans())
def test_a_destination_is_one_plain_host_that_its_own_entry_allows(authority, is_url):
    text = authority.decode("latin-1")
    try:
        found = Destination.of_url(f"http://{text}/") if is_url else Destination.parse(text)
    except Denial:
        return
    assert re.fullmatch(r"[a-z0-9_.:-]+", found.host)
    assert 0 < found.port < 65_536
    assert Hosts.parse(str(found)).pattern == found.host
    assert found.is_in([str(found)])
    assert not found.is_in(["other.example", "*.other.example"])


@pytest.fixture(scope="module")
def closed_proxy():
    """Nothing is granted, and even if the proxy forgot that, it could look nothing up."""

    async def look_up(self, destination):
        raise AssertionError(f"It went for {destination}.")

    with pytest.MonkeyPatch.context() as patch, running_proxy() as bench:
        patch.setattr(Addresses, "look_up", look_up)
        bench.grant()
        yield bench


_CREDENTIAL = RING.egress_credential("t", "box", "1").encode() + b"\n"
_REQUESTS = [
    b"CONNECT a.test:443 HTTP/1.1\r\nHost: a.test\r\n\r\n",
    b"POST http://a.test:81/b?c HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n",
    b"GET http://[2001:db8::1]/ HTTP/1.0\r\nContent-Length: 0\r\n\r\n",
]
_MIRROR_REQUESTS = [
    b"GET %s HTTP/1.1\r\nHost: a\r\n\r\n" % path for path in (b"/pypi/simple/a/", b"/npm/a", b"/files/a/b")
]


@fuzz
@given(st.just(_CREDENTIAL) | damaged([_CREDENTIAL], _SPLINTERS), damaged(_REQUESTS + _MIRROR_REQUESTS, _SPLINTERS))
def test_with_nothing_granted_the_proxy_refuses_any_bytes_in_plain_text(closed_proxy, preamble, sent):
    with socket.create_connection(("127.0.0.1", closed_proxy.port), 60) as connection:
        connection.sendall(preamble + sent)
        connection.shutdown(socket.SHUT_WR)
        reply = connection.makefile("rb").read()
    assert re.fullmatch(rb"HTTP/1.1 (4\d\d|501) [ -~]+\r\n([A-Z][\w-]+: [ -~]+\r\n){4}\r\n[ -~]+\n", reply)


_NAMES = st.lists(st.sampled_from(["a", "b", "a", "b", "..", ".", "", "outside", "n" * 300]), min_size=1, max_size=3)
_KINDS = st.sampled_from([b"0", b"1", b"2", b"2", b"2", b"5", b"6", b"x", b"g", b"L", b"K", b"S"])
_CONTENTS = damaged([b"", b"15 path=../a/b\n", b"14 linkpath=/\n", b"11 size=-1\n", b"../a\0"], [b"9", b"-", b"\0"])
_PATCHES = st.just((0, b"")) | st.tuples(st.integers(100, 156), st.sampled_from([b"\xff", b"\x80", b"7", b"-", b" "]))


def _member(name, kind, link, content, patch):
    info = tarfile.TarInfo("/".join(name))
    content = content if kind in b"0xgLK" else b""
    info.type, info.linkname, info.size = kind, "/".join(link), len(content)
    blocks = info.tobuf(tarfile.GNU_FORMAT)
    header = bytearray(blocks[-512:])
    header[patch[0] : patch[0] + len(patch[1])] = patch[1]
    header[148:156] = b"%06o\0 " % tarfile.calc_chksums(header)[0]
    return blocks[:-512] + header + content + bytes(-len(content) % 512)


async def _in_pieces(data):
    for start in range(0, len(data), 700):
        yield data[start : start + 700]


@fuzz
@given(st.lists(st.builds(_member, _NAMES, _KINDS, _NAMES, _CONTENTS, _PATCHES), max_size=4).map(b"".join))
@example(_member(["a", "b"], b"2", [".."], b"", (0, b"")) + _member(["b"], b"2", ["a", "b", ".."], b"", (0, b"")))
def test_any_archive_is_unpacked_inside_its_folder_or_not_at_all(members):
    with tempfile.TemporaryDirectory() as folder:
        # Deep enough that no run of dots could leave the test's own folder.
        target = Path(folder, "1/2/3/4/target").resolve()
        target.parent.mkdir(parents=True)
        before = set(Path(folder).resolve().rglob("*"))
        try:
            asyncio.run(unpack(_in_pieces(members + bytes(1024)), str(target), outward_links=False))
        except BadArchive:
            assert not target.exists()
        made = set(Path(folder).resolve().rglob("*")) - before
        assert all(Path(os.path.realpath(path)).is_relative_to(target) for path in made)
