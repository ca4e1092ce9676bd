"""The sandbox's ports, and the hosts that it was refused."""

from typing import Annotated

from sandlot_protocol.egress import MAX_HOSTS, MAX_TEXT_CHARACTERS
from sandlot_protocol.messages.base import Between, Done, Message, Query, Request

_Text = Annotated[str, Between(0, MAX_TEXT_CHARACTERS)]
_Time = Annotated[float, Between(0, 2**36)]


class OpenTunnel(Request[Done], op="tunnel"):
    """After the reply the caller sends one byte, and from then on the connection carries the port's raw bytes."""

    port: int


class HostRefusals(Message):
    host: _Text
    message: _Text
    count: Annotated[int, Between(1, 2**52)]
    first: _Time
    last: _Time


class Refusals(Message):
    items: Annotated[list[HostRefusals], Between(0, MAX_HOSTS)]


class ListRefusals(Query[Refusals], op="refusals"):
    pass
