"""E2B's rules for outgoing traffic, as a sandbox's `network`."""

import ipaddress
from typing import Annotated

from pydantic import Field

from sandlot.models.sandboxes import Network
from sandlot_gateway.compat.e2b.bodies import Body
from sandlot_gateway.compat.e2b.errors import NotSupportedError

_EVERYTHING = ("0.0.0.0/0", "::/0")
Entries = Annotated[list[Annotated[str, Field(max_length=260)]], Field(max_length=256)]


class Rules(Body):
    allow_out: Entries = Field(default_factory=list)
    deny_out: Entries = Field(default_factory=list)

    def within(self, ceiling: Network | None, has_internet: bool) -> Network:
        """With no rule, all that the template allows."""
        if partial := next((entry for entry in self.deny_out if entry not in _EVERYTHING), None):
            advice = "Deny 0.0.0.0/0, and list what is allowed. Private addresses are closed by default."
            raise NotSupportedError(f'"{partial}" in denyOut', advice)
        is_restricted = self.allow_out or self.deny_out or not has_internet
        if not is_restricted or _EVERYTHING[0] in self.allow_out:
            return ceiling or Network()
        return Network(allow=[_host(entry) for entry in self.allow_out])

    @classmethod
    def of(cls, network: Network | None) -> "Rules":
        allowed = network.allow if network else []
        return cls() if "*" in allowed else cls(allowOut=allowed, denyOut=[_EVERYTHING[0]])


def _host(entry: str) -> str:
    try:
        addresses = ipaddress.ip_network(entry, strict=False)
    except ValueError:
        return entry
    if addresses.num_addresses > 1:
        raise NotSupportedError(f'The range "{entry}" in allowOut', "List names or single addresses.")
    return f"[{addresses.network_address}]" if addresses.version == 6 else str(addresses.network_address)
