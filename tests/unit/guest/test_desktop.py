"""The guest's desktop, with no display or Chromium."""

import asyncio

import pytest

from sandlot_guest.browser import desktop


@pytest.mark.parametrize("restoring", [False, True])
def test_chromiums_folder_is_not_made_under_a_restore_that_began_before_the_display(monkeypatch, tmp_path, restoring):
    screen = desktop.Desktop(children=None)
    monkeypatch.setattr(desktop, "DOWNLOADS", tmp_path / "Downloads")
    monkeypatch.setattr(desktop, "_PROFILE", tmp_path)
    monkeypatch.setattr(desktop, "_await_display", screen.close_browser if restoring else lambda: asyncio.sleep(0))

    asyncio.run(screen._prepare_chromium())

    assert (tmp_path / "Downloads").exists() is not restoring
