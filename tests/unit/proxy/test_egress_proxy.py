"""The proxy's own decisions. Internal addresses are only classified, or are listeners of the test's own."""

import select
import socket
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address

import httpx
import pytest

from sandlot.models.hosts import Hosts, covers
from sandlot_proxy import destinations, server
from sandlot_proxy.destinations import Addresses
from support.proxy import RING, running_proxy
from support.waiting import wait_until


@pytest.fixture
def bench():
    with running_proxy() as running:
        yield running


def connect_to(authority):
    return f"CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n\r\n"


def first_line(connection):
    with connection, connection.makefile() as reply:
        return reply.readline()


@pytest.mark.parametrize(
    ("entries", "wanted", "covered"),
    [
        (["example.com"], "EXAMPLE.com.:443", True),
        (["example.com"], "example.com:22", False),
        (["example.com"], "www.example.com", False),
        (["example.com:80", "example.com:443"], "example.com", True),
        (["*.example.com"], "a.b.example.com", True),
        (["*.example.com"], "*.b.example.com", True),
        (["*.example.com"], "example.com", False),
        (["*.example.com"], "badexample.com", False),
        (["*.example.com"], "*", False),
        (["*"], "example.com:8443", True),
        (["*:443"], "*", False),
        (["[2001:db8::1]"], "[2001:DB8:0::1]:80", True),
    ],
)
def test_what_entries_cover(entries, wanted, covered):
    assert covers(entries, Hosts.parse(wanted)) is covered


@pytest.mark.parametrize(
    "address",
    [
        *("10.0.0.1", "172.31.0.1", "192.168.1.1", "127.0.0.1", "0.0.0.0", "169.254.169.254", "100.100.100.200"),
        *("168.63.129.16", "224.0.0.1", "255.255.255.255", "::1", "::", "fe80::1", "fd00:ec2::254", "192.0.2.1"),
        *("::ffff:10.0.0.1", "::10.0.0.1", "34.118.224.1", "64:ff9b::a9fe:a9fe", "2002:7f00:1::"),
    ],
)
def test_an_internal_address_is_refused_unless_opened(address, monkeypatch):
    monkeypatch.setattr(destinations, "_is_this_machine", lambda _: False)
    assert not Addresses([], ["192.0.2.0/24"], "").permits(ip_address(address))
    assert Addresses(["0.0.0.0/0", "::/0"], [], "").permits(ip_address(address))


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "[::ffff:127.0.0.1]", "2130706433", "127.1"])
def test_a_star_does_not_open_loopback(bench, host):
    bench.grant(allow=["*"])
    with socket.create_server(("127.0.0.1", 0)) as server:
        reply = first_line(bench.send(connect_to(f"{host}:{server.getsockname()[1]}")))
        assert reply.startswith("HTTP/1.1 403")
        assert "An admin can open its range with SETTING" in reply
        assert not select.select([server], [], [], 0)[0]


def test_it_connects_to_the_address_that_it_checked(bench, local_world, monkeypatch):
    address, port = local_world.allow[0].split(":")
    answers, real = iter([address]), socket.getaddrinfo

    def rebinding(host, *args, **options):
        return real(next(answers, "127.0.0.1") if host in ("moving.test", b"moving.test") else host, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", rebinding)
    bench.grant(allow=[f"moving.test:{port}"])
    assert [bench.http.get(f"http://moving.test:{port}/data.json").status_code for _ in range(2)] == [200, 403]


def test_only_the_status_grants(bench, local_world):
    bench.grant()
    assert bench.http.get(local_world.allowed_url).status_code == 403


def test_a_credential_works_only_for_its_own_sandbox(bench, local_world):
    bench.grant(allow=local_world.allow)
    own, request = RING.egress_credential("t", "box", "1"), connect_to(local_world.allow[0])
    assert first_line(bench.send(f"{own}\n{request}", bench.port)).startswith("HTTP/1.1 200")
    for line in (RING.egress_credential("t", "other", "2").replace("other 2", "box 1"), "t box 1 ", "é", "x" * 70_000):
        assert "credential" in first_line(bench.send(f"{line}\n{request}", bench.port))


@pytest.mark.parametrize("change", [{"phase": "Failed", "allow": ["*"]}, {"allow": ["example.com"]}])
def test_a_tunnel_closes_with_its_allowance(bench, local_world, change):
    bench.grant(allow=local_world.allow)
    with bench.send(connect_to(local_world.allow[0])) as tunnel:
        assert tunnel.recv(1024).startswith(b"HTTP/1.1 200")
        bench.grant(allow=["*"])
        tunnel.sendall(b"HEAD / HTTP/1.1\r\n\r\n")
        assert tunnel.recv(1024).startswith(b"HTTP/1.1 200")
        bench.grant(**change)
        assert tunnel.recv(1024) == b""


def test_a_sandbox_has_only_so_many_connections(bench, local_world, monkeypatch):
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 1)
    bench.grant(allow=local_world.allow)
    with bench.send(connect_to(local_world.allow[0])) as tunnel:
        assert tunnel.recv(1024).startswith(b"HTTP/1.1 200")
        assert bench.http.get(local_world.allowed_url).status_code == 429


