"""Read and write a file with a user's permissions, and raise what Inspect expects."""

import errno
import posixpath
from contextlib import suppress

from inspect_ai.util import OutputLimitExceededError, SandboxEnvironmentLimits

from sandlot.busybox import BUSYBOX, shell_command
from sandlot.containers.container import Container
from sandlot.errors import FileError, FileKindError, FileMissingError, FilePermissionError, TooLargeError
from sandlot.models.results import Result

# A pipe or a device might never end.
_READ = f"""
[ -d "$1" ] && echo Is a directory >&2
[ -f "$1" ] || [ ! -e "$1" ] && exec {BUSYBOX} head -c "$2" "$1"
"""
_WRITE = f'{BUSYBOX} mkdir -p "$1" && {BUSYBOX} tee "$2" > /dev/null'
# As Linux words them, whatever this machine is.
_MESSAGES = {
    errno.ENOENT: "No such file or directory",
    errno.EACCES: "Permission denied",
    errno.EISDIR: "Is a directory",
    errno.ENOTDIR: "Not a directory",
}


async def read(container: Container, file: str, user: str | None) -> bytes:
    path, limit = container.path(file), SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
    with suppress(TooLargeError):
        if _is_sandbox_user(container, user):
            try:
                return await container.box.files.read(path, limit=limit)
            except FileError as error:
                raise await _as_builtin(container, error, file) from None
        command = shell_command(_READ, path, str(limit + 1))
        result = await container.exec(command, cwd="/", user=user, max_output_bytes=limit + 1)
        if len(data := _checked(result, file).stdout_bytes) <= limit:
            return data
    raise OutputLimitExceededError(limit_str=SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, truncated_output=None)


async def write(container: Container, file: str, contents: str | bytes, user: str | None) -> None:
    path = container.path(file)
    if not _is_sandbox_user(container, user):
        command = shell_command(_WRITE, posixpath.dirname(path), path)
        _checked(await container.exec(command, stdin=contents, cwd="/", user=user), file)
        return
    try:
        await container.box.files.write(path, contents)
    except FileError as error:
        raise await _as_builtin(container, error, file) from None


def _is_sandbox_user(container: Container, user: str | None) -> bool:
    """The files API acts as the sandbox's own user. Any other needs a process."""
    user = user or container.user
    return not user or (container.box.info.root and user in ("root", "0"))


def _checked(result: Result, file: str) -> Result:
    if result.ok:
        return result
    said = result.stderr.strip().partition("\n")[0]
    if number := next((each for each in _MESSAGES if said.endswith(_MESSAGES[each])), None):
        raise _error(number, file)
    raise OSError(errno.EINVAL, said[:200] or "Not a regular file", file)


async def _as_builtin(container: Container, error: FileError, file: str) -> OSError:
    if isinstance(error, FileMissingError | FilePermissionError):
        return OSError(errno.ENOENT if isinstance(error, FileMissingError) else errno.EACCES, str(error), file)
    if isinstance(error, FileKindError):
        with suppress(FileError):
            await container.box.files.list(container.path(file), limit=1)
            return _error(errno.EISDIR, file)
    return error


def _error(number: int, file: str) -> OSError:
    return OSError(number, _MESSAGES[number], file)
