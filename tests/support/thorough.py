"""`--thorough` adds the tests that do not fit in CI's half hour."""

import pytest

# These test thin layers over operations whose own tests run on both fleets. Without the option they run on one.
LOCAL_IS_ENOUGH = {
    "test_agent_examples.py",
    "test_aio_and_cua_clients.py",
    "test_cli_doctor.py",
    "test_cua.py",
    "test_mcp_stdio.py",
    "test_pybox.py",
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
