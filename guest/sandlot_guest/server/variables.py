"""The environment variables of a sandbox's user, before those of its spec."""

from __future__ import annotations

import os

from sandlot_guest.browser import desktop as browser
from sandlot_guest.files import paths
from sandlot_guest.network import egress
from sandlot_guest.python.interpreters import USER_BASE

_DEFAULTS = {
    "LANG": "C.UTF-8",
    "SHELL": "/bin/bash",
    "npm_config_prefix": USER_BASE,  # For `npm install -g`.
    "JE_ARROW_MALLOC_CONF": "background_thread:false",  # pandas imports pyarrow, and a preloaded Python must fork.
}
# Each is set if the image has that path. The second spares node-gyp a download of Node's headers.
_PATHS = {"MATPLOTLIBRC": "/etc/matplotlibrc", "npm_package_config_node_gyp_nodedir": "/opt/node"}


def set_up() -> None:
    # The kubelet sets these even with service links off.
    for name in [name for name in os.environ if name.startswith("KUBERNETES_")]:
        del os.environ[name]
    os.environ.update(HOME=paths.HOME, USER="sandbox", LOGNAME="sandbox", **egress.environment())
    if browser.is_installed():
        os.environ.update(browser.ENVIRONMENT)
    present = {name: path for name, path in _PATHS.items() if os.path.exists(path)}
    for name, value in {**_DEFAULTS, **present}.items():
        os.environ.setdefault(name, value)
