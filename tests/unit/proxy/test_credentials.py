"""The proxy's credentials, between real clients and a real HTTPS server."""

import base64
import hashlib
import logging
import ssl
from contextlib import closing
from http.client import HTTPSConnection

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.sync.client import connect

from sandlot.errors import SandlotError
from sandlot_core import audit
from sandlot_core.authority import Authority
from sandlot_core.resources.causes import Cause
from sandlot_core.resources.credentials import placeholder
from sandlot_core.store.tenant_secrets import SecretError
from sandlot_proxy.credentials import secret_cache
from sandlot_proxy.credentials.substitution import MaskedStream, Substitution, Value
from sandlot_proxy.exchange import Denial
from support.audit import audit_lines
from support.fixtures.tls_world import WORLD_CA
from support.proxy import RING, running_proxy

TOKEN = "tok-0123456789abcdef0123456789"
MASK = "*" * len(TOKEN)
PLACEHOLDER = placeholder("1", "api", "TOKEN")
BEARER = {"Authorization": f"Bearer {PLACEHOLDER}"}
OWN_CA = Authority(RING.authority_seed("t", "1", "1")).pem


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def trusting(certificates):
    context = ssl.create_default_context(cadata=certificates)
    context.verify_flags |= ssl.VERIFY_X509_STRICT  # The default from Python 3.13.
    return context


@pytest.fixture
def hosts(local_tls_world):
    local_tls_world.require(TOKEN)
    return local_tls_world


@pytest.fixture
def bench(hosts):
    with running_proxy(certificates=WORLD_CA.pem) as bench:
        bench.secrets["api"] = {"TOKEN": f"{TOKEN}\r\n".encode(), "USER": b"Host"}
        bench.grant(allow=[hosts.host, hosts.other_host], credentials=[{"secret": "api", "hosts": [hosts.host]}])
        yield bench


@pytest.fixture
def http(bench, hosts):
    options = {"proxy": bench.url, "verify": trusting(OWN_CA + WORLD_CA.pem), "trust_env": False, "timeout": 30}
    with httpx.Client(base_url=f"https://{hosts.host}", **options) as client:
        yield client


def opened(bench, host, certificates=OWN_CA) -> ssl.SSLSocket:
    with bench.send(f"CONNECT {host} HTTP/1.1\r\nHost: {host}\r\n\r\n") as plain:
        assert plain.recv(4096).startswith(b"HTTP/1.1 200")
        return trusting(certificates).wrap_socket(plain, server_hostname=host.partition(":")[0])


def exchange(bench, host, text) -> bytes:
    with opened(bench, host) as connection, connection.makefile("rb") as replies:
        connection.sendall(text.encode())
        return replies.read()


def test_the_value_goes_into_headers_and_into_basic_auth_and_each_use_is_recorded(http, hosts, caplog):
    caplog.set_level(logging.INFO, audit.LOGGER)
    for options in ({"headers": BEARER}, {"headers": {"X-Api-Key": PLACEHOLDER}}, {"auth": ("git", PLACEHOLDER)}):
        assert http.get("/private", **options).text == "welcome"
    assert http.get("/private").status_code == 401
    uses = audit_lines("".join(f"{message}\n" for message in caplog.messages), audit="credential")
    assert [(use["sandbox"], use["destination"], use["secrets"]) for use in uses] == [("box", hosts.host, ["api"])] * 3
    assert TOKEN not in caplog.text


def test_headers_that_servers_record_keep_their_placeholders_and_a_flood_of_them_is_refused(http):
    headers = dict.fromkeys(("User-Agent", "Referer", "Content-Type", "X-Request-ID", "x-amz-meta-key"), PLACEHOLDER)
    assert headers.items() <= http.get("/echo", headers=headers).json().items()
    substitution = Substitution({PLACEHOLDER.encode(): Value("api", b"v" * 2000)})
    host = [(b"Host", f"{PLACEHOLDER}.example.org".encode())]
    assert substitution.insert(host) == (host, set())
    with pytest.raises(Denial, match="may take 65536 bytes"):
        substitution.insert([(b"X-Key", PLACEHOLDER.encode() * 40)])


