"""The sandbox that a token opens, and the user that a call names."""

import base64
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Header, Request

from sandlot.errors import InvalidRequestError
from sandlot_core.guests.link import Link
from sandlot_core.resources.objects import Object, name_of
from sandlot_core.resources.origins import origin_of
from sandlot_gateway.auth.context import Caller
from sandlot_gateway.compat.e2b import lifetimes

DEFAULT_USER = "user"


@dataclass(frozen=True)
class Target:
    sandbox: Object
    link: Link

    def account(self, name: str | None) -> str | None:
        """For the `user` of a request to the guest. None is the sandbox's own."""
        origin = origin_of(self.sandbox)
        if not name or name == (origin.user if origin.root else DEFAULT_USER):
            return None
        if not origin.root:
            raise InvalidRequestError(
                f'Sandbox "{name_of(self.sandbox)}" has no root, so nothing in it can be done as "{name[:40]}". '
                f'An admin must set allowRoot in the template "{origin.template}". New sandboxes then have root.'
            )
        return name


async def _target(request: Request, caller: Caller) -> Target:
    sandboxes, name = caller.sandboxes, request.state.sandbox
    await lifetimes.for_call(sandboxes, sandbox := await sandboxes.get(name))
    return Target(sandbox, await sandboxes.link(name))


Opened = Annotated[Target, Depends(_target)]


async def _rpc_account(target: Opened, authorization: Annotated[str, Header()] = "") -> str | None:
    """Basic authorization holds a Unix user here, and is no credential."""
    scheme, _, given = authorization.partition(" ")
    try:
        name = base64.b64decode(given).decode().partition(":")[0] if scheme == "Basic" else None
    except ValueError:
        raise InvalidRequestError("Authorization must be a user's name, as Basic.") from None
    return target.account(name)


RpcAccount = Annotated[str | None, Depends(_rpc_account)]
