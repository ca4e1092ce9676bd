"""SandboxTemplate manifests in SANDLOT_HOME/templates."""

import shutil

import pytest

from sandlot import InvalidRequestError, SandboxStartError
from sandlot.models.sandboxes import TemplateSpec
from sandlot_operator.machines.local.template_files import TemplateFiles
from sandlot_operator.statuses import ReconcileError
from support.fixtures.gateway import serve
from support.waiting import wait_until

BIG = """\
apiVersion: sandlot.dev/v1alpha1
kind: SandboxTemplate
metadata: {name: big, namespace: elsewhere}
spec:
  image: python
  resources: {memory: 16Gi, cpu: 0.5}
"""
ANYTHING = {"allowed_images": ["*"], "allow_root": True}
BUILT_IN = {"python": TemplateSpec(image="python", network={"packages": True}, warm=2, max_warm=6, **ANYTHING)}


@pytest.fixture
def folder(tmp_path, monkeypatch, sandlot_home):
    """In a home of its own, so that no other gateway reads it."""
    (tmp_path / "home/templates").mkdir(parents=True)
    for name in ("runtimes", "guests", "runtimes.lock", "guests.lock"):
        if "." not in name:
            (sandlot_home / name).mkdir(exist_ok=True)
        (tmp_path / "home" / name).symlink_to(sandlot_home / name)
    monkeypatch.setenv("SANDLOT_HOME", str(tmp_path / "home"))
    return tmp_path / "home/templates"


def test_a_refusal_names_the_file_that_raises_the_ceiling_and_a_change_holds_at_once(folder, tmp_path):
    def listed():
        return {template["name"] for template in gateway.http.get("/templates").json()["items"]}

    (folder / "draft.yaml").write_text("spec: [")
    with serve(tmp_path) as gateway:
        with pytest.raises(SandboxStartError, match=r"draft\.yaml is wrong"):
            gateway.create()
        (folder / "draft.yaml").unlink()
        with pytest.raises(SandboxStartError, match=f"set spec.resources.memory in {folder}/python.yaml"):
            gateway.create(resources={"memory": "1Gi"})
        (folder / "python.yaml").write_text("spec: {resources: {memory: 2Gi}, warm: 0}")
        (folder / "mine.yml").write_text(BIG)
        with gateway.create(resources={"memory": "1Gi"}, network={"packages": True}) as box:
            assert box.python("result = len(b'x' * (700 << 20))").result == 700 << 20
        with pytest.raises(SandboxStartError, match=f"in {folder}/mine.yml.* allows no network"):
            gateway.create(template="big", network={"packages": True})
        with gateway.create(template="big") as box:
            before = box.info
            with pytest.raises(InvalidRequestError, match=f"in {folder}/mine.yml.* allows no network"):
                box.update(network={"packages": True}, ttl_seconds=None, labels={"a": "b"})
            assert box.refresh() == before
        with gateway.create(labels={"a": "b"}, network={"allow": ["a.test"]}) as box:
            before = box.info
            # The operator reads this at once, and the gateway may know only the ceiling before it.
            (folder / "python.yaml").write_text("spec: {network: {packages: false}, warm: 0}")
            with pytest.raises(InvalidRequestError, match=f"network.packages is true.* in {folder}/python.yaml"):
                box.update(network={"packages": True}, idle_seconds=60, labels={"a": None, "c": "d"})
            wait_until(lambda: box.refresh() == before, "it to be as it was")
        assert listed() == {"python", "dev", "browser", "big"}
        shutil.rmtree(folder)
        wait_until(lambda: "big" not in listed(), "the template to go")


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.yaml", BIG.encode("utf-8-sig")),
        ("A.YML", BIG.replace("\n", "\r\n").encode("utf-16")),
        ("a.yaml", f"\n---\n{BIG}---\n\n".encode()),
        ("Big.json", b'{"spec": {"image": "python", "resources": {"memory": "16Gi", "cpu": "0.5"}}}'),
    ],
)
def test_a_manifest_is_read_as_people_save_it(folder, name, data):
    (folder / name).write_bytes(data)
    for stray in ("notes.txt", ".a.yaml.swp", "._a.yaml", "a.yaml~"):
        (folder / stray).write_bytes(b"\0")
    big = TemplateSpec(image="python", resources={"memory": "16Gi", "cpu": "0.5"}, **ANYTHING)
    assert TemplateFiles().read(BUILT_IN) == {**BUILT_IN, "big": big}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (BIG.replace("image: python", "image: ubuntu"), "one of python, dev, browser"),
        (BIG.replace("SandboxTemplate", "Sandbox"), "kind"),
        (BIG.replace("memory", "memroy"), "memroy"),
        (BIG.replace("  image", "\timage"), "line 5"),
        (f"{BIG}---\n{BIG}", 'has the template "big" already'),
        ("resources: {memory: 1Gi}", "resources"),
        ("just words", "under `spec`"),
    ],
)
def test_a_wrong_manifest_is_named_with_its_fault(folder, text, said):
    (folder / "a.yaml").write_text(text)
    with pytest.raises(ReconcileError, match=f"a.yaml is wrong: .*{said}"):
        TemplateFiles().read(BUILT_IN)
