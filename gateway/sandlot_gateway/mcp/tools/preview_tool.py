"""The tool that lets a person open a server that a model has started."""

from collections.abc import Callable
from typing import Annotated

from mcp.types import CallToolResult
from pydantic import Field

from sandlot.models.tickets import TicketInfo, TicketRequest
from sandlot_core.guests.link import Link
from sandlot_gateway.mcp import content
from sandlot_gateway.mcp.tools.actions import ADDS, Action
from sandlot_gateway.services.servers import is_listening

IssueTicket = Callable[[TicketRequest], TicketInfo]


class GetPreviewUrl(Action):
    """Get a URL at which the user can open a web server that runs in the sandbox, such as one from start_process.
    Whoever has the URL can use it, with no key. Inside the sandbox, go on using localhost."""

    tool_name = "get_preview_url"
    hints = ADDS

    port: Annotated[int, Field(ge=1, le=65_535)]
    """The port that the server listens on. It may listen on localhost alone."""

    async def run(self, link: Link, issue: IssueTicket) -> CallToolResult:
        ticket = issue(TicketRequest(purpose="preview", port=self.port))
        notes = f"It works until {ticket.expires_at}. Add a page's path to its end."
        if not await is_listening(link, self.port):
            notes += f" Nothing listens on port {self.port} yet."
        return content.reply(f"{ticket.url}\n[{notes}]")
