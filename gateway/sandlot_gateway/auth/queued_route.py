"""The route that queues: SandboxFusion's. verl scores any error but a 504 as a failed test, and tries a 504 again."""

from fastapi import Response

from sandlot.errors import SandlotError
from sandlot_gateway.server.problems import problem

PATH = "/run_code"


def is_temporary(error: SandlotError) -> bool:
    return error.status in (429, 503)


def failure(error: SandlotError) -> Response:
    return problem(error, 504 if is_temporary(error) else None)
