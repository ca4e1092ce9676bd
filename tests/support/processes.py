"""Look at the processes inside a sandbox."""

from sandlot import Sandbox


def is_running(box: Sandbox, pattern: str) -> bool:
    result = box.exec(["pgrep", "-f", pattern])
    assert result.exit_code in (0, 1), result
    return result.ok
