import hashlib
import io
import os
import re
import tarfile
from pathlib import Path

import pytest

from sandlot import FileKindError, FilePermissionError, TooLargeError
from support.replies import problem
from support.waiting import wait_until

MIB = 2**20


def archive_of(files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


def test_a_folder_goes_up_and_comes_down_as_it_was(box, tmp_path):
    up, down, long = tmp_path / "up", tmp_path / "down", "é" * 100
    (up / "empty").mkdir(parents=True)
    (up / long).mkdir()
    (up / long / ".data").write_bytes(data := os.urandom(MIB + 1))
    (up / "run").write_text("#!/bin/sh\necho ran")
    (up / "run").chmod(0o755)
    (up / "link").symlink_to(f"{long}/.data")
    box.files.write("round/earlier", "kept")

    box.files.upload(up, "round")
    assert box.exec("round/run; ln -s /etc/passwd round/out; mkfifo round/pipe").stdout == "ran\n"
    assert box.files.download("round", down) == ["out"]

    assert {path.name for path in down.iterdir()} == {"earlier", "empty", long, "run", "link"}
    assert (down / "link").is_symlink()
    assert (down / "link").read_bytes() == data
    assert os.access(down / "run", os.X_OK)
    with pytest.raises(TooLargeError):
        box.files.download("round", tmp_path / "limited", limit=MIB)
    assert not (tmp_path / "limited").exists()


@pytest.mark.parametrize("target", ["into/new/", "into/there", "into/there/", "into/link", "into/there/.", "/tmp", "~"])
def test_a_file_goes_up_inside_a_folder(box, tmp_path, target):
    (tmp_path / "a.txt").write_bytes(data := os.urandom(MIB))
    box.exec("mkdir -p into/there; ln -sfn there into/link")
    box.files.upload(tmp_path / "a.txt", target)
    assert box.files.read(f"{target}/a.txt") == data


def test_a_file_comes_down_inside_a_folder(box, tmp_path):
    box.files.write("from/a.txt", "text")
    box.files.download("from/a.txt", tmp_path)
    box.files.download("from/a.txt", f"{tmp_path}/new/")
    assert {str(path.relative_to(tmp_path)): path.read_text() for path in tmp_path.rglob("*") if path.is_file()} == {
        "a.txt": "text",
        "new/a.txt": "text",
    }


@pytest.mark.parametrize(
    ("target", "named", "kind"),
    [("", "a.txt", IsADirectoryError), ("file/b", "file/b", NotADirectoryError), ("pipe", "pipe", OSError)],
)
def test_a_download_that_has_no_place_names_its_target(box, tmp_path, target, named, kind):
    box.files.write("from/a.txt", "text")
    (tmp_path / "a.txt").mkdir()
    (tmp_path / "file").touch()
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(kind) as caught:
        box.files.download("from/a.txt", tmp_path / target)
    assert caught.value.filename == str(tmp_path / named)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.txt", "file", "pipe"]


def test_a_folder_that_cannot_be_sent_names_the_file(box, tmp_path):
    box.exec("mkdir locked; touch locked/secret; chmod 0 locked/secret")
    with pytest.raises(FilePermissionError, match="locked/secret"):
        box.files.download("locked", tmp_path)
    with pytest.raises(FileKindError, match="/dev/zero"):
        box.files.download("/dev/zero", tmp_path / "zero")


def test_archives_are_ordinary_tar(gateway, box):
    route, query = f"/sandboxes/{box.name}/files/archive", {"path": "plain"}
    gateway.http.put(route, params=query, content=archive_of({"./a/b": b"text"})).raise_for_status()
    with tarfile.open(fileobj=io.BytesIO(gateway.http.get(route, params=query).content)) as archive:
        assert (archive.getnames(), archive.extractfile("a/b").read()) == (["a", "a/b"], b"text")
    cut = archive_of({"a/b": b"new", "c": bytes(5000)})[:3000]
    assert "cut short" in problem(gateway.http.put(route, params=query, content=cut), 422)
    assert box.exec("ls -A plain; cat plain/a/b").stdout == "a\ntext"


@pytest.mark.parametrize(("route", "path"), [("files", "broken/file"), ("files/archive", "broken")])
def test_a_broken_upload_leaves_the_old_file_whole(gateway, box, route, path):
    def entries():
        return len(box.files.list("broken"))

    def body():
        yield archive_of({"file": b"new", "other": bytes(MIB)})[:MIB]
        wait_until(lambda: entries() == 2, "the upload to begin")
        raise KeyError

    box.files.write("broken/file", "old")
    with pytest.raises(KeyError):
        gateway.http.put(f"/sandboxes/{box.name}/{route}", params={"path": path}, content=body())
    wait_until(lambda: entries() == 1, "the part that came to be removed")
    assert box.files.read("broken/file") == b"old"


def test_an_uploaded_program_can_be_run(box, tmp_path):
    (program := tmp_path / "program").write_text("#!/bin/sh\necho ran")
    box.files.upload(program, "uploaded/plain")
    program.chmod(0o700)
    for path in ("uploaded/named", "uploaded"):
        box.files.upload(program, path)
    assert box.exec("cd uploaded; ./plain; ./named; ./program").stdout == "ran\nran\n"


@pytest.mark.thorough
def test_a_gibibyte_passes_both_ways_with_flat_memory(local_gateway):
    def gateway_peak():
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{local_gateway.pid}/status").read_text())[1])

    def note_guest_memory():
        guest_sizes.append(1024 * int(re.search(r"VmRSS:\s*(\d+)", box.files.read_text("/proc/1/status"))[1]))

    def body():
        for number in range(1024):
            sent.update(chunk := number.to_bytes(4) + block[4:])
            yield chunk
            if number % 128 == 127:
                note_guest_memory()

    block, sent, received, guest_sizes = os.urandom(MIB), hashlib.sha1(), hashlib.sha1(), []
    with local_gateway.create() as box:
        route, query = f"/sandboxes/{box.name}/files", {"path": "large"}
        note_guest_memory()
        Path(f"/proc/{local_gateway.pid}/clear_refs").write_text("5")  # Forget the peak so far.
        before = gateway_peak()
        local_gateway.http.put(route, params=query, content=body()).raise_for_status()
        with local_gateway.http.stream("GET", route, params=query) as reply:
            for number, chunk in enumerate(reply.iter_raw()):
                received.update(chunk)
                if number % 2000 == 100:
                    note_guest_memory()
    assert received.digest() == sent.digest()
    assert gateway_peak() - before < 32 * MIB
    assert max(guest_sizes) - guest_sizes[0] < 32 * MIB
