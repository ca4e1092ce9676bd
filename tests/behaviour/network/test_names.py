"""A client that knows no proxy reaches an allowed host by its name, and no other."""

import json
import subprocess
import sys

import pytest

from support.fixtures.world_server import DATA
from support.images import entry, folder, image, layer, standard_layer
from support.replies import success
from support.waiting import wait_until

TALK = """
import socket

def talk(host, port):
    with socket.create_connection((host, port), 30) as connection:
        greeting = connection.recv(6)
        connection.sendall(b"there")
        connection.shutdown(socket.SHUT_WR)
        return (greeting + connection.makefile("rb").read()).decode()
"""
WHOLE_TALK = "hello there bye"
SEND_A_QUERY = """
import socket, sys
with socket.socket(type=socket.SOCK_DGRAM) as client:
    client.settimeout(1)
    client.connect((sys.argv[1], int(sys.argv[2])))
    client.send(b"id\\1\\0\\0\\1\\0\\0\\0\\0\\0\\0\\1a\\4test\\0\\0\\1\\0\\1")
    client.recv(512)
"""


@pytest.fixture(scope="module")
def box(named):
    with named.create(template="dev", wait=600) as sandbox:
        yield sandbox


@pytest.fixture
def run(box, echo):
    """Run code with an allow-list, in which `{port}` is the echo server's."""

    def run(allow, code):
        box.update(network={"allow": [host.format(port=echo.port) for host in allow]})
        return box.python(TALK + code, vars(echo), timeout=280)

    return run


def value(result):
    assert result.ok, result
    return result.result


def refused_hosts(gateway, box):
    return {
        each["host"]: each["count"] for each in success(gateway.http.get(f"/sandboxes/{box.name}/refusals"))["items"]
    }


def test_a_bare_socket_reaches_a_server_that_speaks_first_and_can_close_its_half(run):
    code = "result = [talk(host, port) for host in ('allowed.test', 'Allowed.TEST', 'allowed.test.')]"
    assert value(run(["allowed.test:{port}"], code)) == [WHOLE_TALK] * 3


def test_nodes_fetch_works_without_the_proxys_variables(box, web_host):
    box.update(network={"allow": [web_host]})
    script = "fetch(process.argv[1]).then(reply => reply.text()).then(console.log)"
    node = ["env", "-i", box.exec("command -v node").stdout.strip(), "-e", script]
    assert json.loads(box.exec([*node, f"http://{web_host}/data.json"]).stdout) == DATA
    refused = box.exec([*node, "http://other.test/"])
    assert "ENOTFOUND" in refused.stderr
    assert refused.error.type == "NetworkRefused"


@pytest.mark.thorough_on_cluster
def test_many_connections_and_a_large_transfer_cross_whole(run):
    code = """
import os
from concurrent.futures import ThreadPoolExecutor
pool, sent = ThreadPoolExecutor(40), os.urandom(5_000_000)
talks = set(pool.map(talk, ["allowed.test"] * 40, [port] * 40))
connection = socket.create_connection(("allowed.test", port))
received = pool.submit(connection.makefile("rb").read)
connection.sendall(sent)
connection.shutdown(socket.SHUT_WR)
result = [*talks, received.result() == b"hello " + sent + b" bye"]
"""
    assert value(run(["allowed.test:{port}"], code)) == [WHOLE_TALK, True]


def test_a_name_that_is_not_allowed_fails_and_is_among_the_refusals(named, box, run):
    result = run(["allowed.test"], "talk('Secret.other.test', 5432)")
    assert result.error.type == "gaierror"
    # A resolver that had waited in vain would say "Temporary failure".
    assert "Name or service not known" in result.error.message
    assert "add 'secret.other.test' to the sandbox's network.allow" in result.error.message
    assert refused_hosts(named, box)["secret.other.test"] == 1


def test_a_port_that_is_not_allowed_is_reset_and_is_among_the_refusals(named, box, run, echo):
    result = run(["allowed.test"], "talk('allowed.test', common_port)")
    assert result.error.type == "ConnectionResetError"
    assert f"add 'allowed.test:{echo.common_port}' to" in result.error.message
    assert f"allowed.test:{echo.common_port}" in refused_hosts(named, box)


def test_a_name_with_a_private_address_is_refused(named_local_gateway):
    with named_local_gateway.create(network={"allow": ["*"]}) as box:
        assert "is refused: it is a private" in box.python(TALK + "talk('private.test', 80)").error.message
        assert refused_hosts(named_local_gateway, box) == {"private.test": 1}


@pytest.mark.thorough_on_cluster
def test_a_host_that_does_not_exist_is_named_in_the_result_but_is_no_refusal(named, box, run):
    result = run(["*.test"], "talk('missing.test', 80)")
    assert "missing.test is allowed, but that name does not resolve" in result.error.message
    assert "missing.test" not in refused_hosts(named, box)


@pytest.mark.thorough_on_cluster
def test_a_star_opens_the_common_ports_and_those_listed_beside_it(run):
    code = "result = [talk('allowed.test', each) for each in (common_port, port)]"
    assert value(run(["*", "*:{port}"], code)) == [WHOLE_TALK] * 2


def test_a_change_applies_at_once_to_an_address_that_a_client_has_kept(run):
    address = value(run(["allowed.test:{port}"], "result = socket.gethostbyname('allowed.test')"))
    assert "may not reach allowed.test:" in run([], f"talk({address!r}, port)").error.message
    assert run([], "talk('allowed.test', port)").error.type == "gaierror"
    assert value(run(["allowed.test:{port}"], f"result = talk({address!r}, port)")) == WHOLE_TALK


