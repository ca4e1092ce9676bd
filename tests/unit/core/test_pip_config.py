"""pip's configuration, as the mirror and the builder of local roots read it."""

import os

import pytest

from sandlot.errors import SetupError
from sandlot_core.pip_config import environment_for_uv, read_files


@pytest.fixture
def chosen(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_", "XDG_", "SSL_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    return tmp_path / "pip.conf"


def test_uv_gets_pips_settings_unless_it_has_its_own(chosen, monkeypatch):
    chosen.write_text("[install]\nindex_url=https://b.test\n[global]\nindex-url=https://a.test\ntrusted-host=\n a\n b")
    assert environment_for_uv()["UV_INSECURE_HOST"] == "a b"
    assert environment_for_uv()["UV_DEFAULT_INDEX"] == "https://b.test"
    for variable, url in [("PIP_INDEX_URL", "https://c.test"), ("UV_DEFAULT_INDEX", "https://d.test")]:
        monkeypatch.setenv(variable, url)
        assert environment_for_uv()["UV_DEFAULT_INDEX"] == url


def test_a_chosen_file_replaces_the_users_own(chosen):
    (chosen.parent / ".pip").mkdir()
    (chosen.parent / ".pip/pip.conf").write_text("[global]\nmark=own")
    assert read_files()["mark"] == "own"
    chosen.touch()
    assert "mark" not in read_files()


def test_a_malformed_file_is_reported_but_does_not_stop_uv(chosen):
    chosen.write_text("no section")
    with pytest.raises(SetupError, match="malformed"):
        read_files()
    assert environment_for_uv() == dict(os.environ)
