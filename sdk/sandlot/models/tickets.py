"""Tickets: URLs that open one thing in one sandbox, for clients that can send no header."""

from typing import Annotated, Literal, Self

from pydantic import Field, StrictInt, model_validator

from sandlot.models.fields import DURATION, Model, Request

DEFAULT_TICKET_SECONDS = 12 * 3600
Purpose = Literal["cdp", "vnc", "terminal", "mcp", "preview"]


class TicketRequest(Request):
    purpose: Purpose
    """What the URL opens."""
    port: Annotated[StrictInt, Field(ge=1, le=65_535)] | None = None
    """For a preview, the port inside the sandbox."""
    ttl_seconds: Annotated[StrictInt, Field(ge=1, le=30 * 86_400), DURATION] = DEFAULT_TICKET_SECONDS
    """When the URL stops working, and its open connections close."""

    @model_validator(mode="after")
    def _check_port(self) -> Self:
        if (self.purpose == "preview") != (self.port is not None):
            raise ValueError("port is needed for a preview, and is only for that")
        return self


class TicketInfo(Model):
    url: str
    expires_at: str


class Urls(Model):
    """Where other clients reach a sandbox. They can be read by name too, as `urls["cdp"]`."""

    api: str = ""
    base: str = ""
    """For AIO Sandbox's and Cua's clients, with the API key in a header."""
    mcp: str = ""
    """For MCP clients, with the API key in a header."""
    cdp: str | None = None
    """For CDP clients, if it has a browser. It holds a ticket."""
    vnc: str | None = None
    """A page that shows its screen, if it has a browser. It holds a ticket."""

    def __getitem__(self, name: str) -> str:
        if not (url := dict(self).get(name)):
            raise KeyError(name)
        return str(url)
