"""What all of AIO's requests and replies have in common."""

import functools
import re
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from fastapi import APIRouter, Response
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from sandlot.errors import SandlotError
from sandlot.models import fields
from sandlot_core import large_json
from sandlot_gateway.server import routing
from sandlot_protocol.constants import WORKSPACE

HOME = WORKSPACE
Reply = dict[str, Any]
Path = Annotated[fields.Path, AfterValidator(lambda path: re.sub(r"^/home/gem(?=/|$)", HOME, path))]
"""Programs written for AIO spell out its home folder."""
Seconds = Annotated[float, Field(ge=0, le=fields.MAX_TIMEOUT_SECONDS)]
Count = Annotated[int, Field(ge=0, lt=2**63)]


class NotSupportedError(SandlotError):
    code, status = "not_supported", 501

    def __init__(self, what: str) -> None:
        super().__init__(f"{what} is not supported by Sandlot. See docs/aio-and-cua-clients.md for what is.")


class Body(BaseModel):
    """A null stands for the default. So does false, in a field that we do not have; any other value is refused."""

    model_config = ConfigDict(defer_build=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_only(cls, given: dict[str, Any]) -> dict[str, Any]:
        for name, value in given.items():
            if name not in cls.model_fields and value is not None and value is not False:
                raise ValueError(f"{name[:40]} is not supported by Sandlot")
        return {name: value for name, value in given.items() if value is not None}


class _Route(routing.JsonRoute):
    """A reply can hold a run's whole output several times over, which FastAPI would write in one step."""

    def __init__(self, path: str, endpoint: Callable[..., Awaitable[object]], **options: Any) -> None:
        @functools.wraps(endpoint)
        async def encoding(**arguments: object) -> Response:
            if isinstance(answer := await endpoint(**arguments), Response):
                return answer
            return Response(await large_json.encode_off_loop(answer), media_type="application/json")

        super().__init__(path, encoding, **options)


def group(name: str) -> APIRouter:
    return routing.router(f"/s/{{name}}/v1/{name}", name, _Route)


def reply(data: object = None, *, success: bool = True, **beside: object) -> Reply:
    return {"success": success, "message": "Done." if success else "The code failed.", "data": data, **beside}
