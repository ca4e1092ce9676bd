"""What is particular to each cloud's buckets, against loopback mocks of Google's servers and of S3's refusals."""

import json
import os
import random
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
import yaml

from sandlot_core.config import Config
from sandlot_core.key_ring import KeyRing
from sandlot_core.snapshots.stores.base import NotStored, StoreFailed
from sandlot_core.snapshots.stores.choice import cluster_store, local_store
from support.fixtures.gateway import serve
from support.paths import ROOT
from support.tools import program

pytestmark = pytest.mark.anyio
TOKEN = "token-of-the-workload"


def error(status, code, more=""):
    return status, f"<Error><Code>{code}</Code>{more}</Error>".encode()


class Cloud(ThreadingHTTPServer):
    """Google's token server, and the XML API of one bucket, `snapshots`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.objects, self.parts = {}, {}
        self.has_identity, self.refusal = True, None

    def answer(self, method, path, query, headers, body):
        if path.startswith("/computeMetadata/"):
            granted = self.has_identity and headers["Metadata-Flavor"] == "Google"
            return (200, json.dumps({"access_token": TOKEN, "expires_in": 3600}).encode()) if granted else (404, b"")
        if self.refusal:
            return self.refusal
        if headers["Authorization"] != f"Bearer {TOKEN}":
            return error(401, "AuthenticationRequired")
        bucket, _, key = path[1:].partition("/")
        if bucket != "snapshots":
            return error(404, "NoSuchBucket")
        if not key:
            return 200, self.listing(query["prefix"])
        if "uploads" in query or "uploadId" in query:
            return self.multipart(method, key, query, body)
        if method == "PUT":
            self.objects[key] = body
            return 200, b""
        if key not in self.objects:
            return error(404, "NoSuchKey")
        if method == "DELETE":
            del self.objects[key]
            return 204, b""
        return 200, self.objects[key]

    def listing(self, prefix):
        entry = "<Contents><Key>{}</Key><Size>{}</Size><LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
        entries = (entry.format(key, len(data)) for key, data in self.objects.items() if key.startswith(prefix))
        return f"<ListBucketResult>{''.join(entries)}</ListBucketResult>".encode()

    def multipart(self, method, key, query, body):
        if "uploads" in query:
            self.parts[key] = {}
            return 200, b"<InitiateMultipartUploadResult><UploadId>1</UploadId></InitiateMultipartUploadResult>"
        if method == "PUT":
            self.parts[key][int(query["partNumber"])] = body
            return 200, b""
        parts = self.parts.pop(key)
        if method == "DELETE":
            return 204, b""
        self.objects[key] = b"".join(parts[int(number)] for number in re.findall(rb"<PartNumber>(\d+)", body))
        return 200, b'<CompleteMultipartUploadResult><ETag>"1"</ETag></CompleteMultipartUploadResult>'


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers["Content-Length"] or 0))
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        status, reply = self.server.answer(self.command, unquote(url.path), query, self.headers, body)
        self.send_response(status)
        self.send_header("Content-Length", str(len(reply)))
        self.send_header("ETag", '"1"')
        self.send_header("Last-Modified", self.date_time_string())
        self.end_headers()
        self.wfile.write(reply)

    do_PUT = do_POST = do_DELETE = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture
def cloud(monkeypatch, tmp_path):
    """Every address that obstore could ask for credentials is this server's, and S3 has a key, so it asks none."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "GCE_", "SERVICE_ACCOUNT"))]:
        monkeypatch.delenv(name)
    with Cloud() as server:
        settings = {
            "HOME": str(tmp_path),  # It may hold gcloud's credentials.
            "GCE_METADATA_HOST": server.address,
            "GCE_METADATA_IP": server.address,
            "GOOGLE_BASE_URL": f"http://{server.address}",
            "AWS_ENDPOINT_URL": f"http://{server.address}",
            "AWS_ACCESS_KEY_ID": "the-key",
            "AWS_SECRET_ACCESS_KEY": "the-secret",
            "SANDLOT_SNAPSHOTS": "gs://snapshots/fleet",
        }
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


def cluster(**snapshots):
    return cluster_store(Config(namespace="sandlot-system", tenants=[], snapshots=snapshots), KeyRing({"1": "key"}))


