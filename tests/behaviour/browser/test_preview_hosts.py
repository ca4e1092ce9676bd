"""With a preview domain, each preview has a host of its own."""

import asyncio
import re
import socket
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import urlsplit

import e2b
import httpx
import pytest
from mcp import Client
from playwright.sync_api import expect
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from sandlot import Sandbox
from support.audit import audit_lines
from support.control_plane import create_key, keys, logs_of, upgraded
from support.fixtures.e2b import e2b_options
from support.fixtures.gateway import SANDLOT, Gateway, serve
from support.host_chromium import host_chromium
from support.programs import previewed_app
from support.programs.previewed_app import PORT
from support.replies import problem
from support.tenant import unique
from support.tools import npm_project
from support.waiting import wait_until

DOMAINS = {"local": "localhost", "cluster": "previews.test"}
ON_THE_CLUSTER = pytest.param("cluster", marks=[pytest.mark.cluster, pytest.mark.alone, pytest.mark.thorough])


@pytest.fixture(scope="module", params=["local", ON_THE_CLUSTER])
def gateway(request, tmp_path_factory):
    if request.param == "local":
        with serve(tmp_path_factory.mktemp("serve"), "--preview-domain", "LocalHost.") as gateway:
            yield gateway
    else:
        with upgraded(request.getfixturevalue("cluster"), gateway={"previewDomain": DOMAINS["cluster"]}):
            yield request.getfixturevalue("cluster_gateway")


@pytest.fixture(scope="module")
def web(gateway):
    """A client, and wildcard DNS for this process."""
    look_up, suffix, address = socket.getaddrinfo, f".{DOMAINS[gateway.fleet]}", urlsplit(gateway.url).hostname

    def with_the_wildcard(host, *rest, **more):
        return look_up(address if host.endswith(suffix) else host, *rest, **more)

    with pytest.MonkeyPatch.context() as patch, httpx.Client(trust_env=False, timeout=60) as client:
        patch.setattr(socket, "getaddrinfo", with_the_wildcard)
        yield client


@contextmanager
def with_the_app(gateway, **options):
    with gateway.create(**options) as box:
        box.files.upload(previewed_app.__file__, "/tmp/app.py")
        box.start("python3 /tmp/app.py", port=PORT)
        yield box


@pytest.fixture(scope="module")
def box(gateway):
    with with_the_app(gateway, template="dev", wait=600) as box:
        yield box


@pytest.fixture(scope="module")
def other_box(gateway):
    with with_the_app(gateway) as box:
        yield box


@pytest.fixture(scope="module")
def url(box):
    return box.url(PORT)


@pytest.fixture(scope="module")
def browser(gateway, tmp_path_factory):
    # Chromium resolves names under localhost by itself.
    rule = f"--host-resolver-rules=MAP *.{DOMAINS['cluster']} {urlsplit(gateway.url).hostname}"
    with host_chromium(tmp_path_factory.mktemp("chromium"), rule) as browser:
        yield browser


def socket_at(url):
    return connect(url.replace("http", "ws", 1) + "socket", subprotocols=["chat"], proxy=None)


def test_vites_hot_reload_works(box, browser, tmp_path):
    with tarfile.open(tmp_path / "app.tar", "w") as archive:
        archive.add(npm_project("vite_app", tmp_path), "app")
    box.files.upload(tmp_path / "app.tar", "app.tar")
    box.start("tar -xf app.tar && cd app && exec node_modules/.bin/vite", port=5173)
    page, url = browser.new_page(), box.url(5173)
    with (
        page.expect_websocket(timeout=60_000) as opened,
        page.expect_console_message(lambda message: message.text == "[vite] connected.", timeout=60_000),
    ):
        page.goto(url)
    assert urlsplit(opened.value.url).netloc == urlsplit(url).netloc
    expect(page.get_by_role("heading")).to_have_text("before", timeout=60_000)
    page.evaluate("window.wasNotReloaded = true")
    box.exec("sed -i s/before/after/ app/main.js")
    expect(page.get_by_role("heading")).to_have_text("after", timeout=60_000)
    assert page.evaluate("window.wasNotReloaded")


STORE = """async (name) => {
  document.cookie = `script-${name}=1; path=/`;
  await fetch(`/headers?set-cookie=header-${name}=1;Path=/;Domain=${location.hostname.replace(/^[^.]+/, "")}`);
  localStorage[name] = sessionStorage[name] = 1;
  await new Promise((done) => (indexedDB.open(name).onsuccess = done));
}"""
STORED = """async () => ({
  cookies: document.cookie,
  sent: (await (await fetch("/")).json()).headers.cookie,
  storage: [...Object.keys(localStorage), ...Object.keys(sessionStorage)],
  databases: (await indexedDB.databases()).map(({ name }) => name),
})"""


