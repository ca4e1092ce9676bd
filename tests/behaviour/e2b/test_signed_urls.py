"""E2B's signed URLs, which carry no key, no token and no sandbox's id."""

import uuid

import httpx
import pytest
from e2b import Sandbox

from support.fixtures.e2b import e2b_options


@pytest.fixture(scope="module")
def http():
    with httpx.Client(trust_env=False, timeout=120) as client:
        yield client


def test_a_url_uploads_and_another_downloads_but_never_as_a_page(http, e2b_box, e2b_box_without_root):
    path = f"{uuid.uuid4().hex}/a+b é:\r\n.html"
    for box in (e2b_box, e2b_box_without_root):
        sent = http.post(box.upload_url(path, use_signature_expiration=600), files={"file": ("other", box.sandbox_id)})
        assert sent.json() == [{"name": path.partition("/")[2], "type": "file", "path": f"/home/user/{path}"}]
    for box in (e2b_box, e2b_box_without_root):
        reply = http.get(box.download_url(path))
        assert reply.text == box.sandbox_id
    assert {
        "content-type": "application/octet-stream",
        "content-disposition": "attachment; filename*=UTF-8''a%2Bb%20%C3%A9%3A%0D%0A.html",
        "content-security-policy": "sandbox; default-src 'none'",
        "x-content-type-options": "nosniff",
        "access-control-allow-origin": "*",
    }.items() <= dict(reply.headers).items()
    assert http.options(e2b_box.upload_url(path)).headers["access-control-allow-methods"] == "GET, POST"
    assert http.post(e2b_box.upload_url(path, user="root"), content="x").json()[0]["path"] == f"/root/{path}"
    assert http.get(e2b_box.download_url("absent")).json()["code"] == 404


@pytest.mark.thorough_on_cluster
def test_a_signature_opens_one_path_for_one_operation_and_user_until_it_expires(http, e2b_box):
    e2b_box.files.write(path := uuid.uuid4().hex, "private")
    url = httpx.URL(e2b_box.download_url(path, use_signature_expiration=600))
    changes = {"path": f"./{path}", "username": "root", "signature_expiration": "9999999999", "signature": "v1_é"}
    refused = [http.get(url.copy_set_param(*change)) for change in changes.items()]
    refused += [http.get(url.copy_remove_param("signature_expiration")), http.post(url, content="x"), http.delete(url)]
    assert [reply.status_code for reply in refused] == [401] * 7
    assert len({reply.text for reply in refused}) == 1
    assert http.get(url).text == "private"

    assert "has expired" in http.get(e2b_box.download_url(path, use_signature_expiration=-1)).json()["message"]
    assert "needs a `path`" in http.post(e2b_box.upload_url(""), files={"file": (path, "x")}).json()["message"]


@pytest.mark.thorough_on_cluster
def test_a_url_outlasts_a_pause_but_not_its_sandbox(http, gateway):
    with gateway.create() as box:
        box.files.write("f", "kept")
        url = Sandbox.connect(box.name, **e2b_options(gateway)).download_url("f")
        box.pause()
        box.resume()
        assert http.get(url).text == "kept"
    with gateway.create(name=box.name) as box:
        box.files.write("f", "another's")
        Sandbox.connect(box.name, **e2b_options(gateway))
        assert http.get(url).status_code == 401