@pytest.mark.thorough_on_cluster
def test_a_server_of_the_sandboxs_own_shares_its_port_and_gets_only_its_own_connections(run):
    code = """
def serve_and_talk(address, family):
    with socket.create_server((address, port), family=family, dualstack_ipv6=family == socket.AF_INET6) as own:
        socket.create_connection(("127.0.0.1", port)).close()
        own.accept()
        return talk("allowed.test", port)

result = [serve_and_talk(*each) for each in (("0.0.0.0", 2), ("::", socket.AF_INET6), ("127.0.0.1", 2))]
"""
    assert value(run(["allowed.test:{port}"], code)) == [WHOLE_TALK] * 3


@pytest.mark.thorough_on_cluster
def test_a_server_of_the_sandboxs_own_gets_no_connection_to_a_port_that_is_not_listed(run):
    code = "own = socket.create_server(('', other_port))\nresult = talk('allowed.test', other_port)"
    assert "may not reach allowed.test:" in run(["allowed.test"], code).error.message
    assert value(run(["*"], code)) == WHOLE_TALK


@pytest.mark.thorough_on_cluster
def test_a_server_that_cannot_share_an_allowed_port_fails_the_lookup_with_the_reason(run):
    code = "own = socket.socket()\nown.bind(('', 7001))\nown.listen()\ntalk('allowed.test', 7001)"
    assert "holds port 7001 on all addresses. Set SO_REUSEADDR" in run(["allowed.test:7001"], code).error.message


@pytest.mark.thorough_on_cluster
def test_a_name_server_of_the_sandboxs_own_has_the_port_while_it_runs(run):
    code = """
with socket.socket(type=socket.SOCK_DGRAM) as own:
    own.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    own.bind(("127.0.0.1", 53))
    socket.socket(type=socket.SOCK_DGRAM).sendto(b"mine", ("127.0.0.1", 53))
    result = [own.recv(9).decode()]
result.append(talk("allowed.test", port))
"""
    assert value(run(["allowed.test:{port}"], code)) == ["mine", WHOLE_TALK]


def test_incidental_and_malformed_queries_are_no_refusals(named, box, run):
    code = """
import contextlib, os
for packet in (b"", b"short", bytes(12), bytes(5) + b"\\1" + bytes(6) + b"\\xc0\\x0c", os.urandom(2000)):
    socket.socket(type=socket.SOCK_DGRAM).sendto(packet, ("127.0.0.1", 53))
for look_up in (lambda: socket.gethostbyaddr("203.0.113.7"), lambda: socket.getaddrinfo("a.test", 1, socket.AF_INET6)):
    with contextlib.suppress(OSError):
        print("found", look_up())
socket.getfqdn()
print(socket.gethostbyname("app.localhost"), socket.gethostbyname("sandbox."))
socket.getaddrinfo("allowed.test", port, socket.AF_INET, flags=socket.AI_ADDRCONFIG)
raise ValueError("its own")
"""
    before = refused_hosts(named, box)
    result = run(["allowed.test"], code)
    assert (result.stdout, result.error.message) == ("127.0.0.1 127.0.0.1\n", "its own")
    assert refused_hosts(named, box) == before


def test_no_query_leaves_the_sandbox(box, run, remote, echo):
    """No name server knows this name, so none was asked. Nor can code ask one itself."""
    assert value(run(["*"], "result = socket.gethostbyname('a.secret.invalid')")).startswith("127.")
    assert box.exec("grep -v '^nameserver 127.0.0.1$' /etc/resolv.conf").stdout == ""
    query = ["-c", SEND_A_QUERY, remote.address, str(echo.udp_port)]
    subprocess.run([*remote.prefix, sys.executable, *query], check=True)
    assert box.exec(["python3", *query]).stderr.splitlines()[-1].startswith(("TimeoutError", "ConnectionRefusedError"))


@pytest.mark.thorough
def test_a_crawler_takes_a_bounded_number_of_sockets_and_no_address_twice(run):
    code = """
from concurrent.futures import ThreadPoolExecutor
kept, addresses = socket.gethostbyname("allowed.test"), []
for round in range(4):
    addresses += ThreadPoolExecutor(20).map(socket.gethostbyname, (f"{round}-{n}.test" for n in range(300)))
    assert talk(kept, port) == talk("allowed.test", common_port)
result = [len({kept, *addresses}), open("/proc/net/tcp").read().count(" 0A ")]
"""
    addresses, listeners = value(run(["*", "allowed.test:{port}"], code))
    assert addresses == 1201
    assert 2000 < listeners < 2060


@pytest.mark.thorough
def test_a_port_that_is_not_allowed_is_soon_free_for_any_server(named):
    with named.create(network={"allow": ["allowed.test"]}) as box:
        bind = "socket.socket().bind(('', 5432))"
        assert not box.python(f"import socket; socket.gethostbyname('allowed.test'); {bind}").ok
        wait_until(lambda: box.python(f"import socket; {bind}").ok, "the port to be free")


@pytest.mark.thorough
@pytest.mark.parametrize("root", [False, True])
def test_it_works_in_an_image_with_its_own_name_server_and_after_a_pause(named, reachable_registry, echo, root):
    settings = layer(folder("etc"), entry("etc/resolv.conf", "search corp.test\nnameserver 127.0.0.11\n"))
    name = reachable_registry.push("own-resolver:1", image(standard_layer("busybox"), settings))
    talk = f"printf there | nc allowed.test {echo.port}"
    with named.create(image=name, root=root, network={"allow": [f"allowed.test:{echo.port}"]}) as box:
        assert box.exec(talk).stdout == WHOLE_TALK
        assert box.exec("nc other.test 80").error.type == "NetworkRefused"
        assert refused_hosts(named, box) == {"other.test": 1}
        box.pause()
        assert box.exec(talk).stdout == WHOLE_TALK
