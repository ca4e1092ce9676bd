import pytest


@pytest.fixture(scope="session")
def runsc_on_path():
    """These tests start no sandbox, so gVisor is not built for them."""
