"""What a sandbox sees of an image's layers, and which layers are refused."""

import gzip
import json
import os
import secrets
import subprocess
import tarfile

import pytest

from sandlot.models.images import ImageName
from sandlot_operator.machines.local.bundle import Bundle
from sandlot_operator.machines.local.gvisor.runsc import Runsc, end_leftovers, new_container_id
from sandlot_operator.machines.local.oci import bounds
from sandlot_operator.machines.local.oci.pull import pull, unpack_into
from support.images import entry, folder, hard_link, image, layer, standard_layer, symlink
from support.tools import program


@pytest.fixture
def shell(registry, tmp_path):
    """The lines that a script prints under gVisor, in BusyBox with these layers on top."""

    def run(script, *layers, **config):
        name = registry.push(f"layers:{secrets.token_hex(4)}", image(standard_layer("busybox"), *layers, **config))
        file = pull(ImageName.parse(name)).file
        bundle = Bundle(tmp_path / "bundle")
        (bundle.folder / "root").mkdir(parents=True)
        spec = {
            "ociVersion": "1.0.2",
            "root": {"path": "root", "readonly": True},
            "process": {"args": ["/bin/sh", "-ec", script], "env": ["PATH=/bin"], "cwd": "/"},
            "annotations": {"dev.gvisor.spec.rootfs.source": str(file), "dev.gvisor.spec.rootfs.type": "erofs"},
        }
        (bundle.folder / "config.json").write_text(json.dumps(spec))
        runsc = Runsc(program("runsc"), "", "systrap", ("--gofer-network-namespace=new",))
        try:
            done = subprocess.run(
                runsc.run_command(bundle, new_container_id()), input="", capture_output=True, text=True
            )
        finally:
            end_leftovers(bundle)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.splitlines()

    return run


@pytest.mark.parametrize("compression", ["", "gzip", "zstd"])
def test_files_keep_their_content_owners_modes_and_links(shell, compression):
    files = layer(
        folder("d", mode=0o2775, uid=7, gid=8),
        entry("d/large", "x" * 300_001 + "end", mode=0o4755, uid=100_000, gid=5, mtime=1_700_000_000),
        entry("d/empty"),
        entry("d/é " + "n" * 250, "long\n"),
        hard_link("d/same", "d/large"),
        symlink("d/link", "large"),
        entry("d/device", type=tarfile.CHRTYPE, devmajor=1, devminor=1),
    )
    script = "cd d; stat -c '%a %u %g' .; stat -c '%a %u %g %s %h %Y' same; cat empty *n; ls | wc -l; tail -c 4 link"
    expected = ["2775 7 8", "4755 100000 5 300004 2 1700000000", "long", "5", "xend"]
    assert shell(script, files, compression=compression) == expected


def test_every_name_in_a_large_folder_is_found(shell):
    # Some sort before `.` and `..`.
    names = [f"{start}{number}{'x' * (number % 40)}" for start in "+.a" for number in range(300)]
    files = layer(*(entry(f"many/{name}", f"{name}\n") for name in names))
    assert sorted(shell("cd many; ls -A | xargs cat", files)) == sorted(names)


def test_whiteouts_hide_only_what_earlier_layers_put_there(shell):
    lower = ["gone", "tree/deep/file", "opaque/old", "opaque/sub/old", "kept/old", "again", "file", "folder/old"]
    upper = ["again", ".wh.again", ".wh.gone", ".wh.tree", ".wh.absent", "kept/new", "file/new", "folder"]
    upper += ["opaque/sub/new", "opaque/.wh..wh..opq", "opaque/new", "folder/.wh.old"]
    layers = (
        layer(*(entry(f"w/{name}") for name in lower), entry("w/first", "old\n"), hard_link("w/second", "w/first")),
        b"",
        layer(folder("w/kept"), *(entry(f"w/{name}") for name in upper), entry("w/first", "new\n")),
    )
    content, found = shell("cd w; cat first second | xargs; find * -type f | sort | xargs", *layers)
    assert content == "new old"
    assert found == "again file/new first folder kept/new kept/old opaque/new opaque/sub/new second"


def escaping(outside):
    return layer(
        symlink("absolute", str(outside)),
        symlink("relative", "../" * 20 + str(outside)),
        entry("absolute/a"),
        entry("relative/b"),
        entry("../" * 20 + f"{outside}/c"),
        entry("absolute/.wh.kept"),
        hard_link("linked", "relative/b"),
    )


