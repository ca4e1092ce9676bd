"""The mirror in front of a private index, and how the local fleet finds the user's indexes."""

import base64
import json
import os
import re
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sandlot_protocol.egress import URL
from sandlot_proxy.mirror.indexes import Index, default_python_index
from sandlot_proxy.mirror.user_settings import user_sources
from support.proxy import running_proxy

LOGIN = "Basic " + base64.b64encode(b"me:hunter2").decode()
JSON = "application/vnd.pypi.simple.v1+json"
WHEEL = "demo-1.0-py3-none-any.whl"


class PrivateIndex(BaseHTTPRequestHandler):
    def do_GET(self):
        status, kind, body = 404, "text/plain", b""
        if self.headers["Authorization"] != LOGIN:
            status = 401
        elif page := self.server.pages.get(self.path):
            status, (kind, body) = 200, page
        if status == 200 and self.headers["Range"] == "bytes=0-1":
            status, body = 206, body[:2]
        self.send_response(302 if kind == "redirect" else status)
        self.send_header("Location" if kind == "redirect" else "Content-Type", body if kind == "redirect" else kind)
        self.end_headers()
        self.wfile.write(b"" if kind == "redirect" else body)

    def log_message(self, *args):
        pass


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "index.pem"
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", path]
    names = ["-subj", "/CN=index", "-addext", "subjectAltName=IP:127.0.0.1"]
    made = subprocess.run(["openssl", "req", "-x509", *key, *names], check=True, capture_output=True)
    path.write_bytes(path.read_bytes() + made.stdout)
    return path


