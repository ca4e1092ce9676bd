"""The hosts that a sandbox was refused. The sandbox keeps the list, so its code can forge it."""

from typing import Annotated

from pydantic import Field

from sandlot.models.fields import Model
from sandlot_protocol.egress import MAX_HOSTS, MAX_TEXT_CHARACTERS

_Text = Annotated[str, Field(max_length=MAX_TEXT_CHARACTERS)]
_Time = Annotated[float, Field(ge=0, lt=2**37, allow_inf_nan=False)]


class RefusedHost(Model):
    host: _Text
    """As an entry of `network.allow`, or `packages` for the package mirror."""
    message: _Text
    """The proxy's latest reason."""
    count: Annotated[int, Field(ge=1, lt=2**53)]
    first: _Time
    """In seconds since 1970."""
    last: _Time
    """In seconds since 1970."""


class RefusalList(Model):
    items: Annotated[list[RefusedHost], Field(max_length=MAX_HOSTS)]
    """The latest first."""
