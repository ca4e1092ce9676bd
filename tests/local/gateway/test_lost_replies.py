"""When a reply is lost, the SDK sends again what is safe to repeat, and nothing else."""

import io
import subprocess
from contextlib import contextmanager

import pytest

from sandlot import GatewayError, Sandbox
from support.fixtures.gateway import SANDLOT
from support.mocks.flaky_proxy import flaky_proxy

DATA = bytes(range(256)) * 1000


class Unseekable(io.BytesIO):
    def seekable(self):
        return False


@pytest.fixture(scope="module")
def box(local_gateway):
    with local_gateway.create() as box:
        box.files.write("folder/file", DATA)
        yield box


@pytest.fixture
def losing(local_gateway, box):
    @contextmanager
    def losing(route, fault="502"):
        with flaky_proxy(local_gateway.url, fault, route) as proxy:
            yield Sandbox.connect(box.name, url=proxy.url, api_key=local_gateway.api_key)
        assert proxy.spoiled

    return losing


@pytest.mark.parametrize("fault", ["502", "half"])
def test_a_download_starts_again(losing, tmp_path, fault):
    with losing("/files", fault) as far:
        assert far.files.read("folder/file", limit=len(DATA)) == DATA
    with losing("/files", fault) as far:
        far.files.download("folder/file", tmp_path / "file")
    with losing("/archive", fault) as far:
        far.files.download("folder", tmp_path / "folder")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["file", "file", "folder"]
    assert (tmp_path / "file").read_bytes() == (tmp_path / "folder/file").read_bytes() == DATA


def test_an_upload_and_a_new_folder_are_sent_again(losing, box, tmp_path):
    (tmp_path / "file").write_bytes(DATA)
    with losing("/files") as far, open(tmp_path / "file", "rb") as file:
        file.seek(10)
        far.files.write("up/rest", file)
    with losing("/archive") as far:
        far.files.upload(tmp_path, "up")
    with losing("/mkdir") as far:
        far.files.mkdir("up/new")
    assert (box.files.read("up/rest"), box.files.read("up/file")) == (DATA[10:], DATA)
    assert box.exec("ls -A up").stdout == "file\nnew\nrest\n"


@pytest.mark.parametrize(("kind", "append"), [(bytes, True), (io.BytesIO, True), (Unseekable, False)])
def test_an_append_and_a_spent_stream_are_not_sent_again(losing, box, kind, append):
    box.files.write("once", "")
    with losing("/files") as far, pytest.raises(GatewayError, match="502"):
        far.files.write("once", kind(b"x"), append=append)
    assert box.files.read("once") == b"x"


def test_the_end_of_stdin_is_sent_again_but_its_data_is_not(losing):
    with losing("/stdin") as far:
        cat = far.start("cat")
        with pytest.raises(GatewayError, match="502"):
            cat.write("x")
        cat.write(close=True)
        assert cat.wait().stdout == "x"
    with losing("/stdin") as far:
        cat = far.start("cat")
        cat.write(close=True)
        assert cat.wait().ok


@pytest.mark.parametrize(("stdin", "status", "said"), [("", 0, "done\n"), ("x", 125, "Input may have been lost")])
def test_sandlot_run_fails_only_if_input_may_have_been_lost(local_gateway, stdin, status, said):
    code = "import sys, time; sys.stdin.read(); time.sleep(1); print('done')"
    with flaky_proxy(local_gateway.url, "502", "/stdin") as proxy:
        env = {**local_gateway.env, "SANDLOT_URL": proxy.url}
        run = subprocess.run([SANDLOT, "run", "-c", code], env=env, input=stdin, capture_output=True, text=True)
    assert proxy.spoiled
    assert run.returncode == status
    assert said in run.stdout + run.stderr