@pytest.mark.parametrize(
    "request_text",
    [
        "nonsense\r\n\r\n",
        connect_to("no-port.test"),
        connect_to("*:80"),
        connect_to("[::1:80"),
        "GET ftp://allowed.test/ HTTP/1.1\r\nHost: x\r\n\r\n",
        "GET http://[/ HTTP/1.1\r\nHost: x\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: " + "x" * 300_000,
    ],
    ids=lambda text: text[:20],
)
def test_a_malformed_request_gets_a_clean_error(bench, request_text):
    bench.grant(allow=["*"])
    assert first_line(bench.send(request_text)).startswith(("HTTP/1.1 400 Sandlot: ", "HTTP/1.1 431 Sandlot: "))


def test_a_host_that_is_down_is_not_called_refused(bench):
    bench.grant(allow=["*"])
    with socket.socket() as unused:
        unused.bind(("127.77.0.12", 0))
        reply = bench.http.get(f"http://127.77.0.12:{unused.getsockname()[1]}/")
    assert (reply.status_code, "is allowed, but it refuses" in reply.text) == (502, True)


def test_a_tenant_has_only_so_many_connections(local_world):
    with running_proxy(egress_connections=1) as bench:
        bench.grant(allow=local_world.allow)
        with bench.send(connect_to(local_world.allow[0])) as tunnel:
            assert tunnel.recv(1024).startswith(b"HTTP/1.1 200")
            assert "egressConnections" in bench.http.get(local_world.allowed_url).text


def test_a_tunnel_goes_on_while_the_proxy_drains(bench, local_world):
    bench.grant(allow=local_world.allow)
    with ThreadPoolExecutor() as threads, bench.send(connect_to(local_world.allow[0])) as tunnel:
        assert tunnel.recv(1024).startswith(b"HTTP/1.1 200")
        draining = threads.submit(bench.call, bench.proxy.close(drain_seconds=600))
        wait_until(draining.running)
        for _ in range(3):
            tunnel.sendall(b"HEAD / HTTP/1.1\r\n\r\n")
            assert tunnel.recv(1024).startswith(b"HTTP/1.1 200")
        assert not draining.done()
    draining.result()


@pytest.mark.parametrize(
    ("allow", "ports"),
    [
        (["a.test", "b.test:22"], {"listed": [80, 443], "any": False}),
        (["A.test:5432", "*.test:22"], {"listed": [22, 5432], "any": False}),
        (["*", "a.test:6543", "*:7000"], {"listed": [80, 443, 6543, 7000], "any": True}),
    ],
)
def test_a_lookup_gives_the_allowed_ports_and_asks_no_name_server(bench, monkeypatch, allow, ports):
    asked, real = [], socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *rest: asked.append(host) or real(host, *rest))
    bench.grant(allow=allow)
    assert httpx.get(f"{bench.url}/names/a.Test.", trust_env=False).json() == ports
    assert set(asked) <= {"127.0.0.1"}


def test_a_lookup_of_another_name_is_refused(bench):
    bench.grant(allow=["a.test"], packages=True)
    refusal = httpx.get(f"{bench.url}/names/B.test", trust_env=False)
    assert (refusal.status_code, refusal.headers["Sandlot-Refused-Host"]) == (403, "b.test")
    assert "add 'b.test' to the sandbox's network.allow" in refusal.text
    assert httpx.get(f"{bench.url}/names/*.test", trust_env=False).status_code == 400
