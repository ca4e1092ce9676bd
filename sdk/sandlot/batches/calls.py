"""`run`, `run_many` and `iter_results`, each with its async form."""

import json
import uuid
from collections.abc import AsyncGenerator, Generator, Iterable
from contextlib import aclosing
from typing import Unpack

from sandlot.batches.batch import Batch, Programs
from sandlot.batches.options import Program, RunOptions, Settings
from sandlot.blocking import blocking_iterator, wait
from sandlot.connection import parse
from sandlot.models.results import Result


def run(program: Program, **options: Unpack[RunOptions]) -> Result:
    """Run Python source, or a run's body such as `{"shell": "ls"}`, apart from all else. Nothing of it is kept."""
    return wait(async_run(program, **options))


def run_many(
    programs: Iterable[Program], *, concurrency: int | None = None, **options: Unpack[RunOptions]
) -> list[Result]:
    """Run each program apart from the others, and return their Results in the same order.

    At most `concurrency` run at one time: by default 4, or 16 with `isolation="namespace"`. A program that is not
    valid gets a Result with an error of type InvalidRequest.
    """
    return wait(async_run_many(programs, concurrency=concurrency, **options))


def iter_results(
    programs: Iterable[Program],
    *,
    concurrency: int | None = None,
    in_order: bool = False,
    **options: Unpack[RunOptions],
) -> Generator[tuple[int, Result], None, None]:
    """`run_many` in flat memory: give each program's index and Result as it ends, or `in_order`.

    Programs are read and run only while you iterate, a bounded number ahead of you. Closing it starts no more.
    """
    return blocking_iterator(async_iter_results(programs, concurrency=concurrency, in_order=in_order, **options))


async def async_run(program: Program, **options: Unpack[RunOptions]) -> Result:
    """`run`, for async code."""
    return await run_one(program, Settings(options), uuid.uuid4().hex)


async def async_run_many(
    programs: Programs, *, concurrency: int | None = None, **options: Unpack[RunOptions]
) -> list[Result]:
    """`run_many`, for async code. `programs` may be an async iterable."""
    async with aclosing(async_iter_results(programs, concurrency=concurrency, **options)) as results:
        found = {index: result async for index, result in results}
    return [found[index] for index in range(len(found))]


def async_iter_results(
    programs: Programs, *, concurrency: int | None = None, in_order: bool = False, **options: Unpack[RunOptions]
) -> AsyncGenerator[tuple[int, Result], None]:
    """`iter_results`, for `async for`. `programs` may be an async iterable."""
    return Batch(programs, Settings(options), concurrency, in_order=in_order).results()


async def run_one(program: Program, settings: Settings, key: str | None) -> Result:
    """With a key, the run outlasts a lost connection, and this takes it up again. With none, hanging up ends it."""
    encoded = settings.encode(program)
    body = settings.sandbox_fields() | json.loads(encoded.data)
    send = settings.connection.request if key else settings.connection.request_once
    return encoded.decoded(parse(Result, await send("POST", "/run", json=body, **settings.request_options(key))))
