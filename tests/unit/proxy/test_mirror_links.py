"""Links end up in lock files, so those of every release must open."""

import base64

import pytest

from sandlot_core.key_ring import KeyRing
from sandlot_protocol.egress import URL
from sandlot_proxy.exchange import Denial
from sandlot_proxy.mirror.links import Links

KEYS = {"1": "first secret"}
# By the number in their URL. Sandlot 0.1.0 made the first two, and the second begins with version 2's byte by chance.
TOKENS = {
    0: "zpU4LkNS9vbhyblmswnCBfKjn8h2u_oLgwaSnzhH60aZrbvn8aD0v0ZG17qRo9Qh43v1wEl0Igtj3g",
    91: "ApmLMvGo_htr0nVQ0pCn60jBxYdNwYpm_9ghsEl5k3_XbWCA9QRMND3amseHa-f1kOrWGK7usu8N69o",
    7: "AvkDv7N-voW2RIOXUEZyz_bGDarFMAfn0Hx4WnSO48Xz50exOZCTRtCc1H0vJuOIVm6ABNj_NesTjXs",
}


def test_a_files_link_is_always_the_same():
    link = Links(KeyRing(KEYS)).seal("pypi", 1, "https://index.example/", "a.whl?token=7#sha256=ab")
    assert link == f"{URL}/files/{TOKENS[7]}/a.whl#sha256=ab"


@pytest.mark.parametrize(("number", "token"), TOKENS.items())
def test_a_link_opens_while_its_key_is_in_the_ring(number, token):
    links = Links(KeyRing({"2": "second secret", **KEYS}, current="2"))
    assert links.open(f"/files/{token}/a.whl") == ("pypi", 1, f"https://index.example/a.whl?token={number}")
    with pytest.raises(Denial):
        Links(KeyRing({"2": "second secret"}, current="2")).open(f"/files/{token}/a.whl")


@pytest.mark.parametrize("token", TOKENS.values())
def test_a_changed_or_shortened_link_is_refused(token):
    links, sealed = Links(KeyRing(KEYS)), base64.urlsafe_b64decode(token + "==")
    for place, byte in enumerate(sealed):
        for changed in (sealed[:place], sealed[:place] + bytes([byte ^ 1]) + sealed[place + 1 :]):
            with pytest.raises(Denial):
                links.open(f"/files/{base64.urlsafe_b64encode(changed).decode()}/a.whl")
