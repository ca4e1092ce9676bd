"""What the codecs of libraries' types need from the encoder and the decoder, which call them."""

import datetime
from collections.abc import Iterable
from typing import Any, Protocol

from sandlot_protocol.values.packet import PacketReader, PacketWriter, Tree


class ValueEncoder(Protocol):
    packet: PacketWriter

    def encode(self, value: Any) -> Tree: ...
    def items(self, values: Iterable[Any]) -> list[Tree]: ...
    def attributes(self, values: dict[str, Any]) -> dict[str, Tree]: ...
    def zone(self, zone: datetime.tzinfo | None) -> Tree: ...


class ValueDecoder(Protocol):
    packet: PacketReader

    def decode(self, tree: Tree) -> Any: ...
    def items(self, trees: list[Tree]) -> list[Any]: ...
    def attributes(self, trees: dict[str, Tree]) -> dict[str, Any]: ...
