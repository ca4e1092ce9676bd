"""This user's pip configuration, read without pip, which may not be installed."""

import configparser
import os
import sys
from pathlib import Path

from sandlot.errors import SetupError

_UV_VARIABLES = {"index-url": "UV_DEFAULT_INDEX", "trusted-host": "UV_INSECURE_HOST", "cert": "SSL_CERT_FILE"}


def read_files() -> dict[str, str]:
    """What `pip install` would take from its files, by names such as `index-url`."""
    if (chosen := os.environ.get("PIP_CONFIG_FILE", "")) == os.devnull:
        return {}
    system = [Path(folder, "pip/pip.conf") for folder in (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")]
    config_home = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    user = [] if os.path.exists(chosen) else [Path.home() / ".pip/pip.conf", Path(config_home, "pip/pip.conf")]
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read([*system, "/etc/pip.conf", *user, Path(sys.prefix, "pip.conf"), chosen])
    except (configparser.Error, ValueError):
        raise SetupError("The user's pip.conf is malformed. Check it with `pip config list`.") from None
    sections = filter(parser.has_section, ("global", "install"))
    return {name.replace("_", "-"): value for section in sections for name, value in parser.items(section) if value}


def environment_for_uv() -> dict[str, str]:
    """This process's variables, with pip's settings under uv's names, since uv reads only its own configuration."""
    try:
        files = read_files()
    except SetupError:
        files = {}  # uv's own settings may be enough.
    variables = {}
    for name, variable in _UV_VARIABLES.items():
        if value := os.environ.get(f"PIP_{name.upper().replace('-', '_')}") or files.get(name):
            variables[variable] = value.replace("\n", " ").strip()
    return {**variables, **os.environ}