def test_two_sandboxes_pages_see_none_of_each_others_cookies_or_storage(browser, url, other_box):
    page, urls = browser.new_page(), {"one": url, "two": other_box.url(PORT)}
    for name, url in urls.items():
        page.goto(f"{url}page")
        page.evaluate(STORE, name)
    for name, url in urls.items():
        page.goto(f"{url}page")
        cookies = f"script-{name}=1; header-{name}=1"
        expected = {"cookies": cookies, "sent": cookies, "storage": [name, name], "databases": [name]}
        assert page.evaluate(STORED) == expected


def test_every_way_to_ask_gives_the_root_of_a_host(gateway, box, web, url):
    async def through_mcp():
        async with Client(box.url("mcp")) as client:
            return (await client.call_tool("get_preview_url", {"port": PORT})).content[0].text

    printed = subprocess.check_output([SANDLOT, "url", box.name, str(PORT)], env=gateway.env, text=True)
    with ThreadPoolExecutor() as pool:  # Playwright has this thread's event loop.
        from_tool = pool.submit(asyncio.run, through_mcp()).result()
    for given in (url, printed.strip(), from_tool.split()[0]):
        assert re.fullmatch(rf"http://[a-z2-7]{{62}}\.{DOMAINS[gateway.fleet]}:\d+/", given)
        assert web.get(given).json()["path"] == "/"


def test_every_path_is_the_apps_and_the_api_key_stays_outside(gateway, web, url):
    for path in ("/api/v1/sandboxes", "/p/ticket/a", "/p/ticket", "/run_code", "/a%2Fb?c=%20"):
        seen = web.get(url[:-1] + path, headers={"Authorization": f"Bearer {gateway.api_key}"}).json()
        assert (seen["path"], seen["headers"]["host"]) == (path, f"localhost:{PORT}")
        assert not {"authorization", "x-forwarded-prefix"} & set(seen["headers"])
    assert "API key" in problem(web.get(url, params={"token": gateway.api_key}), 422)


def test_the_apis_port_serves_no_preview(gateway, web, url):
    assert "API key" in problem(web.get(f"{gateway.url}/page", headers={"Host": urlsplit(url).netloc}), 401)


def test_a_host_is_exact_except_for_its_case_and_a_final_dot(web, url):
    host = urlsplit(url).hostname
    assert web.get(url, headers={"Host": f"{host.upper()}.:80"}).is_success
    changed = [host[:place] + "ab"[host[place] == "a"] + host[place + 1 :] for place in (0, 18, 35, 61)]
    for other in (*changed, host[1:], f"a.{host}", f"{host}.test", host.partition(".")[2], "é".encode()):
        assert web.get(url, headers={"Host": other}).status_code == 401, other


@pytest.mark.parametrize(
    ("name", "sent", "expected"),
    [
        ("location", "/a", "/a"),
        ("location", f"http://localhost:{PORT}//a", "{url}/a"),
        ("set-cookie", "a=1; DOMAIN = test; Path=/admin", "a=1; Path=/admin"),
        ("service-worker-allowed", "/", "/"),
        ("referrer-policy", "unsafe-url", "same-origin"),
        ("origin-agent-cluster", "?0", "?1"),
        ("clear-site-data", '"storage"', '"storage"'),
        ("clear-site-data", '"cookies"', None),
        ("clear-site-data", '"*"', None),
    ],
)
def test_a_reply_affects_only_its_own_host(web, url, name, sent, expected):
    reply = web.get(f"{url}headers", params={name: sent})
    assert reply.headers.get(name) == (expected and expected.format(url=url))


def test_expiry_refuses_new_connections_and_closes_open_ones(box, web):
    brief = box.url(PORT, ttl_seconds=2)
    with socket_at(brief) as opened, pytest.raises(ConnectionClosed) as closed:
        opened.recv(30)
    assert closed.value.rcvd.code == 1008
    assert "expired" in problem(web.get(brief), 401)


