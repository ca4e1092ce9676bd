import hashlib
import io
import os

import pytest

from sandlot import FileKindError, FileMissingError, FilePermissionError
from support.replies import problem


def test_a_write_makes_parents_and_starts_at_the_home_folder(box):
    box.files.write("deep/er/data.bin", b"\0\xff\r\n")
    assert box.exec("cat /workspace/deep/er/data.bin").stdout_bytes == b"\0\xff\r\n"
    assert box.files.read("/workspace/deep/er/data.bin") == b"\0\xff\r\n"


@pytest.mark.parametrize("name", ["a b&c=d#e?.txt", "100%25+.txt", "été 😀.txt", "line\nbreak"], ids=ascii)
def test_any_name_works(box, name):
    box.files.write(f"names/{name}", "é")
    assert box.exec(["cat", f"names/{name}"]).stdout == box.files.read_text(f"names/{name}") == "é"


def test_a_write_replaces_and_may_be_empty(box):
    box.files.write("replaced", io.BytesIO(b"something"))
    box.files.write("replaced", b"")
    assert box.files.read("replaced") == b""


def test_a_file_larger_than_a_json_body_streams_both_ways(box, tmp_path):
    data = os.urandom(2**20) * 40
    (tmp_path / "up").write_bytes(data)
    box.files.upload(tmp_path / "up", "large")
    box.files.download("large", tmp_path / "down")
    box.files.delete("large")
    assert hashlib.sha256((tmp_path / "down").read_bytes()).digest() == hashlib.sha256(data).digest()


def test_a_failed_download_leaves_no_file(box, tmp_path):
    with pytest.raises(FileMissingError, match="absent"):
        box.files.download("absent", tmp_path / "down")
    assert not list(tmp_path.iterdir())


def test_a_folder_with_files_is_deleted_only_when_asked(box):
    box.files.write("tree/leaf", "x")
    with pytest.raises(FileKindError, match="tree"):
        box.files.delete("tree")
    box.files.delete("tree", recursive=True)
    with pytest.raises(FileNotFoundError, match="tree/leaf"):
        box.files.read("tree/leaf")


def test_the_runtime_cannot_be_written(box):
    with pytest.raises(FilePermissionError, match="/etc/mine"):
        box.files.write("/etc/mine", "x")


@pytest.mark.parametrize(
    ("method", "path", "status", "code"),
    [
        ("GET", "/tmp/absent", 404, "file_not_found"),
        ("DELETE", "/tmp/absent", 404, "file_not_found"),
        ("PUT", "/usr/mine", 403, "file_not_permitted"),
        ("GET", "/tmp", 409, "wrong_file_kind"),
        ("PUT", "/tmp", 409, "wrong_file_kind"),
        ("GET", "/dev/zero", 409, "wrong_file_kind"),
    ],
)
def test_a_file_error_names_its_path(gateway, box, method, path, status, code):
    reply = gateway.http.request(method, f"/sandboxes/{box.name}/files", params={"path": path})
    assert path in problem(reply, status, code)
