"""`--thorough` adds the tests that CI has no time for."""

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
    "test_mcp_browser.py",
    "behaviour/test_mcp_servers.py",
    "test_mcp_stdio.py",
    "test_processes.py",
    "test_pybox.py",
    "test_sessions.py",
    "test_shell_sessions.py",
}
# Likewise, from files whose other tests run on both.
LOCAL_IS_ENOUGH_FOR = {
    "test_a_cheat_passes_none",
    "test_a_download_is_read_by_python_and_its_plot_comes_back",
    "test_a_plotly_figure_is_an_output",
    "test_killing_every_python_spares_the_sandbox",
    "test_a_file_is_uploaded_to_a_page",
    "test_it_pauses_only_when_idle_and_no_run_is_made_again",
    "test_no_click_is_lost_while_the_window_manager_is_behind",
    "test_python_keeps_state_and_shows_values_errors_and_plots",
    "test_refusals_are_counted_by_host_and_only_the_latest_are_kept",
    "test_the_browser_dying_closes_cdp_and_it_comes_back",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--thorough", action="store_true", help=__doc__)


def _local_is_enough(item: pytest.Item) -> bool:
    return any(map(item.path.match, LOCAL_IS_ENOUGH)) or item.name.partition("[")[0] in LOCAL_IS_ENOUGH_FOR


def _is_extra(item: pytest.Item) -> bool:
    marks = {mark.name for mark in item.iter_markers()}
    return "thorough" in marks or ("cluster" in marks and _local_is_enough(item))


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not config.getoption("--thorough"):
        config.hook.pytest_deselected(items=list(filter(_is_extra, items)))
        items[:] = [item for item in items if not _is_extra(item)]
