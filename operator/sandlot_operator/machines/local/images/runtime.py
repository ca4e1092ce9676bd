"""The read-only folders that sandboxes see: a root made of Debian, PyPI and conda packages, and a copy of the guest."""

import hashlib
import logging
import os
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import sandlot_guest
import sandlot_protocol
from sandlot.errors import SetupError
from sandlot.home import home
from sandlot_operator.machines.local.builds import built_once
from sandlot_operator.machines.local.bundle import MOUNT_POINTS
from sandlot_operator.machines.local.images import base_image, debian, dpkg_database, system_files, wheels
from sandlot_protocol.constants import GUEST_FOLDER

IMAGES = ("python", "dev", "browser")
# Raise this when the same packages would now give a different root.
_FORMAT = 1
_GUEST_SOURCE = Path(sandlot_guest.__file__).parent
_PROTOCOL_SOURCE = Path(sandlot_protocol.__file__).parent
_PYTHON_RECIPE = _GUEST_SOURCE / "runtime"
_CONDA_FOLDER = "/opt/node"
_log = logging.getLogger(__name__)
_PYTHON_PACKAGE = re.compile(r"python(3\.\d+)-minimal_")
_GLIBC_PACKAGE = re.compile(r"libc6_2\.(\d+)")
# The packages' install scripts would run these. GTK's file dialog aborts without what they write.
_INDEXERS = (
    ("usr/lib/*/glib-2.0/glib-compile-schemas", "usr/share/glib-2.0/schemas"),
    ("usr/bin/update-mime-database", "usr/share/mime"),
)


@dataclass(frozen=True)
class Runtime:
    name: str
    """One of IMAGES. Each has all that `python` has, and the recipe in the folder of its name."""

    @property
    def packages(self) -> tuple[str, ...]:
        return self._listed("debian-packages.txt")

    @property
    def root(self) -> Path:
        inputs = self._files("*.txt", "configure.sh", "policies.json", "pip", "sudo", "etc/**/*")
        return home() / "runtimes" / f"{self.name}-{_digest(_FORMAT, MOUNT_POINTS, *map(Path.read_text, inputs))}"

    def prepare(self) -> Path:
        """The root, built at first use."""
        return built_once(self.root, self._build)

    def _files(self, *patterns: str) -> list[Path]:
        recipes = (_PYTHON_RECIPE, _PYTHON_RECIPE / self.name)
        found = (path for recipe in recipes for pattern in patterns for path in sorted(recipe.glob(pattern)))
        return list(filter(Path.is_file, found))

    def _listed(self, name: str) -> tuple[str, ...]:
        lines = "".join(path.read_text() for path in self._files(name)).splitlines()
        return tuple(word for line in lines for word in line.partition("#")[0].split())

    def _build(self, root: Path, scratch: Path) -> None:
        _log.warning("sandlot: building the %s runtime in %s (first use only)", self.name, home())
        scratch.mkdir()
        root, scratch = root.resolve(), scratch.resolve()  # A base image has none of this machine's links.
        within = base_image.prepare(scratch / "base", root.parent) if base_image.is_needed() else []
        apt = debian.Apt(scratch, within=within)
        packages = self._download(apt)
        for name in debian.MERGED:
            system_files.make_folder(root, f"usr/{name}")
            (root / name).symlink_to(f"usr/{name}")
        version, glibc = (_version_of(pattern, packages) for pattern in (_PYTHON_PACKAGE, _GLIBC_PACKAGE))
        with ThreadPoolExecutor(len(os.sched_getaffinity(0)) + 1) as pool:
            installing = pool.submit(self._install_wheels, version, int(glibc), root, scratch / "wheels")
            dpkg_database.write(root, pool.map(lambda package: debian.unpack(package, root, within), packages))
            system_files.create(root)
            for name, text in apt.settings_for_sandboxes().items():
                system_files.write(root / name, text.encode())
            standard = root / f"usr/lib/python{version}"
            # With this file, pip would refuse to install into the user's ~/.local.
            (standard / "EXTERNALLY-MANAGED").unlink(missing_ok=True)
            compiling = pool.submit(_compile, root, standard, f"/{standard.relative_to(root)}")
            list(pool.map(lambda path: _compile_package(root, path), sorted(installing.result().iterdir())))
            compiling.result()
        if from_conda := self._listed("conda-packages.txt"):
            self._install_from_conda(from_conda, root, scratch / "conda")
        for script in self._files("configure.sh"):
            debian.run_step(["/bin/sh", script, root])
        for pattern, *arguments in _INDEXERS:
            for program in root.glob(pattern):
                debian.run_step([*loader_of(root), program, *arguments], cwd=root, env={"PKGSYSTEM_ENABLE_FSYNC": "0"})

    def _download(self, apt: debian.Apt) -> list[Path]:
        try:
            if "chromium" not in self.packages or apt.is_real("chromium"):
                return apt.download_with_dependencies(self.packages)
        except SetupError as error:
            advice = f"Check that `apt-get update` works {'in the base image' if base_image.is_needed() else 'here'}."
            raise SetupError(f"Cannot download the {self.name} runtime's packages. {advice}\n{error}") from None
        raise SetupError(
            "This machine's package sources have no Chromium for the browser template: Ubuntu's `chromium` only "
            "installs a snap, which cannot run in a sandbox. Add an apt source with a real `chromium` package, "
            "or set SANDLOT_URL to a gateway on Debian or on a cluster."
        )

    def _install_wheels(self, version: str, glibc: int, root: Path, scratch: Path) -> Path:
        try:
            return wheels.install(self._files("python-packages.txt"), version, glibc, root, scratch)
        except SetupError as error:
            raise SetupError(
                f"Cannot install the {self.name} runtime's Python packages. Check that pip or uv works here.\n{error}"
            ) from None

    def _install_from_conda(self, packages: tuple[str, ...], root: Path, scratch: Path) -> None:
        script = (sys.executable, _PYTHON_RECIPE / "conda_install.py")
        try:
            wheels.unpack(self._files("conda-installer.txt"), scratch / "installer", scratch)
            env = {
                **os.environ,
                "PYTHONPATH": str(scratch / "installer"),
                "RATTLER_CACHE_DIR": str(scratch / "packages"),
            }
            debian.run_step([*script, f"{root}{_CONDA_FOLDER}", _CONDA_FOLDER, *packages], env=env)
        except SetupError as error:
            raise SetupError(
                f"Cannot install {', '.join(packages)} from conda-forge. CONDA_CHANNEL_ALIAS names a mirror.\n{error}"
            ) from None


