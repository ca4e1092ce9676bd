"""What a sandbox is using, as its guest measures it, beside the limits in its status."""

from sandlot.models.fields import amount
from sandlot.models.usage import SandboxUsage
from sandlot_core.guests.link import Link
from sandlot_protocol.messages.usage import GetUsage


async def read(link: Link) -> SandboxUsage:
    """It does not delay an idle pause. Take the link from `link_if_running`, so as not to wake it either."""
    used = await link.ask(GetUsage())
    return SandboxUsage(
        cpu_seconds=used.cpu_seconds,
        cpu_limit=float(amount(link.limits["cpu"])),
        memory_bytes=used.memory_bytes,
        memory_limit_bytes=int(amount(link.limits["memory"])),
        disk_bytes=used.disk_bytes,
        disk_limit_bytes=int(amount(link.limits["disk"])),
        processes=used.processes,
        process_limit=int(link.limits["processes"]),
    )
