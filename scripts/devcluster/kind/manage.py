"""Create or delete the kind cluster, or load an image into it.

Usage: manage.py NAME (create CONFIG | load IMAGE | delete)
"""

import os
import shutil
import sys
from pathlib import Path

from pytest_kind import KindCluster


def main(name: str, action: str, argument: str = "") -> None:
    installed = shutil.which("kind")
    cluster = KindCluster(name, Path(os.environ["KUBECONFIG"]), kind_path=Path(installed) if installed else None)
    cluster.ensure_kind()
    match action:
        case "create":
            cluster.create(argument)
        case "load":
            cluster.load_docker_image(argument)
        case "delete":
            cluster.delete()
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
