"""What this machine needs before it can start sandboxes, set up at first use."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sandlot.errors import SetupError
from sandlot.home import home
from sandlot_operator.machines.local.builds import remove_old_builds
from sandlot_operator.machines.local.gvisor.runsc import Runsc
from sandlot_operator.machines.local.gvisor.runsc_choice import find_runsc
from sandlot_operator.machines.local.images.runtime import IMAGES, Runtime, prepare_guest
from sandlot_operator.machines.local.limits.cgroups import LIMITS, Cgroups, find_parents
from sandlot_operator.machines.local.pins import pinned


@dataclass(frozen=True)
class Host:
    runsc: Runsc
    runtime: Path
    guest: Path
    cgroups: Cgroups  # The parents of the sandboxes' own.

    def with_killable_first_process(self) -> "Host":
        flags = tuple(flag for flag in self.runsc.flags if "unkillable" not in flag)
        return replace(self, runsc=replace(self.runsc, flags=flags))

    def on_cores(self, cores: Sequence[int]) -> "Host":
        return replace(self, runsc=replace(self.runsc, cores=tuple(cores)))

    @property
    def unenforced_limits(self) -> list[str]:
        return [limit for limit in LIMITS if limit not in self.cgroups.folders]

    def describe(self) -> list[str]:
        return [
            f"runsc: {self.runsc.path}, version {self.runsc.version}",
            f"platform: {self.runsc.platform}, {'without' if os.geteuid() else 'as'} root",
            f"runtime: {self.runtime}",
        ]


def prepare_host() -> Host:
    """Blocks while it downloads and builds what is missing, and says so on stderr."""
    if (isolation := os.environ.get("SANDLOT_ISOLATION") or "gvisor") != "gvisor":
        raise SetupError(f"SANDLOT_ISOLATION={isolation} is not supported. Unset it, or set it to gvisor.")
    if sys.platform != "linux":
        raise SetupError("gVisor runs only on Linux. Set SANDLOT_URL to a gateway on another machine.")
    try:
        runtime = Runtime("python").prepare()
        guest = prepare_guest(runtime)
        runsc = find_runsc(runtime, guest)
        needed = (runtime.with_name(name) for name in pinned() if name)
        remove_old_builds({guest, *needed, *(Runtime(image).root for image in IMAGES)})
        return Host(runsc, runtime, guest, find_parents())
    except OSError as error:
        raise SetupError(f"Cannot set up {home()}: {error}. Set SANDLOT_HOME to a folder of yours with room.") from None
