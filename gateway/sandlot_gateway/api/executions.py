"""Runs that outlast the connection."""

from typing import Annotated

from fastapi import Query, Request

from sandlot.models.executions import CreateExecution, ExecutionDetails, ExecutionInfo, ExecutionList
from sandlot_gateway.api.parameters import PAGE, After, Limit, Search, sort_by
from sandlot_gateway.auth.context import Caller
from sandlot_gateway.server import routing
from sandlot_gateway.services.executions import describe, describe_with_code

router = routing.router("/api/v1/executions", "Executions")
Sort = Annotated[str, sort_by("name", "phase", "sandbox", "createdAt")]


@router.post("", status_code=201)
async def create_execution(spec: CreateExecution, caller: Caller, key: routing.IdempotencyKey = None) -> ExecutionInfo:
    """Answers at once, before it runs."""
    return describe(await caller.executions.create(spec, key))


@router.get("")
async def list_executions(
    caller: Caller, after: After = "", limit: Limit = PAGE, search: Search = "", sort: Sort = "name"
) -> ExecutionList:
    items, following = caller.executions.page(after, limit, search, sort)
    return ExecutionList(items=[describe(item) for item in items], next=following)


@router.get("/{name}")
async def read_execution(
    name: str,
    caller: Caller,
    request: Request,
    wait: Annotated[float, Query(ge=0, le=3600, description="Seconds to wait for it to be complete.")] = 0,
) -> ExecutionDetails:
    return describe_with_code(await routing.while_connected(request.receive, caller.executions.wait(name, wait)))


@router.post("/{name}/cancel")
async def cancel_execution(name: str, caller: Caller) -> ExecutionInfo:
    return describe(await caller.executions.cancel(name))


@router.delete("/{name}", status_code=204)
async def delete_execution(name: str, caller: Caller) -> None:
    """Ends its run, if that is still going."""
    await caller.executions.delete(name)
