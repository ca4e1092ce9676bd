"""Read sudo's command line."""

from __future__ import annotations

import fnmatch
import getopt
from collections.abc import Mapping
from typing import Any

USAGE = "usage: sudo [-bEHknS] [-D FOLDER] [-g GROUP] [-u USER] [VAR=VALUE ...] [-i | -s] [COMMAND [ARGUMENT ...]]"
# Each letter with its long name. = marks one that takes a value.
_NAMES = (
    "A askpass, b background, D chdir=, E preserve-env, g group=, H set-home, h help, i login, K remove-timestamp, "
    "k reset-timestamp, l list, n non-interactive, p prompt=, S stdin, s shell, u user=, V version, v validate"
)
_LONG = {name: letter for letter, name in map(str.split, _NAMES.split(","))}
_SHORT = "".join(letter + ":" * name.endswith("=") for name, letter in _LONG.items())
_LETTERS = {f"--{name.rstrip('=')}": f"-{letter}" for name, letter in _LONG.items()}
# These describe the terminal and the language, or lead to the egress proxy and the package mirror.
_KEPT = ("TERM", "COLORTERM", "DISPLAY", "LANG*", "LC_*", "TZ", "DEBIAN_FRONTEND")
_KEPT_FOR_NETWORK = ("*_PROXY", "*_proxy", "PIP_*", "UV_*", "npm_config_*")
_NEVER_KEPT = ("PATH", "USER", "LOGNAME", "npm_config_prefix")


class Options:
    def __init__(self, arguments: list[str]) -> None:
        """Raises `getopt.GetoptError`."""
        # getopt has no option whose value may be left out.
        respelled = [word.replace("--preserve-env=", "--keep=", 1) for word in arguments]
        self.flags: dict[str, str] = {}
        self._assigned: dict[str, str] = {}
        self._listed: list[str] = []
        while True:
            pairs, respelled = getopt.getopt(respelled, _SHORT, [*_LONG, "keep="])
            self.flags.update((_LETTERS.get(flag, flag), value) for flag, value in pairs)
            self._listed += [name for flag, names in pairs if flag == "--keep" for name in names.split(",")]
            self.command = arguments[len(arguments) - len(respelled) :]
            name, is_assignment, value = self.command[0].partition("=") if self.command else ("", "", "")
            if not (name and is_assignment) or "/" in name:
                return
            self._assigned[name] = value
            del respelled[0]

    def has(self, letters: str) -> bool:
        return any(f"-{letter}" in self.flags for letter in letters)

    def order(self, env: Mapping[str, str]) -> dict[str, Any]:
        """`env` is the caller's."""
        patterns = ["*"] if self.has("E") else [*_KEPT, *_KEPT_FOR_NETWORK]
        dropped = (*_NEVER_KEPT, *(["HOME"] if self.has("Hi") else ()))
        kept = {name for pattern in patterns for name in fnmatch.filter(env, pattern) if name not in dropped}
        return {
            "command": self.command,
            "user": self.flags.get("-u", "").lstrip("#"),
            "group": self.flags.get("-g", "").lstrip("#"),
            "shell": "login" if self.has("i") else "plain" if self.has("s") else None,
            "env": {name: env[name] for name in (*kept, *self._listed) if name in env} | self._assigned,
        }
