"""Batches: many runs in one request, and a line of the reply for each."""

from typing import Annotated

from pydantic import Field, SkipValidation, StrictInt

from sandlot.models.fields import Model
from sandlot.models.results import Result, RunError
from sandlot.models.work import RunSettings, Work

MAX_RUNS = 10_000
MAX_CONCURRENCY = 256
DEFAULT_CONCURRENCY = {"sandbox": 4, "namespace": 16}


class BatchRequest(RunSettings):
    """Runs with the same sandbox settings, each apart from the others."""

    runs: Annotated[list[SkipValidation[Work]], Field(max_length=MAX_RUNS)]
    """They start in this order. One that is not valid fails alone, with an error of type InvalidRequest."""
    concurrency: Annotated[StrictInt, Field(ge=1, le=MAX_CONCURRENCY)] | None = None
    """The most that run at one time. The default is 4, or 16 with `isolation: namespace`."""
    skip: Annotated[list[StrictInt], Field(max_length=MAX_RUNS, fail_fast=True)] | None = None
    """In a retry with the same Idempotency-Key: the indexes whose results have arrived."""


class BatchLine(Model):
    """One run's outcome."""

    index: int
    """Its place in `runs`, from 0."""
    result: Result


def invalid_run(index: int, why: object) -> Result:
    return Result(id=str(index), status="error", error=RunError(type="InvalidRequest", message=str(why)))
