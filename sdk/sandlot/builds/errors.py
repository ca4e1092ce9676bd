"""Why a build failed, and at which line."""

from collections.abc import Iterator
from contextlib import contextmanager

from sandlot.errors import SandlotError


class BuildError(SandlotError):
    code = "build_failed"


@contextmanager
def blamed_on(place: str) -> Iterator[None]:
    """The parser's errors are ValueErrors, and the context's are OSErrors."""
    try:
        yield
    except (SandlotError, ValueError) as error:
        raise BuildError(f"{place}: {error}") from None
    except OSError as error:
        path = f"{error.filename}: " if error.filename not in (None, place) else ""
        raise BuildError(f"{place}: {path}{error.strerror or error}") from None
