"""The local browser runtime's Chromium, run outside any sandbox so that it reaches a gateway on loopback."""

import shlex
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from playwright.sync_api import Browser, sync_playwright

from sandlot_guest.browser import chromium
from sandlot_operator.machines.local.images.runtime import Runtime

# It needs the runtime's libraries and fonts, so the runtime becomes its root, read-only and in a namespace of its own.
_ENTER = """
set -e
mount --bind -o ro "$0" "$0"
for folder in /dev /proc /tmp; do mount --rbind $folder "$0$folder"; done
PATH=$PATH:/usr/sbin exec chroot "$0" "$@"
"""


@contextmanager
def host_chromium(folder: Path, *flags: str) -> Iterator[Browser]:
    """While it is open, this thread cannot call `asyncio.run`."""
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", _ENTER, str(Runtime("browser").prepare())]
    # The sandboxes' launcher turns off Chromium's own traffic, and the pages that it would load for each window.
    command += ["/usr/bin/python3", "-ISc", Path(chromium.__file__).read_text()]
    program = folder / "chromium"
    program.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    program.chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", "/tmp")  # Playwright keeps the profile and the downloads there.
        playwright = sync_playwright().start()
    try:
        with TemporaryDirectory(dir="/tmp") as home:
            env = {"PATH": "/usr/bin:/bin", "HOME": home, "LANG": "C.UTF-8"}
            with closing(playwright.chromium.launch(executable_path=program, args=flags, env=env)) as browser:
                yield browser
    finally:
        playwright.stop()
