"""Install packages from conda-forge. CONDA_CHANNEL_ALIAS names a mirror, as it does for conda.

Usage: conda_install.py FOLDER SEEN_AS PACKAGE...
SEEN_AS is the path that the folder has when its programs run.
"""

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve


async def main(folder: str, seen_as: str, *packages: str) -> None:
    mirror = os.environ.get("CONDA_CHANNEL_ALIAS", "").rstrip("/")
    channel = f"{mirror}/conda-forge" if mirror else "conda-forge"
    records = await solve([channel], packages, virtual_packages=VirtualPackage.detect())
    await install(records, folder, alternative_target_prefix=seen_as, show_progress=False)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
    # Python's shutdown can abort the process while one of rattler's threads is still returning from its last callback.
    os._exit(0)