def prepare_guest(runtime: Path) -> Path:
    """A copy of the guest, since the installed one may be unreadable to a sandbox's user or change under it."""
    sources = {
        path.relative_to(package.parent): path.read_bytes()
        for package in (_GUEST_SOURCE, _PROTOCOL_SOURCE)
        for path in sorted(package.rglob("*.py"))
    }

    def build(folder: Path, _scratch: Path) -> None:
        for name, content in sources.items():
            system_files.make_folder(folder, str(name.parent))
            system_files.write(folder / name, content)
        _compile(runtime, folder, GUEST_FOLDER)

    return built_once(home() / "guests" / _digest(runtime.name, sources), build)


def _version_of(pattern: re.Pattern[str], packages: list[Path]) -> str:
    return next(found[1] for package in packages if (found := pattern.match(package.name)))


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _compile_package(root: Path, path: Path) -> None:
    twin = Runtime("python").root / path.relative_to(root)
    if path.is_dir() and twin.is_dir():
        # It comes from the same lock, and is compiled already.
        shutil.rmtree(path)
        shutil.copytree(twin, path, symlinks=True)
    elif path.suffix != ".dist-info":
        _compile(root, path, f"/{(path if path.is_dir() else path.parent).relative_to(root)}")


def loader_of(root: Path) -> list[str]:
    """The root's own loader runs its programs where they lie, since chroot takes root."""
    loader = next(root.glob("usr/lib/*-linux-*/ld-linux*.so.*"))
    return [str(loader), "--library-path", str(loader.parent.relative_to(root))]


def _compile(root: Path, folder: Path, seen_as: str) -> None:
    """Imports take twice as long in gVisor without .pyc files, and a sandbox cannot write any."""
    python = [*loader_of(root), "usr/bin/python3", "-S", "-B"]
    options = ["-q", "--invalidation-mode=unchecked-hash", "-x", "sitecustomize", "-d", seen_as]
    debian.run_step([*python, "-m", "compileall", *options, folder], cwd=root, env={"PYTHONHOME": "usr"})
