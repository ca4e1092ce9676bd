"""Pausing and forking with kubectl, and with the real operator and the real store killed on the way."""

import pytest

from sandlot import PauseError, Sandbox
from support.control_plane import gateway_for, in_release
from support.decrypting import refusal_to_decrypt
from support.tenant import condition
from support.trees import make_tree, tree_of
from support.waiting import wait_until

pytestmark = pytest.mark.cluster


def test_a_manifest_pauses_forks_and_resumes_and_the_quota_is_freed(tight):
    def pods_in_use():
        return tight.get("resourcequota", "sandlot")["status"]["used"]["pods"]

    name = tight.sandbox("python")
    tight.run(name, shell="echo kept > note")
    tight.patch("sandbox", name, paused=True)
    assert tight.reaches("sandbox", name, "Paused")["status"]["snapshot"]["version"] == 1
    wait_until(lambda: pods_in_use() == "0", "its quota to be freed")

    fork = tight.sandbox("python", **{"from": name})
    assert "cannot change" in tight.patch("sandbox", fork, check=False, **{"from": "other"}).stderr
    tight.patch("sandbox", name, paused=False)
    assert "snapshot" not in tight.reaches("sandbox", name, "Running")["status"]
    assert [tight.run(each, shell="cat note")["stdout"] for each in (name, fork)] == ["kept\n"] * 2


def test_a_manifest_takes_a_named_snapshot_and_starts_from_it(tight):
    source = tight.sandbox("python")
    tight.run(source, shell="echo kept > note")
    snapshot = tight.create("SandboxSnapshot", sandbox=source)
    tight.reaches("sandboxsnapshot", snapshot, "Stored")
    assert {"Ready", source, "python"} <= set(tight.kubectl("get", "sandboxsnapshot", snapshot).stdout.split())
    tight.delete("sandbox", source)

    started = tight.sandbox("python", snapshot=snapshot)
    assert tight.run(started, shell="cat note")["stdout"] == "kept\n"
    assert "cannot change" in tight.patch("sandbox", started, check=False, snapshot="other").stderr


def test_a_full_tenant_fails_only_its_own_pause_and_reads_only_its_own_files(cluster, tight, cluster_gateway, tmp_path):
    fill = "head -c 20M /dev/urandom > data; md5sum data > sum"
    with gateway_for(cluster, tight.namespace) as own, own.create() as full, cluster_gateway.create() as other:
        assert (full.exec(fill).ok, other.exec(fill).ok) == (True, True)
        with pytest.raises(PauseError, match=r"has 16\.0Mi.*snapshotStorage"):
            full.pause()
        assert other.pause().phase == "Paused"
        assert full.exec("md5sum -c sum && rm data").ok
        assert full.pause().phase == "Paused"
        assert "There is no Sandbox" in refusal_to_decrypt(own, tmp_path, "--sandbox", other.name)


@pytest.mark.thorough
@pytest.mark.parametrize("component", ["operator", "snapshots"])
def test_a_kill_during_the_save_and_the_restore_loses_no_file(cluster, tenant, tenant_gateway, component):
    def kill():
        selector = f"--selector=app.kubernetes.io/component={component}"
        in_release(cluster, "delete", "pods", selector, "--force", "--grace-period=0")

    def reaches(reason):
        wait_until(lambda: condition(tenant.get("sandbox", name)).get("reason") == reason, reason, 200)

    template = tenant.template(warm=1)
    box = Sandbox.connect(name := tenant.sandbox(template), **tenant_gateway.access)
    make_tree(box, 150)
    before = tree_of(box)

    tenant.patch("sandbox", name, paused=True)
    reaches("Pausing")
    kill()
    reaches("Paused")
    tenant.reaches("sandboxtemplate", template, "PoolFull")
    tenant.patch("sandbox", name, paused=False)
    reaches("Resuming")
    kill()
    reaches("Running")
    assert tree_of(box) == before
    wait_until(lambda: box.refresh().warm_start, "the gateway to show a warm start")


@pytest.mark.parametrize(
    "edit",
    [{"env": {"A=B": "1"}}, {"network": {"packages": True}}, {"secrets": ["absent"]}],
    ids=["invalid", "beyond the template", "a secret that is not allowed"],
)
def test_the_last_valid_spec_holds_while_an_edit_cannot_be_applied(tenant, small, edit):
    name = tenant.sandbox(small, idleSeconds=3, env={"A": "first"})
    tenant.run(name, shell="(until [ -e go ]; do sleep 0.1; done) &> /dev/null &")
    tenant.patch("sandbox", name, **edit)
    tenant.reaches("sandbox", name, "ChangeNotApplied")
    tenant.run(name, shell="touch go")
    tenant.reaches("sandbox", name, "Idle")
    assert tenant.run(name, shell="ls; echo $A; sleep 600 &> /dev/null &")["stdout"] == "go\nfirst\n"
    assert "network" not in tenant.reaches("sandbox", name, "ChangeNotApplied")["status"]
