"""A real S3 server on loopback: SeaweedFS. Its S3 front is a process of its own, so that it stops and starts fast."""

import json
import secrets
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from support.programs import program
from support.waiting import wait_until

BUCKET = "snapshots"


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


class S3:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._weed = program("weed")
        free = free_ports(8)
        # For HTTP and for gRPC.
        self._ports = {part: (free.pop(), free.pop()) for part in ("master", "volume", "filer", "s3")}
        self._key, self._secret = secrets.token_hex(10), secrets.token_hex(20)
        self._back: subprocess.Popen[bytes] | None = None
        self._front: subprocess.Popen[bytes] | None = None
        self.endpoint = f"http://127.0.0.1:{self._ports['s3'][0]}"
        self.prefix = "fleet"

    @property
    def env(self) -> dict[str, str]:
        return {
            "SANDLOT_SNAPSHOTS": f"s3://{BUCKET}/{self.prefix}",
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": self._key,
            "AWS_SECRET_ACCESS_KEY": self._secret,
        }

    def start(self) -> None:
        if not self._back:
            self._start_back()
        if not self._front:
            login = {"accessKey": self._key, "secretKey": self._secret}
            identity = {"name": "tests", "credentials": [login], "actions": ["Admin", "Read", "Write", "List"]}
            (self._folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
            port, grpc = self._ports["s3"]
            self._front = self._run(
                "s3 -config=s3.json -port.iceberg=0 -localSocket=s3.sock",
                f"-port={port} -port.grpc={grpc} -filer=127.0.0.1:{'.'.join(map(str, self._ports['filer']))}",
            )
            self._await(self._front, "GET", f"{self.endpoint}/healthz")

    def stop(self) -> None:
        """As a crash does. What has been stored stays."""
        _end(self._front)
        self._front = None

    def close(self) -> None:
        self.stop()
        _end(self._back)

    def unfinished_uploads(self) -> set[str]:
        reply = httpx.get(f"{self._filer}/.uploads/", headers={"Accept": "application/json"}, trust_env=False)
        entries = [] if reply.status_code == 404 else reply.json()["Entries"] or []
        return {entry["FullPath"] for entry in entries}

    @property
    def _filer(self) -> str:
        return f"http://127.0.0.1:{self._ports['filer'][0]}/buckets/{BUCKET}"

    def _start_back(self) -> None:
        ports = {part: self._ports[part] for part in ("master", "volume", "filer")}
        self._back = self._run(
            "server -ip=127.0.0.1 -dir=. -master.peers=none -master.telemetry=false -master.volumeSizeLimitMB=4096",
            "-volume.max=32 -volume.minFreeSpace=0 -filer -filer.localSocket=filer.sock",
            *(f"-{part}.port={port} -{part}.port.grpc={grpc}" for part, (port, grpc) in ports.items()),
        )
        # This makes the bucket, and succeeds only once data can be written to it.
        self._await(self._back, "PUT", f"{self._filer}/ready", b"ready")

    def _run(self, *options: str) -> subprocess.Popen[bytes]:
        argv = [self._weed, "-logtostderr", *" ".join(options).split(), "-ip.bind=127.0.0.1"]
        # A new master pauses before it makes a second volume, and would make seven.
        env = {"HOME": str(self._folder), "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
        with (self._folder / "log").open("ab") as log:
            return subprocess.Popen(argv, cwd=self._folder, env=env, stdout=log, stderr=log)

    def _await(self, process: subprocess.Popen[bytes], method: str, url: str, content: bytes = b"") -> None:
        def answers() -> bool:
            assert process.poll() is None, (self._folder / "log").read_text()[-3000:]
            try:
                return http.request(method, url, content=content).is_success
            except httpx.TransportError:
                return False

        with httpx.Client(trust_env=False) as http:
            wait_until(answers, "SeaweedFS to start")


def _end(process: subprocess.Popen[bytes] | None) -> None:
    if process:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def seaweedfs(tmp_path_factory: pytest.TempPathFactory) -> Iterator[S3]:
    server = S3(tmp_path_factory.mktemp("s3"))
    yield server
    server.close()


@pytest.fixture
def s3(seaweedfs: S3) -> S3:
    """It is running, and `env` names a prefix that is this test's alone."""
    seaweedfs.prefix = f"fleets/{secrets.token_hex(4)}"
    seaweedfs.start()
    return seaweedfs
