"""What the SDK sends to make a Python environment, and what it makes of a failure."""

from collections.abc import Sequence

from sandlot.errors import InstallError, InvalidRequestError
from sandlot.models.results import Result
from sandlot_protocol.constants import GUEST_FOLDER

INSTALL_SECONDS = 1800
_SCRIPT = f"{GUEST_FOLDER}/sandlot_guest/environments.py"


def requirement_list(requirements: Sequence[str] | str) -> list[str]:
    listed = [requirements] if isinstance(requirements, str) else list(requirements)
    if not all(isinstance(one, str) and one.strip() for one in listed):
        raise InvalidRequestError('requirements: each must be a string such as "pandas>=2".')
    return listed


def install_command(venv: str, requirements: Sequence[str] | str) -> list[str]:
    """No shell sees it, so `six>=1.16` is not a redirect."""
    return ["python3", "-I", _SCRIPT, venv, *requirement_list(requirements)]


def check_install(venv: str, result: Result) -> Result:
    if result.ok:
        return result
    reasons = [result.stderr.strip()[-4000:], result.error.message if result.error else ""]
    raise InstallError("\n".join(filter(None, [f'Cannot install into "{venv}":', *reasons])), result=result)
