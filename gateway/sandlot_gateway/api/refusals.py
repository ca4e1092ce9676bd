"""The hosts that the egress proxy has refused a sandbox."""

from sandlot.models.refusals import RefusalList
from sandlot_gateway.api.parameters import Linked
from sandlot_gateway.server import routing
from sandlot_gateway.services import refusals

router = routing.router("/api/v1/sandboxes/{name}", "Sandboxes")


@router.get("/refusals")
async def list_refusals(link: Linked) -> RefusalList:
    """The latest 100 hosts, as the sandbox tells it. The audit log is the record that its code cannot change."""
    return await refusals.list_refusals(link)
