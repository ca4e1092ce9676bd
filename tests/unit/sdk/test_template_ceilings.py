"""What `sandlot.cua` and `sandlot.pybox` make of a template that allows less than they ask for."""

import re

import pytest

from sandlot import Sandbox, SandboxStartError
from sandlot.cua import Computer
from sandlot.pybox import execute
from sandlot_core.resources.objects import TEMPLATE
from support.mocks.fleet import API_KEY, NAMESPACE, mock_fleet

CEILINGS = {
    "some": {"allow": ["allowed.test", "*.other.test:8443"], "packages": True},
    "hosts": {"allow": ["*"], "packages": False},
    "nothing": {"allow": [], "packages": False},
}
RELEASED_CUA_READS = re.compile(r"\(ExceedsTemplate\): network.* allows (?:only (.+)|no network)\.$")


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with mock_fleet(tmp_path_factory.mktemp("fleet")) as fleet:
        for name, network in {**CEILINGS, "invalid": {"allow": ["not a host"]}}.items():
            template = TEMPLATE.new(NAMESPACE, name, spec={"image": "mock", "network": network})
            fleet.call(fleet.store.create(TEMPLATE, template))
        yield fleet


@pytest.fixture(autouse=True)
def default_gateway(fleet, monkeypatch):
    monkeypatch.setenv("SANDLOT_URL", fleet.url)
    monkeypatch.setenv("SANDLOT_API_KEY", API_KEY)


def test_templates_are_listed_with_the_network_that_they_allow(fleet):
    listed = {each["name"]: each["network"] for each in fleet.ask("GET", "/api/v1/templates").json()["items"]}
    assert listed == {**CEILINGS, "python": CEILINGS["nothing"], "invalid": None}


@pytest.mark.parametrize("template", CEILINGS)
def test_a_computer_gets_what_its_template_allows(template, caplog):
    with Computer(image=template) as computer:
        assert computer.sandbox.info.network.to_json() == CEILINGS[template]
    assert f'Template "{template}" limits the network' in caplog.text


def test_a_computer_does_without_a_browser_template():
    with Computer() as computer:
        assert computer.sandbox.info.template == "python"


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"image": "absent"}, "TemplateNotFound"),
        ({"image": "invalid"}, "InvalidSpec"),
        ({"image": "some", "memory": "64GB"}, "memory is 64Gi"),
        ({"image": "some", "network": {"allow": ["*"]}}, "network.allow has"),
    ],
)
def test_any_other_refusal_of_a_computer_is_raised(options, said, caplog):
    with pytest.raises(SandboxStartError, match=said), Computer(**options):
        pass
    assert "limits the network" not in caplog.text


@pytest.mark.parametrize(("name", "value"), [("network_disabled", False), ("memory", "1t"), ("image", "absent")])
def test_pybox_names_the_setting_that_was_refused(name, value):
    with pytest.raises(SandboxStartError, match=f"^{name}="):
        execute("result = 1", config={name: value})


@pytest.mark.parametrize(
    ("template", "offer"), [("some", "allowed.test, *.other.test:8443, packages"), ("hosts", "*"), ("nothing", None)]
)
def test_the_released_cua_can_still_read_the_ceiling_from_a_refusal(template, offer):
    with pytest.raises(SandboxStartError) as refusal:
        Sandbox.create(template, network={"allow": ["*"], "packages": True})
    assert RELEASED_CUA_READS.search(str(refusal.value))[1] == offer


@pytest.mark.parametrize(
    ("spec", "sign"),
    [
        ({"template": "absent"}, "(TemplateNotFound)"),
        ({"resources": {"cpu": 64}}, "resources.cpu"),
        ({"network": {"allow": ["*"]}}, "network.allow"),
    ],
)
def test_the_released_cua_and_pybox_can_still_tell_refusals_apart(spec, sign):
    with pytest.raises(SandboxStartError, match=re.escape(sign)):
        Sandbox.create(**spec)
