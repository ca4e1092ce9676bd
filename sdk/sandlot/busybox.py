"""The guest's BusyBox. A sandbox with `image` or `root` has it, whatever programs its image lacks."""

from sandlot_protocol.constants import TOOLKIT

BUSYBOX = f"{TOOLKIT}/bin/busybox"


def shell_command(script: str, *arguments: str) -> list[str]:
    """The script sees the arguments as $1, $2 and so on."""
    return [BUSYBOX, "sh", "-c", script, "sh", *arguments]
