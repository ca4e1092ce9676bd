"""Pybox's one route."""

from fastapi import Request, Response

from sandlot.connection import checked
from sandlot.errors import SandlotError
from sandlot.models import fields
from sandlot.models.work import RunRequest
from sandlot.pybox import TIMED_OUT, Config, Payload, variables
from sandlot_core import large_json
from sandlot_gateway.auth.context import Caller
from sandlot_gateway.server import routing
from sandlot_gateway.server.problems import problem
from sandlot_gateway.services.fresh_runs import FreshRun

router = routing.router("", "Pybox", routing.RunRoute)


class PyboxRequest(fields.Request):
    code: str
    """Python source. Its `result` variable comes back."""
    input: fields.Variables | None = None
    """Values that the code sees as variables."""


@router.post("/run", response_model=Payload)
async def run_as_pybox(
    body: PyboxRequest, request: Request, caller: Caller, key: routing.IdempotencyKey = None
) -> Response:
    """Runs Python in a fresh sandbox, with Pybox's default limits. After 5 seconds of running, the answer is 504."""
    config = Config()
    with checked():
        work = RunRequest(python=body.code, timeout_seconds=config.timeout, resources=config.resources)
    work.input = variables(routing.with_input(request, body).input)
    # The status depends on how the run ends, so nothing can be sent before then.
    result = await routing.while_connected(request.receive, FreshRun(caller.sandboxes, work).result(key))
    if result.status == "timeout":
        return problem(SandlotError(TIMED_OUT, code="timeout"), 504)
    return Response(large_json.encode(Payload.of(result).model_dump()), media_type="application/json")
