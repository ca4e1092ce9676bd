"""Run a batch, and answer with a line of JSON as each run ends."""

from fastapi import Response

from sandlot.errors import SandlotError
from sandlot.models.batches import BatchLine, BatchRequest
from sandlot.models.results import Result
from sandlot_core.resources.stored_results import dump
from sandlot_gateway.api.parameters import StartWait
from sandlot_gateway.auth.context import Caller
from sandlot_gateway.server import routing
from sandlot_gateway.server.problems import problem
from sandlot_gateway.server.run_replies import NDJSON, SlowReply
from sandlot_gateway.services.isolated_runs import IsolatedRuns

router = routing.router("/api/v1", "Runs")


class _BatchReply(SlowReply):
    media_type = NDJSON

    def __init__(self, runs: IsolatedRuns, request: BatchRequest, key: str | None) -> None:
        super().__init__(lambda: self._run_all(runs, request, key), runs.started)

    async def _run_all(self, runs: IsolatedRuns, request: BatchRequest, key: str | None) -> bytes:
        try:
            await runs.batch(request, key, self._on_result)
        except SandlotError as error:
            if not self._writer.has_begun:
                raise
            return b'{"problem":%b}\n' % bytes(problem(error).body)
        return b""

    async def _on_result(self, index: int, result: Result) -> None:
        await self._writer.write(b'{"index":%d,"result":%b}\n' % (index, await dump(result)))


@router.post("/batch", response_model=BatchLine, responses={200: {"content": {NDJSON: {}}}})
async def run_batch(
    body: BatchRequest, caller: Caller, wait: StartWait = None, key: routing.IdempotencyKey = None
) -> Response:
    """A line for each run as it ends, among blank lines. If the batch cannot go on, its last line has a `problem`."""
    return _BatchReply(caller.isolated_runs(wait), body, key)