@pytest.fixture(scope="module")
def index(certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    with ThreadingHTTPServer(("127.0.0.1", 0), PrivateIndex) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.url, server.pages = f"https://127.0.0.1:{server.server_port}", {}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def mirror(index, certificate):
    @contextmanager
    def start(password="hunter2", trusted=True, others=()):
        pypi, npm = (Index.at(f"{index.url}/{path}", "me", password) for path in ("simple", "npm"))
        authority = certificate if trusted else None
        with running_proxy([pypi, *others], [npm], lambda: ssl.create_default_context(cafile=authority)) as bench:
            bench.grant(packages=True)
            yield bench

    return start


def link_to(bench, index, target):
    index.pages["/simple/demo/"] = JSON, json.dumps({"files": [{"url": target}]}).encode()
    return bench.http.get(f"{URL}/pypi/simple/Demo/").json()["files"][0]["url"]


def test_a_private_index_is_read_without_showing_its_secrets(mirror, index):
    target = f"{index.url.replace('//', '//me:hunter2@')}/{WHEEL}?token=hunter2#sha256=ab"
    index.pages |= {
        "/simple/demo/": ("text/html", f'<a href="{target}" data-requires-python="&gt;=3">x</a>'.encode()),
        f"/{WHEEL}?token=hunter2": ("application/zip", b"wheel"),
        f"/{WHEEL}.metadata?token=hunter2": ("text/plain", b"metadata"),
    }
    with mirror() as bench:
        page = bench.http.get(f"{URL}/pypi/simple/demo/").text
        link, token = re.search(
            rf'href="({URL}/files/(.*)/{WHEEL})#sha256=ab" data-requires-python="&gt;=3"', page
        ).groups()
        assert b"hunter2" not in page.encode() + base64.urlsafe_b64decode(token + "==")
        assert bench.http.get(link).text == "wheel"
        assert bench.http.get(f"{link}.metadata").text == "metadata"
        part = bench.http.get(link, headers={"Range": "bytes=0-1"})
        assert (part.status_code, part.text) == (206, "wh")
        assert bench.http.get(link.replace(token, token[:30] + token[30:].swapcase())).status_code == 404
        bench.grant(allow=["*"])
        assert "network.packages" in bench.http.get(link).text


def test_credentials_go_only_to_the_index(mirror, index, local_world):
    index.pages["/moved"] = "redirect", f"{local_world.other_url}/echo"
    with mirror() as bench:
        for target in (f"{local_world.other_url}/echo", "/moved"):
            assert "Authorization" not in bench.http.get(link_to(bench, index, target)).json()["headers"]


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
def test_an_index_cannot_link_to_another_private_host(mirror, index, host):
    with mirror() as bench:
        reply = bench.http.get(link_to(bench, index, f"http://{host}:{index.server_port}/{WHEEL}"))
    assert (reply.status_code, "private" in reply.text) == (403, True)


def test_the_mirror_only_reads_packages(mirror, index):
    with mirror() as bench:
        assert bench.http.put(f"{URL}/npm/demo", content=b"{}").status_code == 405
        for path in ("/pypi/simple/%2e%2e/", "/pypi/simple/a%2f..%2f..%2fadmin/", "/npm/-/whoami", "/files/x/y", "/"):
            assert bench.http.get(URL + path).reason_phrase.startswith("Sandlot: ")


@pytest.mark.parametrize(("fault", "named"), [({"password": "wrong"}, "credentials"), ({"trusted": False}, "CA")])
def test_an_admins_mistake_is_named(mirror, fault, named):
    with mirror(**fault) as bench:
        assert named in bench.http.get(f"{URL}/pypi/simple/demo/").text


def test_allow_opens_only_an_index_that_needs_no_credentials(mirror, index, local_world):
    index.pages["/simple/secret/"] = "text/html", b""
    with mirror(others=[Index.at(f"{local_world.allowed_url}/echo")]) as bench:
        assert bench.http.get(f"{URL}/pypi/simple/secret/").status_code == 200
        bench.grant(allow=["*"])
        # The second index answers, with something that is no page.
        assert "not in a known format" in bench.http.get(f"{URL}/pypi/simple/secret/").text
        bench.grant(allow=["example.com"])
        assert "network.packages" in bench.http.get(f"{URL}/pypi/simple/secret/").text


def test_npm_tarballs_come_through_the_mirror(mirror, index):
    tarball = "/npm/@team/demo/-/demo-1.0.0.tgz"
    package = {"versions": {"1.0.0": {"dist": {"tarball": index.url + tarball}}}}
    index.pages |= {"/npm/@team%2fdemo": ("application/json", json.dumps(package).encode()), tarball: ("x/y", b"tar")}
    with mirror() as bench:
        link = bench.http.get(f"{URL}/npm/@team%2fdemo").json()["versions"]["1.0.0"]["dist"]["tarball"]
        assert [bench.http.get(url).text for url in (link, URL + tarball)] == ["tar", "tar"]


@pytest.fixture
def user(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.upper().startswith(("PIP_", "UV_", "NPM_", "XDG_", "NETRC"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    return tmp_path


def test_the_users_pip_and_uv_settings_are_followed(user, monkeypatch):
    (user / "pip.conf").write_text("[global]\nindex-url=https://me:hunter2@pip.test/simple\nextra-index-url=file:///x")
    assert user_sources().pypi() == [Index("https://pip.test/simple/", LOGIN)]
    (user / "uv.toml").write_text('[[index]]\nname = "team"\nurl = "https://team.test/"')
    (user / ".netrc").write_text("machine env.test login me password hunter2")
    (user / ".netrc").chmod(0o600)
    monkeypatch.setenv("UV_INDEX_TEAM_USERNAME", "me")
    monkeypatch.setenv("UV_INDEX_TEAM_PASSWORD", "hunter2")
    monkeypatch.setenv("PIP_INDEX_URL", "https://env.test/")
    assert user_sources().pypi() == [Index("https://team.test/", LOGIN), Index("https://env.test/", LOGIN)]


def test_the_users_npm_settings_are_followed(user):
    (user / ".npmrc").write_text("registry=https://npm.test/team/\n//npm.test/:_authToken=abc\n//x.test/:_authToken=no")
    assert user_sources().npm() == [Index("https://npm.test/team/", "Bearer abc")]


def test_uv_names_its_default_index():
    assert re.fullmatch(r"https://[a-z.]+/simple/?", default_python_index())
