"""`--thorough` adds the tests that do not fit in CI's half hour."""

import pytest

# These test the guest, which is the same on both fleets, or thin layers over operations whose own tests run on both.
# Without the option they run on one.
LOCAL_IS_ENOUGH = {
    "test_agent_examples.py",
    "test_aio_and_cua_clients.py",
    "test_bad_input.py",
    "test_calls.py",
    "test_cli_doctor.py",
    "test_cua.py",
    "test_environments.py",
    "test_file_operations.py",
    "test_forked_workers.py",
    "test_humaneval.py",
    "test_mcp_browser.py",
    "test_mcp_stdio.py",
    "test_processes.py",
    "test_pybox.py",
    "test_sessions.py",
    "test_shell_sessions.py",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--thorough", action="store_true", help=__doc__)


def _is_extra(item: pytest.Item) -> bool:
    marks = {mark.name for mark in item.iter_markers()}
    return "thorough" in marks or ("cluster" in marks and item.path.name in LOCAL_IS_ENOUGH)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not config.getoption("--thorough"):
        config.hook.pytest_deselected(items=list(filter(_is_extra, items)))
        items[:] = [item for item in items if not _is_extra(item)]