def test_an_early_refusal_reaches_a_client_that_is_still_sending(bench, hosts):
    with closing(HTTPSConnection("127.0.0.1", bench.guest_port, context=trusting(OWN_CA), timeout=60)) as connection:
        connection.set_tunnel(hosts.host)
        connection.request("POST", "/too-large", bytes(20_000_000))
        assert connection.getresponse().status == 413


def test_a_reply_that_is_not_http_is_a_502(http):
    assert http.get("/garbage").status_code == 502


def test_a_body_keeps_its_placeholder_and_large_ones_cross_whole(http):
    body = PLACEHOLDER * 100_000
    for content in (body, iter([body.encode()])):
        assert http.post("/seen", headers=BEARER, content=content).json() == {
            "token": sha256(TOKEN),
            "body": sha256(body),
        }
    assert http.head("/bytes/5000000").headers["Content-Length"] == "5000000"
    assert http.get("/bytes/5000000").content == b"x" * 5_000_000


def test_another_host_is_an_opaque_tunnel_and_gets_the_placeholder_even_by_redirect(http, bench, hosts):
    opened(bench, hosts.other_host, WORLD_CA.pem).close()
    with pytest.raises(ssl.SSLCertVerificationError):
        opened(bench, hosts.host, WORLD_CA.pem)
    to = {"to": f"https://{hosts.other_host}/seen"}
    reply = http.get("/redirect", params=to, headers={"X-Api-Key": PLACEHOLDER}, follow_redirects=True)
    assert reply.json()["token"] == sha256(PLACEHOLDER)


def test_plain_http_gets_the_placeholder(bench, local_world):
    bench.grant(allow=local_world.allow, credentials=[{"secret": "api", "hosts": local_world.allow}])
    seen = bench.http.get(f"{local_world.allowed_url}/echo", headers=BEARER).json()
    assert seen["headers"]["Authorization"] == BEARER["Authorization"]
    with pytest.raises(httpx.ProxyError, match="TLS handshake failed"):
        bench.http.get(local_world.allowed_url.replace("http", "https"))


@pytest.mark.parametrize(
    ("target", "host"),
    [("/private", "other.test"), ("/private", "{address}:1"), ("https://other.test/private", "{host}")],
)
def test_a_request_that_names_another_host_is_refused(bench, hosts, target, host):
    host = host.format(host=hosts.host, address=hosts.host.partition(":")[0])
    reply = exchange(bench, hosts.host, f"GET {target} HTTP/1.1\r\nHost: {host}\r\nX-Api-Key: {PLACEHOLDER}\r\n\r\n")
    assert reply.startswith(b"HTTP/1.1 421 Sandlot: This connection is to")


def test_pipelined_requests_are_each_checked(bench, hosts):
    request = f"GET /private HTTP/1.1\r\nHost: {{}}\r\nX-Api-Key: {PLACEHOLDER}\r\n\r\n"
    replies = exchange(bench, hosts.host, request.format(hosts.host) * 2 + request.format("other.test"))
    assert (replies.count(b"welcome"), replies.count(b"HTTP/1.1 421")) == (2, 1)


def test_a_host_that_cannot_be_verified_gets_nothing(hosts):
    with running_proxy() as bench:
        bench.grant(allow=[hosts.host], credentials=[{"secret": "api", "hosts": [hosts.host]}])
        with pytest.raises(httpx.ProxyError, match=r"certificate is not valid.*CA SETTING"):
            bench.http.get(f"https://{hosts.host}/seen", headers=BEARER)


def test_another_sandboxs_placeholder_and_ca_are_of_no_use(http, bench, hosts):
    theirs = placeholder("2", "api", "TOKEN")
    assert http.get("/seen", headers={"X-Api-Key": theirs}).json()["token"] == sha256(theirs)
    with pytest.raises(ssl.SSLCertVerificationError):
        opened(bench, hosts.host, Authority(RING.authority_seed("t", "2", "1")).pem)


