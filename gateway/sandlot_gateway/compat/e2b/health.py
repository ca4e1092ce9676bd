"""Whether a sandbox runs."""

from sandlot_gateway.compat.e2b.target import Opened
from sandlot_gateway.server import routing

router = routing.router("/e2b", "E2B")


@router.get("/health", status_code=204)
async def e2b_is_running(_: Opened) -> None:
    """Opening one that is paused or gone gives 502."""
