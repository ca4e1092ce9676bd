"""The names of Secrets, and the hosts that a Secret's values may be sent to."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from sandlot.models.fields import Request
from sandlot.models.hosts import HostEntry, Hosts

_SECRET_NAME = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*"


def _check_secret_name(name: str) -> str:
    if not re.fullmatch(_SECRET_NAME, name):
        raise ValueError("a Secret's name is lowercase letters and digits, with hyphens or dots between them")
    return name


SecretName = Annotated[
    str, Field(max_length=253, json_schema_extra={"pattern": f"^{_SECRET_NAME}$"}), AfterValidator(_check_secret_name)
]
AllowedSecret = Annotated[str, Field(pattern=rf"^(\*|{_SECRET_NAME})$", max_length=253)]


def _check_recipient(entry: str) -> str:
    hosts = Hosts.parse(entry)
    if hosts.pattern == "*":
        raise ValueError(f"with {entry!r}, code could send the value to a server of its own; name the hosts")
    if not hosts.for_tls().ports:
        raise ValueError(f"{entry!r} is plain HTTP, and a credential is sent only over TLS")
    return entry


class Credential(Request):
    """A Secret, and where the egress proxy sends its values."""

    secret: SecretName
    """The Secret's name."""
    hosts: Annotated[list[Annotated[HostEntry, AfterValidator(_check_recipient)]], Field(min_length=1, max_length=16)]
    """As host, host:port or *.example.org. The default port is 443."""


class AllowedCredential(Request):
    """A Secret, and where a sandbox may have its values sent."""

    secret: AllowedSecret
    """The Secret's name; * is any in the namespace."""
    hosts: Annotated[list[HostEntry], Field(min_length=1, max_length=256)]
    """As in `network.allow`; * is any host."""
