"""The hosts that the egress proxy has refused a sandbox, as its guest counts them."""

from sandlot.models.refusals import RefusalList, RefusedHost
from sandlot_core.guests.link import Link
from sandlot_protocol.messages.network import ListRefusals


async def list_refusals(link: Link) -> RefusalList:
    reply = await link.fetch(ListRefusals())
    return RefusalList(
        items=[
            RefusedHost(host=each.host, message=each.message, count=each.count, first=each.first, last=each.last)
            for each in reply.items
        ]
    )
