"""The console's list of sandboxes, its form, and the actions on one."""

import re
from datetime import datetime

import pytest
from playwright.sync_api import expect

from support.fixtures.console import button, confirm, heading, held
from support.replies import success


@pytest.fixture
def box(local_gateway):
    with local_gateway.create() as sandbox:
        yield sandbox


def test_the_form_takes_all_that_the_command_does(page, local_gateway):
    page.goto("/")
    button(page, "New sandbox").click()
    form = page.get_by_role("dialog")

    def submit(values):
        for label, value in values.items():
            form.get_by_role("textbox", name=re.compile(f"^{label}")).fill(value)
        confirm(page, "Create")
        return form.get_by_role("alert")

    expect(form.get_by_label("Memory")).to_have_attribute("placeholder", "512Mi")
    expect(submit({"Name": "0-form", "Variables": "A=1\nB"})).to_contain_text("write line 2 as NAME=value")
    expect(submit({"Variables": "A= x=y, é\n\nB=", "Delete after": "soon"})).to_contain_text("'soon' is not a duration")
    expect(submit({"Delete after": "1h 30m", "Memory": "much"})).to_contain_text("memory")
    expect(submit({"Memory": "256Mi", "Secrets": "absent-secret"})).to_contain_text("absent-secret")
    try:
        form.get_by_label("pause it instead").check()
        submit({"Secrets": "", "Labels": "a=1, b=", "CPU": "0.5", "Disk": "1GB", "Pause when idle": "90"})
        expect(heading(page)).to_have_text("0-form")
        expect(page.get_by_role("tabpanel")).to_contain_text("After 1 min 30 s")
        made = success(local_gateway.http.get("/sandboxes/0-form"))
    finally:
        local_gateway.http.delete("/sandboxes/0-form")
    assert (made["env"], made["ttlSeconds"], made["idleSeconds"]) == ({"A": " x=y, é", "B": ""}, 5400, 90)
    assert (made["labels"], made["onExpiry"]) == ({"a": "1", "b": ""}, "pause")
    assert [made["resources"][limit] for limit in ("cpu", "memory", "disk")] == ["0.5", "256Mi", "1Gi"]


def test_cancel_is_not_offered_for_a_pause_or_a_deletion_that_is_under_way(page, box, local_gateway):
    page.goto(f"/#/sandboxes/{box.name}")
    with held(page, "POST", "**/pause") as wait:
        button(page, "Pause").click()
        confirm(page, "Pause")
        wait()
        expect(page.get_by_role("status")).to_have_text("Pausing")
        expect(button(page, "Cancel")).to_have_count(0)
    expect(button(page, "Resume")).to_be_visible()
    with held(page, "DELETE", f"**/sandboxes/{box.name}") as wait:
        button(page, "Delete").click()
        confirm(page, "Delete")
        wait()
        expect(button(page, "Deleting…")).to_be_visible()
        expect(button(page, "Cancel")).to_have_count(0)
    expect(heading(page)).to_have_text("Sandboxes")
    assert box.name not in local_gateway.names()


def test_a_pause_of_a_sandbox_that_went_while_the_dialog_was_open_says_so(page, box):
    page.clock.install()
    page.goto(f"/#/sandboxes/{box.name}")
    button(page, "Pause").click()
    box.delete()
    page.clock.fast_forward(2000)
    expect(page.get_by_text("There is no such sandbox")).to_be_visible()
    confirm(page, "Pause")
    expect(page.get_by_role("alert")).to_have_text(f'There is no Sandbox "{box.name}".')


def test_a_list_says_that_it_is_stale_while_the_gateway_hangs_and_then_recovers(page):
    page.clock.install()
    page.goto("/#/executions")
    expect(heading(page)).to_have_text("Executions")
    expect(page.get_by_text("Loading…")).to_have_count(0)
    with held(page, "GET", "**/executions?*") as wait:
        page.clock.fast_forward(2000)
        wait()
        page.clock.fast_forward(5000)
        expect(page.get_by_role("alert")).to_contain_text(re.compile(r"does not answer.* stale: it is from .*:\d\d:"))
        # That request is still unanswered, and a new one gets through.
        page.clock.fast_forward(30_000)
        expect(page.get_by_role("alert")).to_have_count(0)


def test_the_list_is_searched_and_sorted_and_gives_exact_times(page, local_gateway):
    names = page.locator("td.name")
    with local_gateway.create(name="0-find-b") as first, local_gateway.create(name="0-find-a"):
        page.goto("/")
        page.get_by_label("Search").fill("0-FIND")
        expect(names).to_have_text(["0-find-a", "0-find-b"])
        button(page, "Name").click()
        expect(names).to_have_text(["0-find-b", "0-find-a"])
        expect(page.get_by_role("columnheader", name="Name")).to_have_attribute("aria-sort", "descending")
        page.get_by_label("Exact times").check()
        exact = f"{datetime.fromisoformat(first.info.created_at):%M:%S}"
        expect(page.get_by_role("row", name="0-find-b")).to_contain_text(exact, use_inner_text=True)
        page.get_by_label("Search").fill("0-find-c")
        expect(page.get_by_text("Nothing matches this search.")).to_be_visible()


def test_refused_hosts_say_why_they_are_gone_after_a_resume(page, box, local_world):
    box.exec(f"curl -s {local_world.other_url}")
    page.goto(f"/#/sandboxes/{box.name}/refused")
    expect(page.get_by_role("row", name=local_world.other_url.removeprefix("http://"))).to_be_visible()
    box.pause()
    button(page, "Resume").click()
    expect(page.get_by_role("tabpanel")).to_contain_text("A pause empties this list. The audit log keeps")


def test_a_sandbox_is_found_by_a_label_changed_and_measured(page, local_gateway):
    with local_gateway.create(labels={"console": "find-me", "old": "1"}, network={"allow": ["a.test"]}) as box:
        page.goto("/")
        page.get_by_label("Search").fill("console=find-me")
        expect(page.locator("td.name")).to_have_text([box.name])
        page.get_by_role("link", name=box.name).click()
        button(page, "Change").click()
        form = page.get_by_role("dialog")
        box.update(idle_seconds=900, labels={"meanwhile": "yes"})
        form.get_by_role("textbox", name="Labels").fill("console=find-me, new")
        confirm(page, "Save")
        expect(form.get_by_role("alert")).to_contain_text('write "new" as key=value')
        form.get_by_role("textbox", name="Labels").fill("console=find-me, new=2")
        form.get_by_role("textbox", name="Delete after").fill("1 h 30 min")
        form.get_by_label("It may install packages").check()
        confirm(page, "Save")
        expect(page.get_by_role("tabpanel")).to_contain_text("new=2")
        info = box.refresh()
        assert info.labels == {"console": "find-me", "meanwhile": "yes", "new": "2"}
        assert (info.ttl_seconds, info.idle_seconds) == (5400, 900)
        assert (info.network.allow, info.network.packages) == (["a.test"], True)

        page.get_by_role("tab", name="Usage").click()
        figures = re.compile(r"CPU[\d.]+ of 1.*Memory.* of 512 MiB.*Disk.*Processes and threads\d+ of 256")
        expect(page.get_by_role("tabpanel")).to_contain_text(figures)
