"""Run a program's checks in one process, since the clients are slow to import, and print how each went."""

import asyncio
import contextlib
import inspect
import json
import sys
import traceback


@contextlib.contextmanager
def raises(kind, text=""):
    try:
        yield
    except kind as error:
        if text not in str(error):
            raise
    else:
        raise AssertionError(f"{kind.__name__} was not raised")


async def _outcome(check):
    try:
        if inspect.isawaitable(waiting := check()):
            await waiting
    except Exception as error:
        return "".join(traceback.TracebackException.from_exception(error, limit=2, capture_locals=True).format())
    return None


def report(namespace):
    async def outcomes():
        return {name: await _outcome(check) for name, check in namespace.items() if name.startswith("check_")}

    with contextlib.redirect_stdout(sys.stderr):
        found = asyncio.run(outcomes())
    print(json.dumps(found))
