"""Parameters that several routes take."""

from typing import Annotated, Any

from fastapi import Depends, Header, Query

from sandlot.endpoint import OWNER_HEADER
from sandlot_core.guests.link import Link
from sandlot_gateway.auth.context import Caller

PAGE = 500
After = Annotated[str, Query(description="The `next` of the page before.")]
Limit = Annotated[int, Query(ge=1, le=1000)]
Search = Annotated[
    str, Query(max_length=200, description="Words that must each be in its name, phase, template, sandbox or labels.")
]
Owner = Annotated[int | None, Header(alias=OWNER_HEADER, gt=0, lt=2**31, include_in_schema=False)]
Wait = Annotated[float, Query(gt=0, le=3600, description="Seconds to wait for the sandbox, as when the quota is full.")]
StartWait = Annotated[
    float | None,
    Query(gt=0, le=3600, description="Seconds to wait for the sandbox: 60, or 600 with an image or a snapshot."),
]

BYTES: dict[str, Any] = {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}


def sort_by(*fields: str) -> Any:
    description = f"One of {', '.join(fields)}. A minus before it reverses the order."
    return Query(pattern=f"^-?({'|'.join(fields)})$", description=description)


async def _link(name: str, caller: Caller) -> Link:
    return await caller.sandboxes.link(name)


Linked = Annotated[Link, Depends(_link)]
