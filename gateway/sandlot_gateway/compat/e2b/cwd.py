"""A bad `cwd` is a bad argument. As `not_found`, the SDKs would take it for a missing process or context."""

from collections.abc import Iterator
from contextlib import contextmanager

from sandlot.errors import InvalidRequestError, SandlotError


@contextmanager
def refusing_bad_cwd() -> Iterator[None]:
    try:
        yield
    except SandlotError as error:
        if error.code in ("file_not_found", "file_not_permitted", "wrong_file_kind"):
            raise InvalidRequestError(f"cwd does not exist, or cannot be entered: {error}") from None
        raise
