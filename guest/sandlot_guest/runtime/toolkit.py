"""Make the toolkit: all that the guest needs to run in an image that has no Python, no shell and no C library.

It takes the interpreter that runs this script, bash and a static BusyBox from a Debian root, which need not be `/`.

Usage: toolkit.py ROOT TARGET PACKAGE_FOLDER...
"""

import importlib.util
import marshal
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

TOOLKIT = "/.sandlot"
_VERSION = "{}.{}".format(*sys.version_info)
# The guest has no use for them, and a pod copies the toolkit as it starts.
_LEFT_OUT = re.compile(
    r"(config-|lib2to3|distutils|ensurepip|venv|unittest|test|idlelib|tkinter|turtle|pydoc|doctest|sitecustomize|email"
    r"|xml|html|http|wsgiref|sqlite3|dbm|curses|multiprocessing|ssl|_pydecimal|encodings/(cp\d|mac_|iso8859|iso2022))"
)
_EXTENSIONS = re.compile(
    r"(_asyncio|_blake2|_contextvars|_ctypes|_json|_queue|_sha\d+|_typing|mmap|resource|termios)\."
)
_MOUNT_POINTS = ("socket", "egress", "volumes/root", "volumes/workspace", "volumes/tmp")
_FILES = {
    "hostname": "sandbox\n",
    "resolv.conf": "nameserver 127.0.0.1\n",
    # The image's variables, such as LD_PRELOAD, are for its own programs. The guest reads them from that file.
    "start": f"""
{TOOLKIT}/bin/busybox cat /proc/$$/environ >/dev/shm/environ
exec -a env {TOOLKIT}/bin/busybox -i LC_ALL=C {TOOLKIT}/lib/ld.so --inhibit-cache --library-path {TOOLKIT}/lib \\
  {TOOLKIT}/bin/python3 -Xutf8 -ISc \\
  'import sys; sys.path.append("{TOOLKIT}/guest.zip"); from sandlot_guest.server.daemon import main; main()'
""",
}


def make(root: Path, target: Path, packages: list[Path]) -> None:
    standard, extensions = root / f"usr/lib/python{_VERSION}", target / f"lib/python{_VERSION}/lib-dynload"
    for folder in (target / "bin", extensions, *(target / name for name in _MOUNT_POINTS)):
        folder.mkdir(parents=True)
    for name, source in {"python3": f"python{_VERSION}", "bash": "bash", "busybox": "busybox"}.items():
        shutil.copy(_program(root, source), target / "bin" / name)
    for extension in standard.glob("lib-dynload/*"):
        if _EXTENSIONS.match(extension.name):
            shutil.copy(extension, extensions)
    _copy_libraries(root, [target / "bin/python3", target / "bin/bash", *extensions.iterdir()], target / "lib")
    shutil.copy(standard / "os.py", extensions.parent)  # Python finds its library by this file.
    _zip_standard_library(standard, target / f"lib/python{_VERSION.replace('.', '')}.zip")
    _zip_packages(packages, target / "guest.zip")
    shutil.copy(Path(__file__).parent.parent / "environments.py", target)
    shutil.copy(root / "etc/ssl/certs/ca-certificates.crt", target)
    for name, text in _FILES.items():
        (target / name).write_text(text)
    for path in (target, *target.rglob("*")):
        path.chmod(0o755)


def _program(root: Path, name: str) -> Path:
    return next(path for folder in ("usr/bin", "bin") if (path := root / folder / name).is_file())


def _copy_libraries(root: Path, programs: list[Path], folder: Path) -> None:
    loader = next(root.glob("usr/lib/*-linux-*/ld-linux*.so.*"))
    for program in programs:
        command = [str(loader), "--inhibit-cache", "--library-path", str(loader.parent), "--list", str(program)]
        listing = subprocess.run(command, env={}, capture_output=True, text=True, check=True).stdout
        for name in re.findall(r"^\s*(lib\S+) => ", listing, re.MULTILINE):
            if not (folder / name).exists():
                shutil.copy(loader.parent / name, folder)
    # No option keeps the loader from the libraries that the image lists in this file.
    (folder / "ld.so").write_bytes(loader.read_bytes().replace(b"/etc/ld.so.preload\0", b"/dev/null/.preload\0"))


def _zip_standard_library(standard: Path, archive: Path) -> None:
    with zipfile.ZipFile(archive, "w") as modules:
        for source in sorted(standard.rglob("*.py")):
            if source.exists() and not _LEFT_OUT.match(name := str(source.relative_to(standard))):
                cached = Path(importlib.util.cache_from_source(str(source)))
                modules.writestr(f"{name}c", cached.read_bytes() if cached.exists() else _compiled(source, name))


def _zip_packages(packages: list[Path], archive: Path) -> None:
    """With the sources, for an image's Python of another version."""
    with zipfile.ZipFile(archive, "w") as modules:
        for package in packages:
            for source in sorted(package.rglob("*.py")):
                name = str(source.relative_to(package.parent))
                modules.writestr(name, source.read_bytes())
                modules.writestr(f"{name}c", _compiled(source, f"{TOOLKIT}/{archive.name}/{name}"))


def _compiled(source: Path, shown_as: str) -> bytes:
    """As a .pyc file that is never checked against its source."""
    header = importlib.util.MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8)
    return header + marshal.dumps(compile(source.read_bytes(), shown_as, "exec", dont_inherit=True))


if __name__ == "__main__":
    os.umask(0o022)
    make(Path(sys.argv[1]), Path(sys.argv[2]), [Path(folder) for folder in sys.argv[3:]])
