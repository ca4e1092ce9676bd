"""A guest's false replies about files, as E2B's clients get them."""

import pytest

from sandlot_core.resources.objects import SANDBOX, Key
from sandlot_gateway.auth.api_keys import LOCAL_KEY_ID
from sandlot_gateway.compat.e2b.tokens import token_for
from support.mocks.fleet import NAMESPACE
from support.mocks.guest import claiming, honest
from support.mocks.odd_json import lies_about


@pytest.mark.parametrize(
    ("method", "body", "about", "extremes"),
    [
        ("Stat", {"path": "a"}, "stat", [{("modified",): 1e300}, {("modified",): -1e300}, {("mode",): 2**63 - 1}]),
        ("GetWatcherEvents", {"watcherId": "w"}, "changes", [{("items", 0, "kind"): "other"}]),
    ],
)
def test_no_value_in_a_reply_breaks_the_answer(fleet, method, body, about, extremes):
    token = token_for(fleet.store.cache.get(Key(SANDBOX, NAMESPACE, "liar")), LOCAL_KEY_ID, fleet.machines.ring)
    request = "POST", f"/e2b/filesystem.Filesystem/{method}", body, {"E2b-Sandbox-Id": "liar", "X-Access-Token": token}
    fleet.behave(honest)
    assert fleet.ask(*request).status == 200
    for changes in [*lies_about(about), *extremes]:
        fleet.behave(claiming(about, changes))
        answer = fleet.ask(*request)
        assert (answer.status, answer.json().get("code")) in ((200, None), (503, "unavailable")), changes


def test_an_uploads_reply_does_not_repeat_a_huge_working_folder(fleet):
    token = token_for(fleet.store.cache.get(Key(SANDBOX, NAMESPACE, "liar")), LOCAL_KEY_ID, fleet.machines.ring)
    request = "POST", "/e2b/files?path=a", b"text", {"E2b-Sandbox-Id": "liar", "X-Access-Token": token}
    fleet.behave(honest)
    assert fleet.ask(*request).status == 200
    fleet.behave(claiming("stat", {("path",): "/a" * 100_000}))
    assert fleet.ask(*request).status == 503
