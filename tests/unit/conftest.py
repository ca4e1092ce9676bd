import pytest


@pytest.fixture(scope="session")
def runsc_on_path():
    """Unit tests start no sandbox, so gVisor is not built for them."""
