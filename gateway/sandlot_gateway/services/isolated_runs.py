"""Run one thing, or a batch, apart from all else: each in a fresh sandbox, or each in its own namespaces."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field

from pydantic import ValidationError

from sandlot.errors import ConflictError, FileError, InvalidRequestError, NotFoundError, describe_invalid
from sandlot.models.batches import DEFAULT_CONCURRENCY, BatchRequest, invalid_run
from sandlot.models.results import Result
from sandlot.models.work import RunRequest, RunSettings, Work
from sandlot_core import audit, buffers
from sandlot_core.resources.objects import digest
from sandlot_core.resources.stored_results import encoded_off_loop
from sandlot_gateway.services.fresh_runs import FreshRun, fingerprint_of
from sandlot_gateway.services.sandboxes import Sandboxes
from sandlot_gateway.services.shared.runs import Pools, SharedRuns

OnResult = Callable[[int, Result], Awaitable[None]]
"""Takes a run's index and its Result. While it waits, no other run starts in that one's place."""

# A guest refuses these for what is in one run. Any other error is the whole batch's.
_RUNS_OWN_CODES = ("venv_not_found", "no_python", "cannot_start_process")
_VALIDATED_AT_ONCE = 100


@dataclass
class IsolatedRuns:
    """For one request. The streams of its Results are in the encoding that their runs ask for."""

    sandboxes: Sandboxes
    pools: Pools
    wait: float | None = None
    """For a sandbox to start."""
    started: asyncio.Event = field(default_factory=asyncio.Event)
    """Set once the sandbox's settings have proved good."""

    async def one(self, request: RunRequest, key: str | None = None) -> Result:
        if request.isolation != "namespace":
            return await FreshRun(self.sandboxes, request, self.wait, self.started).result(key)
        shared = SharedRuns(self.sandboxes, self.pools, request, self.wait, self.started)
        async with shared.repeatable(key, fingerprint_of(request)) if key else nullcontext():
            with buffers.apart():
                return await encoded_off_loop(await shared.result(shared.key, 0, Work.of(request)), request.encoding)

    async def batch(self, request: BatchRequest, key: str | None, on_result: OnResult) -> None:
        audit.note(runs=len(request.runs))
        runs = await _checked(request)
        is_shared = request.isolation == "namespace"
        shared = SharedRuns(self.sandboxes, self.pools, request, self.wait, self.started) if is_shared else None

        async def result_of(index: int, run: RunRequest) -> Result:
            if shared:
                result = await shared.result(f"{shared.key}/{index}", index, Work.of(run))
                return await encoded_off_loop(result, run.encoding)
            return await FreshRun(self.sandboxes, run, self.wait, self.started).result(key and f"{key}/{index}")

        async def work_through(waiting: Iterator[tuple[int, RunRequest | str]]) -> None:
            for index, run in waiting:
                with buffers.apart():
                    try:
                        result = invalid_run(index, run) if isinstance(run, str) else await result_of(index, run)
                    except (InvalidRequestError, FileError, NotFoundError, ConflictError) as error:
                        if isinstance(error, NotFoundError | ConflictError) and error.code not in _RUNS_OWN_CODES:
                            raise
                        result = invalid_run(index, str(error))
                    await on_result(index, result)

        waiting = iter(runs.items())
        count = min(request.concurrency or DEFAULT_CONCURRENCY[request.isolation or "sandbox"], len(runs))
        receipt = shared.repeatable(key, await _fingerprint(request)) if shared and key else nullcontext()
        try:
            async with receipt, asyncio.TaskGroup() as workers:
                for _ in range(count):
                    workers.create_task(work_through(waiting))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None


async def _fingerprint(request: BatchRequest) -> str:
    settings = request.model_dump(mode="json", include=set(RunSettings.model_fields))
    return await asyncio.to_thread(digest, [settings, request.runs])


async def _checked(request: BatchRequest) -> dict[int, RunRequest | str]:
    """By index, each run that is not skipped, or what is wrong with it."""
    skipped, runs = set(request.skip or ()), {}
    settings = {name: getattr(request, name) for name in RunSettings.model_fields}
    for index, body in enumerate(request.runs):
        if index not in skipped:
            runs[index] = _check(body, settings)
        if index % _VALIDATED_AT_ONCE == 0:
            await asyncio.sleep(0)
    return runs


def _check(body: object, settings: dict[str, object]) -> RunRequest | str:
    if not isinstance(body, dict):
        return 'a run is a JSON object, such as {"python": "print(1)"}'
    if misplaced := sorted(body.keys() & settings.keys()):
        return f"{misplaced[0]} is a field of the whole batch, not of one run"
    try:
        run = RunRequest.model_validate(body | settings)
    except ValidationError as error:
        return describe_invalid(error.errors())
    if run.keep_stdin_open:
        return "keepStdinOpen cannot be used in a batch"
    run.strict_result = bool(run.strict_result)
    return run
