import pytest


@pytest.fixture(scope="module")
def fleet(gateway):
    """The gateway, for APIs that take no URL."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SANDLOT_URL", gateway.url)
        patch.setenv("SANDLOT_API_KEY", gateway.api_key)
        yield gateway
