import pytest


@pytest.fixture(scope="module", autouse=True)
def sandlot_home(tmp_path_factory):
    """In place of the suite's own, which installs gVisor."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SANDLOT_HOME", str(home := tmp_path_factory.mktemp("home")))
        patch.delenv("SANDLOT_URL", raising=False)
        patch.delenv("SANDLOT_API_KEY", raising=False)
        yield home
