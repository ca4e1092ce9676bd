"""What the packages' install scripts would make in a root. Running them takes root."""

from pathlib import Path

from sandlot_operator.machines.local.bundle import MOUNT_POINTS, USER_ID

_FOLDERS = (
    *("etc/ssl/certs", "etc/opt", "media", "mnt", "root", "run/lock", "srv", "var/mail", "var/opt"),
    *(f"usr/local/{name}" for name in ("etc", "include", "sbin", "share/ca-certificates", "share/man", "src")),
)
_SHARED_FOLDERS = ("run/lock", "var/tmp")
_SESSION = "session required pam_unix.so\n"
_FILES = {
    # As in Debian's container images. Otherwise an update adds over 100 MB to the disk and to each snapshot.
    "etc/apt/apt.conf.d/50save-space": 'Acquire::GzipIndexes "true";\nAcquire::Languages "none";\n'
    'APT::Keep-Downloaded-Packages "false";\nDir::Cache::pkgcache "";\nDir::Cache::srcpkgcache "";\n',
    "etc/environment": "",
    "etc/hostname": "sandbox\n",
    "etc/hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
    "etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\nprotocols: files\nservices: files\n",
    "etc/pam.d/common-account": "account required pam_unix.so\n",
    "etc/pam.d/common-auth": "auth required pam_unix.so\n",
    "etc/pam.d/common-password": "password required pam_unix.so\n",
    "etc/pam.d/common-session": _SESSION,
    "etc/pam.d/common-session-noninteractive": _SESSION,
    "etc/resolv.conf": "nameserver 127.0.0.1\n",
    "etc/shells": "/bin/sh\n/bin/bash\n/usr/bin/sh\n/usr/bin/bash\n",
    # As in Debian's container images, installing a server does not start it.
    "usr/sbin/policy-rc.d": "#!/bin/sh\nexit 101\n",
}
_LINKS = {
    "usr/bin/awk": "mawk",
    "usr/bin/python": "python3",
    "usr/bin/which": "which.debianutils",
    "etc/localtime": "../usr/share/zoneinfo/Etc/UTC",
    "etc/mtab": "../proc/mounts",
    "var/lock": "../run/lock",
    "var/run": "../run",
}


def create(root: Path) -> None:
    for folder in (*MOUNT_POINTS, *_FOLDERS):
        make_folder(root, folder.lstrip("/"))
    for folder in _SHARED_FOLDERS:
        (root / folder).chmod(0o1777)
    for name, text in (_FILES | _accounts(root) | _authorities(root)).items():
        write(root / name, text.encode(), 0o755 if text.startswith("#!") else 0o644)
    for name, target in _LINKS.items():
        if not (path := root / name).is_symlink():
            if path.is_dir():
                path.rmdir()
            if not path.exists():
                path.symlink_to(target)


def make_folder(base: Path, name: str) -> None:
    for part in Path(name).parts:
        base /= part
        base.mkdir(parents=True, exist_ok=True)
        base.chmod(0o755)


def write(path: Path, content: bytes, mode: int = 0o644) -> None:
    path.unlink(missing_ok=True)  # An absolute link in the root would lead to the host's own file.
    path.write_bytes(content)
    path.chmod(mode)


def _accounts(root: Path) -> dict[str, str]:
    users, groups = ((root / f"usr/share/base-passwd/{name}.master").read_text() for name in ("passwd", "group"))
    if "\n_apt:" not in users:  # Before Debian 12, apt's own script added it.
        users += "_apt:*:42:65534::/nonexistent:/usr/sbin/nologin\n"
    return {
        "etc/passwd": f"{users}sandbox:*:{USER_ID}:{USER_ID}::/workspace:/bin/bash\n",
        "etc/group": f"{groups}sandbox:*:{USER_ID}:\n",
    }


def _authorities(root: Path) -> dict[str, str]:
    certificates = sorted(root.glob("usr/share/ca-certificates/mozilla/*.crt"))
    return {
        "etc/ca-certificates.conf": "".join(f"mozilla/{path.name}\n" for path in certificates),
        "etc/ssl/certs/ca-certificates.crt": "\n".join(path.read_text() for path in certificates),
    }