def test_paths_and_links_stay_inside_the_image(shell, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "kept").touch()
    # gVisor may cover /tmp.
    assert shell("ls /outside | xargs; stat -c %h linked", escaping("/outside"), escaping(outside)) == ["a b c", "2"]
    assert os.listdir(outside) == ["kept"]


def test_unpacking_writes_only_in_its_folder_and_drops_dangerous_modes(registry, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "kept").touch()
    (root := tmp_path / "root").mkdir()
    files = layer(entry("bin/su", "x" * 5000, mode=0o6777), entry("device", type=tarfile.BLKTYPE))
    unpack_into(ImageName.parse(registry.push("layers:unpacked", image(escaping(outside), files))), root)

    assert os.listdir(outside) == ["kept"]
    assert sorted(os.listdir(root / outside.relative_to("/"))) == ["a", "b", "c"]
    assert (root / "linked").stat().st_nlink == 2
    assert (root / "absolute").readlink() == outside
    assert ((root / "bin/su").read_text(), (root / "bin/su").stat().st_mode) == ("x" * 5000, 0o100755)
    assert not (root / "device").exists()


def test_mount_points_are_real_folders_whatever_the_image_has(shell):
    files = layer(
        symlink("proc", "/app"),
        symlink(".sandlot", "/app"),
        entry("workspace"),
        symlink("etc/hosts", "/app/hello.txt"),
        symlink("etc/resolv.conf", "../run/resolv.conf"),
    )
    script = "stat -c %F proc .sandlot workspace new/place | uniq; cat etc/hostname etc/hosts app/hello.txt"
    expected = ["directory", "sandbox", "127.0.0.1 localhost sandbox", "::1 localhost", "from the image"]
    assert shell(f"{script} etc/resolv.conf", files, workdir="/new/place") == [*expected, "nameserver 127.0.0.1"]


def sparse(size):
    headers = {"GNU.sparse.map": "0,1", "GNU.sparse.size": str(size)}
    return layer(entry("sparse", "x", pax_headers=headers))


TWO_FILES = layer(entry("a", "x" * 2000), entry("b"))
HOSTILE = {
    "loop": (layer(symlink("a", "b"), symlink("b", "a"), entry("a/c")), "loop of links"),
    "deep": (layer(entry("a/" * 2000 + "b")), "too deep"),
    "long-name": (layer(entry("n" * 256)), "which Linux does not allow"),
    "empty-link": (layer(symlink("a", "")), "a target that Linux does not allow"),
    "owner": (layer(entry("a", uid=2**32)), "an owner that Linux does not allow"),
    "time": (layer(entry("a", pax_headers={"mtime": "inf"})), "not a valid archive"),
    "link-to-host": (layer(hard_link("a", "../../etc/passwd")), "not one of its files"),
    "link-to-folder": (layer(folder("a"), hard_link("a/b", "a")), "not one of its files"),
    "huge-header": (layer(entry("a", pax_headers={"comment": "x" * 2**21})), "a header is too long"),
    "negative-size": (layer(entry("a", pax_headers={"size": "-1536"}), entry("b")), "not a valid archive"),
    "sparse": (sparse(2**50), "more than 64 GiB"),
    "cut-data": (TWO_FILES[:1024], "not a valid archive"),
    "cut-header": (TWO_FILES[:2600], "not a valid archive"),
    "cut-gzip": (gzip.compress(TWO_FILES)[:40], "not a valid archive"),
    "bad-zstd": (b"\x28\xb5\x2f\xfd" + b"\xff" * 99, "not a valid archive"),
    "no-archive": (b"text" * 999, "not a valid archive"),
}


@pytest.mark.parametrize("case", HOSTILE)
def test_a_hostile_layer_is_refused(registry, refusal, case):
    archive, cause = HOSTILE[case]
    assert cause in refusal(registry.push(f"hostile:{case}", image(archive)))


@pytest.mark.parametrize(
    ("bound", "most", "archive"),
    [
        ("IMAGE_BYTES", 2**20, layer(entry("zeros", bytes(600_000)))),
        ("IMAGE_BYTES", 2**20, sparse(600_000)),
        ("ENTRIES", 15, layer(entry("/".join("abcdefgh")), entry(".wh.x"), entry("a"))),
        ("LAYERS", 1, layer()),
    ],
    ids=["bytes", "holes", "entries", "layers"],
)
def test_bounds_count_all_layers_together(registry, refusal, monkeypatch, bound, most, archive):
    monkeypatch.setattr(bounds, bound, most)
    assert "it is too large" in refusal(registry.push("hostile:large", image(archive, archive, compression="gzip")))
