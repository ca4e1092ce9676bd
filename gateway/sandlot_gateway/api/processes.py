"""Start commands in the background, and look at them and at sessions without waiting."""

from typing import Annotated

from fastapi import Query, Request

from sandlot.models.processes import OutputRequest, ProcessInfo, ProcessList, ProcessOutput, SessionList, StartRequest
from sandlot_gateway.api.parameters import Linked
from sandlot_gateway.api.runs import RunId
from sandlot_gateway.server import routing
from sandlot_gateway.services import processes, servers

router = routing.router("/api/v1/sandboxes/{name}", "Processes")


@router.post("/processes", status_code=201)
async def start_process(body: StartRequest, link: Linked, key: routing.IdempotencyKey = None) -> ProcessInfo:
    """It is a run: feed, signal, cancel or attach to it under `runs/{id}`. With `port`, this waits for that."""
    return await servers.start(link, body, key)


@router.get("/processes")
async def list_processes(link: Linked) -> ProcessList:
    return ProcessList(items=await processes.list_processes(link))


@router.get("/runs/{run_id}/output")
async def read_output(
    run_id: RunId, query: Annotated[OutputRequest, Query()], request: Request, link: Linked
) -> ProcessOutput:
    """Its state, and what it has written since the offsets."""
    return await routing.while_connected(request.receive, processes.output(link, run_id, query))


@router.get("/sessions")
async def list_sessions(link: Linked) -> SessionList:
    return SessionList(items=await processes.list_sessions(link))