async def of(*chunks):
    for chunk in chunks:
        yield chunk


async def read(store, name):
    return b"".join([chunk async for chunk in store.get("red", name)])


def every_call(store):
    return store.put("red", "a", of(b"x")), read(store, "a"), store.delete("red", "a"), store.sizes("red")


def helm_template(**snapshots):
    argv = [program("helm"), "template", "sandlot", "charts/sandlot", "--namespace", "sandlot-system", "--values", "-"]
    values = json.dumps({"snapshots": snapshots})
    return subprocess.run(argv, input=values, capture_output=True, text=True, cwd=ROOT)


async def test_a_google_bucket_needs_no_stored_key(cloud, tmp_path):
    store, big = local_store(tmp_path), random.randbytes(20 * 1024 * 1024)
    await store.put("red", "big", of(big[:1000], big[1000:]))
    await store.put("red", "empty", of())
    await store.put("red-2", "other", of(b"x"))
    assert set(cloud.objects) == {"fleet/red/big", "fleet/red/empty", "fleet/red-2/other"}
    assert [await read(store, name) for name in sorted(await store.sizes("red"))] == [big, b""]

    await store.delete("red", "big")
    await store.delete("red", "big")
    with pytest.raises(NotStored):
        await read(store, "big")


async def test_the_charts_google_bucket_reaches_the_operator_with_no_secret(cloud, monkeypatch):
    monkeypatch.setenv("GOOGLE_BASE_URL", f"http://{cloud.address}/not-this-one")
    done = helm_template(url="gs://snapshots/production", endpoint=f"http://{cloud.address}/")
    assert done.returncode == 0, done.stderr
    found = {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(done.stdout) if each}
    assert "envFrom" not in found["Deployment", "sandlot-operator"]["spec"]["template"]["spec"]["containers"][0]
    assert ("Deployment", "sandlot-snapshots") not in found
    snapshots = json.loads(found["ConfigMap", "sandlot-config"]["data"]["config.json"])["snapshots"]
    await cluster(**snapshots).put("red", "a", of(b"x"))
    assert cloud.objects == {"production/red/a": b"x"}


def test_the_chart_refuses_a_region_for_a_google_bucket():
    assert "only for s3://" in helm_template(url="gs://snapshots", region="europe-west1").stderr


async def test_a_missing_identity_is_named_and_not_taken_for_a_lost_snapshot(cloud, tmp_path):
    cloud.has_identity = False
    for call in every_call(local_store(tmp_path)):
        with pytest.raises(StoreFailed, match="workload identity"):
            await call


async def test_a_missing_google_bucket_is_not_taken_for_a_lost_snapshot(cloud):
    for call in every_call(cluster(url="gs://absent")):
        with pytest.raises(StoreFailed, match="NoSuchBucket"):
            await call


async def test_googles_refusal_is_named_without_its_details(cloud, tmp_path, caplog):
    cloud.refusal = error(403, "AccessDenied", f"<Details>{TOKEN}</Details>")
    for call in every_call(local_store(tmp_path)):
        with pytest.raises(StoreFailed, match=r"refused the request: AccessDenied\.$"):
            await call
    assert TOKEN not in caplog.text


@pytest.mark.parametrize(
    ("refusal", "advice"),
    [
        (error(301, "PermanentRedirect"), "the region of the bucket"),
        (error(400, "IllegalLocationConstraintException"), "the region of the bucket"),
        (
            error(400, "AuthorizationHeaderMalformed", "<Message>the region 'x' is wrong; expecting 'eu-2'</Message>"),
            "eu-2",
        ),
    ],
)
async def test_a_wrong_s3_region_is_named_as_the_fault(cloud, refusal, advice):
    cloud.refusal = refusal
    for call in every_call(cluster(url="s3://snapshots")):
        with pytest.raises(StoreFailed, match=rf"wrong region.*snapshots\.region.*AWS_REGION.* to {advice}\.$"):
            await call


def test_a_sandbox_is_paused_into_a_google_bucket(sandlot_home, cloud, tmp_path):
    with serve(tmp_path) as gateway, gateway.create() as box:
        box.files.write("kept", "text")
        assert box.pause().phase == "Paused"
        assert len(cloud.objects) == 1
        assert box.files.read_text("kept") == "text"