def test_an_echo_is_masked_in_the_status_line_the_headers_and_the_body(http):
    reply = http.get("/echo", headers=BEARER)
    assert (reply.reason_phrase, reply.headers["X-Echo"]) == (f"OK {MASK}", MASK)
    assert reply.json()["Authorization"] == f"Bearer {MASK}"
    assert "Host" in reply.json()  # A short value is not masked.
    assert http.get("/pieces", headers=BEARER).text == f"[{MASK}]"
    for user in ("a", "ab", "abc"):
        echoed = http.get("/echo", auth=(user, PLACEHOLDER)).json()["Authorization"]
        assert echoed.count("*") >= len(base64.b64encode(TOKEN.encode())) - 2


def test_a_stream_that_stalls_in_a_word_is_delivered_and_the_rest_of_a_value_is_masked(http):
    with http.stream("GET", "/pieces?wait", headers=BEARER) as reply:
        pieces, text = reply.iter_text(), ""
        while text != f"[{TOKEN[:10]}":
            text += next(pieces)
        http.get("/go-on")
        assert "".join(pieces) == f"{MASK[10:]}]"


@given(st.lists(st.sampled_from([TOKEN, TOKEN[:9], "tok", " ", "\n", "é"])), st.lists(st.integers(1, 40), min_size=1))
def test_masking_does_not_depend_on_where_reads_end(words, sizes):
    text, stream = "".join(words).encode(), MaskedStream(Substitution({b"": Value("api", TOKEN.encode())}))
    output, start = b"", 0
    for size in [*sizes, len(text)]:
        output += stream.feed(text[start : start + size])
        start += size
    assert output + stream.flush() == text.replace(TOKEN.encode(), MASK.encode())


def test_what_is_held_back_does_not_tell_a_right_guess_from_a_wrong_one():
    substitution = Substitution({b"": Value("api", TOKEN.encode())})
    assert {MaskedStream(substitution).feed(b"a " + guess) for guess in (b"tok-01", b"tok-09")} == {b"a "}


def test_a_websocket_gets_the_value_and_is_masked_and_not_buffered(bench, hosts):
    url = f"wss://{hosts.host}/socket"
    with connect(url, proxy=bench.url, ssl=trusting(OWN_CA), additional_headers=BEARER) as channel:
        assert channel.recv(30) == f"you are {MASK}"
        for text in ("ping", PLACEHOLDER, "long" * 100_000):
            channel.send(text)
            assert channel.recv(30) == text


def test_the_end_of_a_connection_is_passed_on(bench, hosts):
    for request in ("/close HTTP/1.1", "/bytes/3 HTTP/1.0", "/bytes/3 HTTP/1.1\r\nConnection: close"):
        reply = exchange(bench, hosts.host, f"GET {request}\r\nHost: {hosts.host}\r\n\r\n")
        assert reply.endswith((b"closing", b"xxx"))


def test_a_client_that_waits_for_100_continue_gets_it(bench, hosts):
    with opened(bench, hosts.host) as connection:
        head = f"POST /seen HTTP/1.1\r\nHost: {hosts.host}\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n"
        connection.sendall(head.encode())
        assert connection.recv(4096).startswith(b"HTTP/1.1 100")
        connection.sendall(b"hi")
        assert connection.recv(4096).startswith(b"HTTP/1.1 200")


def test_an_open_connection_follows_a_rotation_an_outage_and_a_deletion(http, bench, monkeypatch):
    monkeypatch.setattr(secret_cache, "FRESH_SECONDS", -1)

    def ask(secret):
        bench.secrets["api"] = secret
        return http.get("/seen", headers=BEARER)

    assert ask({"TOKEN": b"the first value"}).json()["token"] == sha256("the first value")
    assert ask({"TOKEN": b"the second value"}).json()["token"] == sha256("the second value")
    assert ask(SandlotError("unreachable")).json()["token"] == sha256("the second value")
    deleted = ask(SecretError(Cause.SECRET_NOT_FOUND, "it is gone."))
    assert (deleted.status_code, "it is gone" in deleted.text) == (403, True)
    with pytest.raises(httpx.ProxyError, match="TOKEN has a line break") as refused:
        ask({"TOKEN": b"hush\r\nX-Other: 1"})
    assert "hush" not in str(refused.value)


def test_taking_a_credential_away_cuts_its_connections(bench, hosts):
    with closing(opened(bench, hosts.host)) as connection:
        bench.grant(allow=[hosts.host])
        assert connection.recv(1) == b""
    opened(bench, hosts.host, WORLD_CA.pem).close()
