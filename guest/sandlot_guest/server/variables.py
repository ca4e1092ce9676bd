"""The environment variables of a sandbox's user, before those of its spec."""

from __future__ import annotations

import os
import re

from sandlot_guest.browser import desktop as browser
from sandlot_guest.files import paths
from sandlot_guest.image import programs
from sandlot_guest.network import egress
from sandlot_protocol.constants import HOMES, IMAGE_WORKDIR_VARIABLE
from sandlot_protocol.messages.control import Layout

_SAVED_BY_TOOLKIT = "/dev/shm/environ"
_DEFAULTS = {
    "LANG": "C.UTF-8",
    "JE_ARROW_MALLOC_CONF": "background_thread:false",  # pandas imports pyarrow, and a preloaded Python must fork.
}
# Each is set if the image has that path. The second spares node-gyp a download of Node's headers.
_PATHS = {"MATPLOTLIBRC": "/etc/matplotlibrc", "npm_package_config_node_gyp_nodedir": "/opt/node"}


def restore() -> None:
    """The toolkit starts the guest without its variables."""
    with open(_SAVED_BY_TOOLKIT, errors="surrogateescape", newline="") as file:
        entries = [entry.partition("=") for entry in file.read().split("\0")]
    os.unlink(_SAVED_BY_TOOLKIT)
    os.environ.clear()
    os.environ.update({name: value for name, _, value in entries if name})


def set_up(layout: Layout | None, account: str | None) -> None:
    """With `root`, these are user 0's, and `of_user` has what differs for the sandbox's `user`."""
    # The kubelet sets these even with service links off.
    for name in [name for name in os.environ if name.startswith("KUBERNETES_")]:
        del os.environ[name]
    user = "root" if layout and layout.root else account or "sandbox"
    is_prepared = not layout or layout.is_prepared
    is_as_in_docker = user == "root" and not is_prepared
    # Where the image does not say, runsc gives "/".
    home = (os.environ.get("HOME", "").rstrip("/") or "/root") if is_as_in_docker else paths.HOME
    if account:
        home = "/root" if user == "root" else f"{HOMES}/{account}"
    os.environ.update(HOME=home, USER=user, LOGNAME=user, **egress.environment())
    path, own = os.environ.get("PATH", os.defpath), f"{home}/.local/bin"
    os.environ["PATH"] = f"{own}:{path}" if is_prepared else f"{path}:{own}"
    if not is_prepared:
        os.environ[IMAGE_WORKDIR_VARIABLE] = os.getcwd()
    if has_browser(layout):
        os.environ.update(browser.ENVIRONMENT)
    present = {name: path for name, path in _PATHS.items() if os.path.exists(path)}
    # For `npm install -g`.
    prefix = {} if is_as_in_docker else {"npm_config_prefix": "/usr/local" if user == "root" else f"{home}/.local"}
    for name, value in {**_DEFAULTS, "SHELL": programs.shell()[-1], **prefix, **present}.items():
        os.environ.setdefault(name, value)


def of_user(name: str) -> dict[str, str]:
    home = f"{HOMES}/{name}"
    path = re.sub(r"^/root/\.local/bin(?=:)|(?<=:)/root/\.local/bin$", f"{home}/.local/bin", os.environ["PATH"])
    return {"HOME": home, "USER": name, "LOGNAME": name, "PATH": path, "npm_config_prefix": f"{home}/.local"}


def has_browser(layout: Layout | None) -> bool:
    return (not layout or layout.is_prepared) and browser.is_installed()
