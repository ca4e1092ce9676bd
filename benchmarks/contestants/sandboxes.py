"""Sandlot, through its SDK."""

from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.environment import TEMPLATE, Gateway
from benchmarks.trial import Python, WrongAnswer
from sandlot import Sandbox


def python_in(box: Sandbox, session: str | None = None) -> Python:
    def run(code: str) -> str:
        result = box.python(code, session=session)
        if not (result.ok and result.finished):
            raise WrongAnswer(f"Sandlot's run is {result.status}: {result.error or result.stderr}")
        return result.stdout

    return run


@contextmanager
def fresh(gateway: Gateway, template: str = TEMPLATE, *, warm: bool | None = None) -> Iterator[Python]:
    """`warm` says whether it must come from the pool, or must not."""
    with gateway.create(template) as box:
        if warm is not None and bool(box.info.warm_start) != warm:
            raise RuntimeError(f"This row needs a {'warm' if warm else 'cold'} start, and the sandbox had the other.")
        yield python_in(box)
