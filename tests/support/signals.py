"""A shell starts a background job with SIGINT ignored, and the programs that tests interrupt would inherit that."""

import signal


def pytest_configure() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
