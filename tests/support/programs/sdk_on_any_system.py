"""Check the installed SDK and CLI on any system, with no gateway: `python tests/support/programs/sdk_on_any_system.py`.

It needs only the `sandlot` package. Its calls go to a mock gateway on loopback, which runs nothing.
"""

import asyncio
import base64
import importlib
import io
import json
import os
import pkgutil
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import threading
import unittest
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from os.path import isdir, join
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import sandlot
from sandlot_cli.main import COMMANDS

SANDLOT = [sys.executable, "-c", "from sandlot_cli.main import main; main()"]
SERVERS = {"serve", "gateway", "operator", "proxy", "snapshot-store"}
# Bytes that a stream in text mode, or a legacy code page, would change.
AWKWARD = "a\r\nb\n\x1a雪".encode()
NOT_ON_WINDOWS = ["..\\outside", "c:outside", "a:stream", "NUL", "sub/com1.txt", ".. /outside", "dot.", "what?"]


class Gateway(BaseHTTPRequestHandler):
    """One sandbox, `box`. A run prints `AWKWARD`, and every path under `folder` is the archive in `files`."""

    protocol_version = "HTTP/1.1"
    files: dict[str, bytes] = {}  # noqa: RUF012
    runs: list[dict] = []  # noqa: RUF012

    def do_GET(self):
        url, body = urlsplit(self.path), self.read_body()
        status, reply = self.answer(url.path.rpartition("/")[2], dict(parse_qsl(url.query)).get("path"), body)
        data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_PUT = do_POST = do_DELETE = do_GET

    def read_body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def answer(self, route, path, body):
        box = {"name": "box", "phase": "Running", "template": "雪", "createdAt": "2026-01-01T00:00:00Z"}
        if self.headers["Authorization"] != "Bearer key":
            return 401, {"code": "unauthorized", "detail": "Wrong key."}
        if route in ("exec", "python"):
            self.runs.append(json.loads(body))
            output = base64.b64encode(AWKWARD).decode()
            result = {"id": "1", "status": "error", "exitCode": 3, "stdout": output}
            events = [{"type": "stdout", "data": output, "offset": len(AWKWARD)}, {"type": "result", "result": result}]
            is_streamed = "ndjson" in self.headers.get("Accept", "")
            return 200, "".join(f"{json.dumps(event)}\n" for event in events).encode() if is_streamed else result
        if route in ("files", "archive") and self.command == "PUT":
            self.files[path] = body
            return 200, {}
        if route == "list" or (route == "files" and path.startswith("folder")):
            return 409, {"code": "wrong_file_kind", "detail": "It is the other kind."}
        if route in ("files", "archive"):
            return 200, self.files[path]
        return 200, {"items": [box]} if (route, self.command) == ("sandboxes", "GET") else box

    def log_message(self, *_):
        pass


def setUpModule():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Gateway)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    os.environ.update(SANDLOT_URL=f"http://127.0.0.1:{server.server_port}", SANDLOT_API_KEY="key", no_proxy="*")


def cli(*words, **env):
    return subprocess.run([*SANDLOT, *words], input=b"", capture_output=True, env={**os.environ, **env}, timeout=120)


def uses_paths(path):
    return isdir(join(path, "x"))


class Checks(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.box = sandlot.Sandbox.connect("box")

    def test_every_module_imports(self):
        names = [found.name for found in pkgutil.walk_packages(sandlot.__path__, "sandlot.")]
        # These load their frameworks, which a plain install lacks.
        names = [name for name in names if not name.startswith(("sandlot.harbor", "sandlot.inspect"))]
        names += [module for command, (module, _) in COMMANDS.items() if command not in SERVERS]
        assert {"sandlot.models.sandboxes", "sandlot.pybox", "sandlot.cua", "sandlot_cli.commands.shell"} < set(names)
        for name in [*names, "sandlot_cli.commands.mcp_bridge"]:
            importlib.import_module(name)

    def test_help_lists_the_commands(self):
        installed = shutil.which("sandlot", path=sysconfig.get_path("scripts")) or shutil.which("sandlot")
        done = subprocess.run([installed, "--help"], capture_output=True, timeout=120)
        assert (done.returncode, b"Run Python in a fresh sandbox" in done.stdout) == (0, True), done

    def test_blocking_and_async_calls(self):
        async def call():
            async with sandlot.AsyncSandbox.create() as box:
                return await box.python("pass")

        assert self.box.exec("true").stdout_bytes == asyncio.run(call()).stdout_bytes == AWKWARD

    def test_a_file_goes_and_comes_back_unchanged(self):
        (self.folder / "sent").write_bytes(AWKWARD)
        self.box.files.upload(self.folder / "sent", Path("a", "b"))
        self.box.files.download("a/b", self.folder / "back")
        assert (self.folder / "back").read_bytes() == AWKWARD

    def test_a_folder_goes_and_comes_back_unchanged(self):
        (self.folder / "sent/sub").mkdir(parents=True)
        (self.folder / "sent/sub/雪").write_bytes(AWKWARD)
        self.box.files.upload(self.folder / "sent", "folder")
        with tarfile.open(fileobj=io.BytesIO(Gateway.files["folder"])) as archive:
            assert archive.getnames() == ["sub", "sub/雪"]
        assert self.box.files.download("folder", self.folder / "back") == []
        assert (self.folder / "back/sub/雪").read_bytes() == AWKWARD

    def test_no_name_leaves_the_folder_of_a_download(self):
        data = b""
        for name in [*NOT_ON_WINDOWS, "kept"]:
            member = tarfile.TarInfo(name)
            member.size, member.mode = 512, 0o444
            data += member.tobuf() + b"x" * 512
        Gateway.files["folder"] = data + bytes(1024)
        for _ in range(2):  # The second time replaces files that were read-only.
            left_out = self.box.files.download("folder", self.folder / "back")
            assert left_out == (NOT_ON_WINDOWS if sys.platform == "win32" else [])
        assert os.listdir(self.folder) == ["back"]
        assert (self.folder / "back/kept").read_bytes() == b"x" * 512

    def test_a_function_is_sent_in_terms_that_linux_has(self):
        with self.assertRaises(sandlot.FunctionError):  # noqa: PT027
            sandlot.sandboxed(uses_paths)(Path("a", "b"))
        sent = base64.b64decode(Gateway.runs[-1]["input"]["inline"])
        assert (b'"a/b"' in sent, b'"ntpath"' in sent, b'"nt"' in sent) == (True, False, False), sent

    def test_exec_passes_words_output_and_status_unchanged(self):
        done = cli("exec", "box", "echo", "*", "~", "$PATH")
        assert (done.returncode, done.stdout) == (3, AWKWARD), done
        assert Gateway.runs[-1]["command"] == ["echo", "*", "~", "$PATH"]

    def test_ls_prints_any_character(self):
        done = cli("ls")
        assert (done.returncode, b"Running" in done.stdout) == (0, True), done

    def test_cp_takes_this_systems_paths(self):
        (self.folder / "sent").write_bytes(AWKWARD)
        drive, rest = os.path.splitdrive(self.folder / "sent")
        done = cli("cp", drive.lower() + rest, "box:into/")
        assert Gateway.files.get("into/sent") == AWKWARD, done

    if sys.platform != "linux":

        def test_with_no_url_the_error_says_what_to_do(self):
            for done in (cli("ls", SANDLOT_URL=""), cli("serve")):
                assert done.returncode == 1, done
                assert all(words in done.stderr for words in (b"needs Linux", b"SANDLOT_URL", b"container image")), done


if __name__ == "__main__":
    unittest.main()
