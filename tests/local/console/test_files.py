"""The console's uploads, previews and downloads, while the files change."""

import uuid

import pytest
from playwright.sync_api import expect

from support.fixtures.console import SET_HIDDEN, button, calls, confirm, held


@pytest.fixture(scope="module")
def box(local_gateway):
    with local_gateway.create() as sandbox:
        yield sandbox


@pytest.fixture
def folder(page, box):
    """The page shows it."""
    name = box.files.mkdir(uuid.uuid4().hex).name
    page.goto(f"/#/sandboxes/{box.name}/files")
    button(page, f"{name}/").click()
    expect(page.get_by_text("This folder is empty.")).to_be_visible()
    return name


def upload(page, *names):
    files = [{"name": name, "mimeType": "text/plain", "buffer": b"uploaded"} for name in names]
    page.locator("input[type=file]").set_input_files(files)


def test_the_list_follows_changes_without_asking_and_catches_up_after_being_hidden(page, box, folder):
    calls(page)
    box.exec("touch b a c; mkdir z; mv c d; rm b", cwd=folder)
    expect(page.locator(".entry")).to_have_text(["z/", "a", "d"])
    assert not [url for url in calls(page) if "/files" in url]
    with page.expect_event("requestfailed", lambda request: "/files/watch" in request.url):
        page.evaluate(SET_HIDDEN, True)
    box.files.delete(f"{folder}/a")
    page.evaluate(SET_HIDDEN, False)
    expect(page.locator(".entry")).to_have_text(["z/", "d"])
    box.files.delete(folder, recursive=True)
    expect(page.get_by_text("was deleted or moved")).to_be_visible()


def test_an_upload_asks_about_files_that_the_list_does_not_show_yet(page, box, folder):
    page.route("**/files/watch?*", lambda route: route.abort())
    button(page, "Refresh").click()
    expect(page.get_by_text("Refresh to see further changes.")).to_be_visible()
    for name in "abc":
        box.files.write(f"{folder}/{name}", "old")
    upload(page, *"abcd")
    expect(page.get_by_role("dialog")).to_contain_text("already has a.")
    confirm(page, "Skip")
    expect(page.get_by_role("dialog")).to_contain_text("already has b.")
    page.get_by_label("Do the same for the other files").check()
    confirm(page, "Replace")
    expect(button(page, "d")).to_be_visible()
    assert [box.files.read(f"{folder}/{name}") for name in "abcd"] == [b"old", *[b"uploaded"] * 3]


def test_uploads_queue_and_one_that_fails_is_named_and_stops_no_other(page, box, folder):
    with held(page, "PUT", "**/files?*") as wait:
        upload(page, "a")
        wait()
        upload(page, "w" * 300, "b")
    expect(page.locator(".entry")).to_have_text(["a", "b"])
    expect(page.get_by_role("alert")).to_contain_text("www was not uploaded.")


def test_uploads_that_are_broken_off_by_leaving_are_named(page, folder):
    with held(page, "PUT", "**/files?*") as wait:
        upload(page, "a", "b")
        wait()
        page.get_by_role("link", name="Executions").click()
        expect(page.get_by_role("alert")).to_contain_text("were broken off: a, b")


def test_a_preview_follows_its_file(page, box, folder):
    preview = page.get_by_role("region", name="Preview")
    box.files.write(f"{folder}/a", "one")
    button(page, "Refresh").click()
    button(page, "a").click()
    expect(preview.locator("pre")).to_have_text("one")
    box.files.write(f"{folder}/a", "two")
    button(page, "Refresh").click()
    expect(preview.locator("pre")).to_have_text("two")
    expect(button(page, "Refresh")).to_be_focused()
    upload(page, "a")
    confirm(page, "Replace")
    expect(preview.locator("pre")).to_have_text("uploaded")
    box.files.delete(f"{folder}/a")
    button(page, "Refresh").click()
    expect(preview).to_have_text("Choose a file to see it here.")


def test_a_name_with_an_emoji_is_shown_and_downloaded_as_it_is(page, box, folder):
    def downloaded(name, shown):
        box.files.write(f"{folder}/{name}", "text")
        button(page, "Refresh").click()
        page.locator(".entry", has_text=shown).click()
        with page.expect_download() as started:
            button(page, "Download").click()
        return started.value.suggested_filename

    heart, coder = "I \u2764\ufe0f é 😀.txt", "\U0001f469\u200d\U0001f4bb.txt"
    assert downloaded(heart, heart) == heart
    # Chromium allows no joiner in a saved file's name.
    assert downloaded(coder, coder) == coder.replace("\u200d", "_")
    assert "\u202e" not in downloaded("photo\u202egnp.exe", "photoU+202Egnp.exe")
