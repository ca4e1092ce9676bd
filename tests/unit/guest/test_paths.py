"""Where a caller's path leads."""

import pytest

from sandlot_guest.files import paths


@pytest.mark.parametrize(
    ("path", "for_own_user", "for_other_user"),
    [
        ("data", "/work/data", "/other/data"),
        ("./data", "/work/data", "/other/data"),
        (".//data", "/work/data", "/other/data"),
        (".", "/work/.", "/other/."),
        ("../data", "/work/../data", "/other/../data"),
        ("~", "/own/.", "/other/."),
        ("~/", "/own/", "/other/"),
        ("~/data", "/own/data", "/other/data"),
        ("~//data", "/own/data", "/other/data"),
        ("~data", "/work/~data", "/other/~data"),
        ("/data", "/data", "/data"),
    ],
)
def test_only_a_leading_slash_makes_a_path_absolute(monkeypatch, path, for_own_user, for_other_user):
    monkeypatch.setattr(paths, "_workdir", "/work")
    monkeypatch.setattr(paths, "_user_home", "/own")
    assert (paths.resolve(path), paths.resolve(path, "/other")) == (for_own_user, for_other_user)
