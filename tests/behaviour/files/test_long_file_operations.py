"""An upload lands whole or not at all, however long it takes and whatever stops it."""

import io
import tarfile

import pytest

from support.replies import problem


def archive_of(names):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name in names:
            archive.addfile(tarfile.TarInfo(name))
    return data.getvalue()


def put(gateway, box, path, names, **options):
    return gateway.http.put(f"/sandboxes/{box.name}/files/archive?path={path}", content=archive_of(names), **options)


def test_an_upload_that_fails_at_its_last_file_is_undone(gateway, box):
    assert box.exec("mkdir -p undone/shut && echo old > undone/first && chmod 500 undone/shut").ok
    refused = put(gateway, box, "undone", ["first", "new/second", "shut/third"])
    assert "undone/shut/third" in problem(refused, 403, "file_not_permitted")
    assert box.exec("cd undone; ls -A; cat first; rm -r ../undone").stdout == "first\nshut\nold\n"


@pytest.mark.thorough
def test_many_files_land_in_a_sandbox_with_little_cpu(gateway):
    names = [f"{'d/' * 30}f{number}" for number in range(5000)]
    with gateway.create(resources={"cpu": "100m"}, wait=200) as box:
        assert put(gateway, box, "many", names, timeout=280).status_code == 204
        assert box.exec("find many -type f | wc -l", timeout=100).stdout == "5000\n"