def test_e2bs_get_host_works_and_cannot_be_guessed_from_the_name(gateway, box, other_box, web):
    same, other = (e2b.Sandbox.connect(each.name, **e2b_options(gateway)) for each in (box, other_box))
    host, secret = same.get_host(PORT), same.sandbox_id.removeprefix(box.name)
    assert re.fullmatch(rf"[a-z0-9-]{{1,63}}\.{DOMAINS[gateway.fleet]}:\d+", host)
    assert web.get(f"http://{host}/a").json()["path"] == "/a"
    with socket_at(f"http://{host}/") as opened:
        opened.send("hello")
        assert opened.recv(30) == "hello"
    for guess in ("", other.sandbox_id.removeprefix(other_box.name)):
        assert web.get(f"http://{host.replace(secret, guess)}/").status_code == 401
    assert "E2B_SANDBOX_URL" in problem(web.get(f"http://{same.get_host(49983)}/health"), 501)

    assert same.commands.run("echo hello").stdout == "hello\n"
    assert same.get_info().sandbox_id == same.sandbox_id
    assert e2b.Sandbox.connect(same.sandbox_id, **e2b_options(gateway)).get_host(PORT) == host
    assert same.sandbox_id in [info.sandbox_id for info in e2b.Sandbox.list(**e2b_options(gateway)).next_items()]


@pytest.mark.thorough
def test_an_e2b_sandbox_without_public_traffic_needs_its_token_and_stays_paused(gateway, box, web):
    options = e2b_options(gateway)
    with e2b.Sandbox.create("python", network={"allow_public_traffic": False}, **options) as private:
        same = Sandbox.connect(private.sandbox_id.rpartition("--")[0], **gateway.access)
        same.files.upload(previewed_app.__file__, "/tmp/app.py")
        same.start("python3 /tmp/app.py", port=PORT)

        def visit(token):
            return web.get(f"http://{private.get_host(PORT)}/", headers={"E2B-Traffic-Access-Token": token})

        assert private.get_info().network["allow_public_traffic"] is False
        assert "no public traffic" in problem(visit(""), 401)
        assert "another sandbox" in problem(visit(e2b.Sandbox.connect(box.name, **options).traffic_access_token), 401)
        assert "e2b-traffic-access-token" not in visit(private.traffic_access_token).json()["headers"]
        private.pause()
        assert "is paused" in visit(private.traffic_access_token).json()["detail"]
        assert "did not survive the pause" in problem(web.get(same.url(PORT)), 502)
    assert same.name not in gateway.names()


def test_a_host_does_not_open_a_later_sandbox_of_the_same_name(gateway, web):
    with e2b.Sandbox.create("python", network={"allow_public_traffic": True}, **e2b_options(gateway)) as first:
        name = first.sandbox_id.rpartition("--")[0]
        urls = Sandbox.connect(name, **gateway.access).url(PORT), f"http://{first.get_host(PORT)}/"
        assert [web.get(url).json()["code"] for url in urls] == ["port_closed"] * 2
    with gateway.create(name=name):
        e2b.Sandbox.connect(name, **e2b_options(gateway))
        assert [web.get(url).status_code for url in urls] == [404, 401]


def test_the_logs_have_each_visit_and_no_host(request, gateway, box, web, url):
    def logs():
        if gateway.state:
            return (gateway.state / "audit.log").read_text() + (gateway.state.parent / "serve.log").read_text()
        return logs_of(request.getfixturevalue("cluster"), "gateway") + "\n"

    same, visit = e2b.Sandbox.connect(box.name, **e2b_options(gateway)), {"X-Request-Id": unique("visit")}
    same.get_info()
    for address in (url, f"http://{same.get_host(PORT)}/"):
        web.get(f"{address}healthz", headers=visit)
    facts = {"requestId": visit["X-Request-Id"], "action": "visit_preview", "sandbox": box.name, "port": PORT}
    wait_until(lambda: len(audit_lines(logs(), **facts)) == 2, "both visits' lines")
    assert not re.search(f"{urlsplit(url).hostname[:62]}|{same.sandbox_id}", logs())


@pytest.mark.parametrize("gateway", [ON_THE_CLUSTER], indirect=True)
def test_revoking_a_key_ends_its_hosts_and_no_others(gateway, cluster, box, web):
    def hosts_from(gateway):
        from_e2b = e2b.Sandbox.connect(box.name, **e2b_options(gateway)).get_host(PORT)
        return Sandbox.connect(box.name, **gateway.access).url(PORT), f"http://{from_e2b}/"

    name = unique("revoked")
    revoked = hosts_from(Gateway("cluster", gateway.url, create_key(cluster, cluster.namespace, name)))
    with socket_at(revoked[0]) as one, socket_at(revoked[1]) as two:
        keys(cluster, "revoke", name)
        for opened in (one, two):
            with pytest.raises(ConnectionClosed, match="1008"):
                opened.recv(30)
    for url in revoked:
        wait_until(lambda url=url: all(web.get(url).status_code == 401 for _ in range(10)), "each replica to refuse")
    assert all(web.get(url).is_success for url in hosts_from(gateway))
