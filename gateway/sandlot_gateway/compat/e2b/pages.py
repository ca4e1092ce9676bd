"""How E2B's lists are cut into pages."""

from typing import Annotated

from fastapi import Query, Response

from sandlot_core.resources.objects import Object

Limit = Annotated[int, Query(ge=1, le=1000)]
NextToken = Annotated[str, Query(alias="nextToken")]


def with_next_token(response: Response, page: tuple[list[Object], str | None]) -> list[Object]:
    items, following = page
    if following:
        response.headers["x-next-token"] = following
    return items
