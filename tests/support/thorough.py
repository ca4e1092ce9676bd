"""`--thorough` adds the tests that CI has no time for."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--thorough", action="store_true", help=__doc__)


def _is_extra(item: pytest.Item) -> bool:
    marks = {mark.name for mark in item.iter_markers()}
    return "thorough" in marks or {"cluster", "thorough_on_cluster"} <= marks


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not config.getoption("--thorough"):
        config.hook.pytest_deselected(items=list(filter(_is_extra, items)))
        items[:] = [item for item in items if not _is_extra(item)]
