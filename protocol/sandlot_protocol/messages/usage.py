"""What a sandbox is using."""

from typing import Annotated

from sandlot_protocol.messages.base import Between, Message, Request

_Amount = Annotated[int, Between(0, 2**52)]


class UsageReport(Message):
    cpu_seconds: Annotated[float, Between(0, 2**40)]
    memory_bytes: _Amount
    disk_bytes: _Amount
    processes: _Amount


class GetUsage(Request[UsageReport], op="usage"):
    """It does not count as use of the sandbox."""
