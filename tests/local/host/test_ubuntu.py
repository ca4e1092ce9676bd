"""Building a runtime from packages that are laid out as Ubuntu 24.04's are."""

import hashlib
import subprocess
from pathlib import Path

import pytest

from sandlot.errors import SetupError
from sandlot_operator.machines.local.images import debian
from sandlot_operator.machines.local.images.runtime import Runtime


def package(tree: Path, *fields: str) -> Path:
    """It is named after the folder that holds its files, and is listed in the `Packages` beside it."""
    control = [f"Package: {tree.name}", "Version: 1", "Architecture: all", "Maintainer: me", "Description: -", *fields]
    (tree / "DEBIAN").mkdir(mode=0o755, parents=True)
    (tree / "DEBIAN/control").write_text("\n".join(control) + "\n")
    deb = tree.with_name(f"{tree.name}_1_all.deb")
    subprocess.run(["dpkg-deb", "--build", "--nocheck", tree, deb], check=True, capture_output=True)
    digest = hashlib.sha256(deb.read_bytes()).hexdigest()
    with (tree.parent / "Packages").open("a") as index:
        print(
            *control,
            f"Filename: ./{deb.name}",
            f"Size: {deb.stat().st_size}",
            f"SHA256: {digest}\n",
            sep="\n",
            file=index,
        )
    return deb


@pytest.fixture
def archive(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """The machine's only package source."""
    (tmp_path / "sources.list").write_text(f"deb [trusted=yes] copy:{tmp_path}/archive ./\n")
    (tmp_path / "apt.conf").write_text(f'Dir::Etc::sourcelist "{tmp_path}/sources.list";\nDir::Etc::sourceparts "-";\n')
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    monkeypatch.setenv("SANDLOT_HOME", str(tmp_path / "home"))
    return tmp_path / "archive"


def test_a_chromium_that_only_installs_a_snap_is_refused_before_any_download(archive: Path) -> None:
    package(archive / "snapd").unlink()
    package(archive / "chromium-browser", "Provides: chromium", "Pre-Depends: snapd").unlink()
    with pytest.raises(SetupError, match=r"only installs a snap.*SANDLOT_URL"):
        Runtime("browser").prepare()


def test_a_real_chromium_from_another_source_is_taken(archive: Path, tmp_path: Path) -> None:
    package(archive / "chromium-browser", "Provides: chromium")
    package(archive / "chromium")
    assert debian.Apt(tmp_path / "apt").is_real("chromium")


def test_the_links_into_usr_are_never_replaced(tmp_path: Path) -> None:
    """Other packages are being unpacked through them at the same time."""
    root, base, old = tmp_path / "root", tmp_path / "base-files", tmp_path / "old-style"
    for tree in (root, base):
        (tree / "usr/lib").mkdir(parents=True)
    (root / "lib").symlink_to("usr/lib")
    (base / "lib").symlink_to("usr/lib/../lib")
    (old / "lib").mkdir(parents=True)
    (old / "lib/libold.so").touch()

    for tree in (base, old):
        debian.unpack(package(tree), root)

    assert str((root / "lib").readlink()) == "usr/lib"
    assert (root / "usr/lib/libold.so").exists()
