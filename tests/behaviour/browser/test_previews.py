"""Preview URLs, and the tickets in them."""

import base64
import gzip
import hashlib
import os
from urllib.parse import urlsplit

import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from sandlot import InvalidRequestError
from support.programs import previewed_app
from support.programs.previewed_app import PORT
from support.replies import problem
from support.waiting import wait_until


@pytest.fixture(scope="module")
def web():
    with httpx.Client(trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture(scope="module")
def url(box, web):
    box.files.upload(previewed_app.__file__, "/tmp/app.py")
    pid = box.exec("python3 /tmp/app.py >/dev/null 2>&1 & echo $!").stdout
    url = box.url(PORT)
    wait_until(lambda: web.get(url).is_success, "the app to listen")
    yield url
    box.exec(f"kill {pid}")


def socket_at(url, **options):
    return connect(url.replace("http", "ws", 1) + "socket", subprotocols=["chat"], proxy=None, **options)


def test_a_request_arrives_as_a_visit_to_localhost_without_the_api_key(gateway, web, url):
    seen = web.get(f"{url}a%20b/%2F?q=%C3%A9", headers={"Authorization": "Bearer sandlot_secret"}).json()
    assert seen["path"] == "/a%20b/%2F?q=%C3%A9"
    assert seen["headers"]["host"] == f"localhost:{PORT}"
    assert "authorization" not in seen["headers"]
    data = os.urandom(3_000_000)
    assert web.post(url, content=data).text == hashlib.sha256(data).hexdigest()


def basic(credentials):
    return "Basic " + base64.b64encode(credentials.encode()).decode()


def test_the_api_key_stays_outside_however_it_is_sent(gateway, web, url):
    key = gateway.api_key
    forms = [f"Bearer {key}", f"bearer   {key}", key, basic(f"user:{key}"), basic(f"{key}:"), basic(key)]
    others = [("X-Api-Key", key), ("Cookie", f"a=1; key={key}"), ("Proxy-Authorization", f"Bearer {key}")]
    for name, value in [*(("Authorization", form) for form in forms), *others]:
        assert name.lower() not in web.get(url, headers={name: value}).json()["headers"], value
    twice = [("Authorization", "Bearer mine"), ("Authorization", f"Bearer {key}")]
    assert web.get(url, headers=twice).json()["headers"]["authorization"] == "Bearer mine"
    assert "API key" in problem(web.get(url, params={"token": key}), 422)


def test_the_api_key_stays_out_of_a_websockets_handshake(gateway, url):
    with socket_at(url, additional_headers={"Authorization": f"Bearer {gateway.api_key}", "X-Mine": "1"}) as socket:
        socket.send("names")
        names = socket.recv(30).split()
    assert "x-mine" in names
    assert "authorization" not in names


@pytest.mark.parametrize("value", ["Bearer the-apps-own-token", basic("user:password"), "Basic !"])
def test_the_apps_own_authorization_reaches_it(web, url, value):
    assert web.get(url, headers={"Authorization": value}).json()["headers"]["authorization"] == value


def test_origin_referer_and_the_forwarded_address_agree(web, url):
    public, local = urlsplit(url), f"localhost:{PORT}"
    balancer = {"Forwarded": "host=front.test", "X-Forwarded-Port": "443"}
    sent = {"Origin": f"{public.scheme}://{public.netloc}", "Referer": f"{url}form?a=1", **balancer}
    seen = web.get(url, headers=sent).json()["headers"]
    assert seen["origin"] == f"{seen['x-forwarded-proto']}://{seen['x-forwarded-host']}" == f"http://{seen['host']}"
    assert seen["referer"] == f"http://{local}/form?a=1"
    assert not {"forwarded", "x-forwarded-port"} & set(seen)


def test_another_sites_origin_stays_foreign_and_another_previews_ticket_stays_secret(box, web, url):
    seen = web.get(url, headers={"Origin": "https://other.test", "Referer": box.url(9)}).json()["headers"]
    assert (seen["origin"], seen["x-forwarded-host"]) == ("https://other.test", urlsplit(url).netloc)
    assert "referer" not in seen


@pytest.mark.parametrize(
    ("name", "sent", "expected"),
    [
        ("location", "http://localhost:{port}?next=/", "{prefix}/?next=/"),
        ("location", "//0.0.0.0:{port}//a", "{prefix}//a"),
        ("location", "http://{public}/a", "{prefix}/a"),
        ("location", "http://{public}{prefix}/a", "{prefix}/a"),
        ("location", "http://localhost:{port}1/a", "http://localhost:{port}1/a"),
        ("location", "../a", "../a"),
        ("content-location", "/a", "{prefix}/a"),
        ("refresh", "0; url=http://127.0.0.1:{port}/a", "0; url={prefix}/a"),
        ("link", "</a>; rel=next, <//other.test/b>; rel=up", "<{prefix}/a>; rel=next, <//other.test/b>; rel=up"),
        ("set-cookie", "a=/; domain=localhost; path=/admin; HttpOnly", "a=/; Path={prefix}/admin; HttpOnly"),
        ("set-cookie", "a=1; Path={prefix}", "a=1; Path={prefix}"),
        ("set-cookie", "__Host-a=1; Path=/; Secure", "__Host-a=1; Path=/; Secure"),
        ("referrer-policy", "unsafe-url", "same-origin"),
    ],
)
def test_the_servers_own_addresses_are_translated_in_its_headers(web, url, name, sent, expected):
    parts = {"port": PORT, "public": urlsplit(url).netloc, "prefix": urlsplit(url).path.rstrip("/")}
    reply = web.get(f"{url}headers", params={name: sent.format(**parts)})
    assert reply.headers[name] == expected.format(**parts)


def test_a_preview_of_a_paused_sandbox_says_that_its_server_is_gone(fresh_box, web):
    url = fresh_box.url(PORT)
    assert "pause" not in web.get(url, headers={"Accept": "text/html"}).text
    fresh_box.pause()
    page = web.get(url, headers={"Accept": "text/html"})
    assert (page.status_code, page.headers["content-type"]) == (502, "text/html; charset=utf-8")
    assert "did not survive the pause" in page.text
    assert "did not survive the pause" in problem(web.get(url), 502, "port_closed")


def test_gzip_and_two_cookies_pass_intact(web, url):
    with web.stream("GET", f"{url}zipped") as reply:
        assert b"".join(reply.iter_raw()) == gzip.compress(b"zipped", mtime=0)
    assert reply.headers.get_list("set-cookie") == ["a=1", f"b=2; Path={urlsplit(url).path}"]


def test_an_event_stream_is_not_held_back(box, web, url):
    with web.stream("GET", f"{url}events") as reply:
        lines = filter(None, reply.iter_lines())
        assert next(lines) == "data: first"
        box.files.write("/tmp/first-heard", "")
        assert list(lines) == ["data: second"]


def test_a_websocket_passes_text_bytes_and_its_end(url):
    with socket_at(url) as socket:
        assert socket.subprotocol == "chat"
        for message in ("é", b"\xff"):
            socket.send(message)
            assert socket.recv(30) == message
        socket.send("die")
        with pytest.raises(ConnectionClosed) as closed:
            socket.recv(30)
    assert closed.value.rcvd.code == 1011


def test_redirects_and_absolute_paths_stay_in_the_preview(web, url):
    assert web.get(f"{url}moved", follow_redirects=True).json()["path"] == "/here"
    asset = httpx.URL(url).join("/static/app.js")
    assert web.get(asset, headers={"Referer": url}, follow_redirects=True).json()["path"] == "/static/app.js"
    assert web.get(asset).status_code == 401


def test_a_closed_port_and_a_server_that_is_not_http_are_named(box, web, url):
    closed = web.get(box.url(9))
    assert (closed.status_code, closed.json()["detail"]) == (502, "Nothing in the sandbox listens on port 9.")
    assert web.get(f"{url}garbage").json()["code"] == "bad_upstream"


def test_previews_and_the_api_do_not_share_an_origin(gateway, web, url):
    assert urlsplit(url).netloc != urlsplit(gateway.url).netloc
    key = {"Authorization": f"Bearer {gateway.api_key}"}
    assert web.get(httpx.URL(url).join("/api/v1/sandboxes"), headers=key).status_code == 401
    assert web.get(gateway.url + urlsplit(url).path, headers=key).status_code == 404


def ticket_in(url):
    return max(url.split("/"), key=len)


def test_a_ticket_opens_only_its_own_sandbox_and_purpose(gateway, box, web, url):
    preview, screen = ticket_in(url), ticket_in(box.url("vnc"))
    forged = preview[:20] + ("A" if preview[20] != "A" else "B") + preview[21:]
    refused = [url.replace(preview, other) for other in (screen, forged, "x")] + [
        f"{gateway.url}/s/{box.name}/t/{preview}/vnc/",
        f"{gateway.url}/s/{box.name}/t/{screen}/cdp/json/version",
        f"{gateway.url}/s/{box.name}/t/{screen}/v1/sandbox",
        f"{gateway.url}/s/another/t/{screen}/vnc/",
    ]
    assert [web.get(one).status_code for one in refused] == [401] * len(refused)
    assert web.get(box.urls.api, headers={"Authorization": f"Bearer {screen}"}).status_code == 401


def test_a_ticket_does_not_open_a_later_sandbox_of_the_same_name(gateway, web):
    with gateway.create() as first:
        url = first.url(PORT)
    with gateway.create(name=first.name):
        assert web.get(url).json()["code"] == "sandbox_not_found"


def test_expiry_refuses_new_connections_and_closes_open_ones(box, web, url):
    brief = box.url(PORT, ttl_seconds=3)
    with socket_at(brief) as socket, pytest.raises(ConnectionClosed) as closed:
        socket.recv(30)
    assert closed.value.rcvd.code == 1008
    assert "expired" in web.get(brief).json()["detail"]
    with pytest.raises(InvalidStatus, match="401"):
        socket_at(brief)


@pytest.mark.parametrize("what", [0, 70_000, "preview", "ssh"])
def test_a_bad_ticket_request_is_refused(box, what):
    with pytest.raises(InvalidRequestError, match=r"port|purpose"):
        box.url(what)
