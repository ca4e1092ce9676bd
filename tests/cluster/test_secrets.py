"""The right to create a Sandbox is not the right to read any Secret, or to run any image."""

import base64
import json

import pytest

from sandlot import Sandbox, SandboxStartError
from support.control_plane import logs_of
from support.tenant import condition, names, unique
from support.waiting import wait_until

pytestmark = pytest.mark.cluster


@pytest.fixture
def secret(tenant):
    """Makes a Secret with one key, and gives its name and value."""

    def make(key):
        name, value = unique("secret"), unique("hush")
        metadata = {"name": name, "labels": tenant.labels}
        tenant.submit({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {key: value}})
        return name, value

    yield make
    tenant.delete("secrets", tenant.selector)


def test_an_allowed_secret_reaches_a_warm_pod_and_no_record(cluster, tenant, tenant_gateway, secret):
    (allowed, value), (other, other_value) = secret("TOKEN"), secret("OTHER")
    template = tenant.template(warm=1, allowedSecrets=[allowed, "absent"])
    tenant.reaches("sandboxtemplate", template, "PoolFull")
    warm = names(tenant.pool(template))
    name = tenant.sandbox(template, secrets=[allowed], env={"MODE": "mine"})
    box = Sandbox.connect(name, **tenant_gateway.access)
    wait_until(lambda: box.refresh().warm_start, "the gateway to show a warm start")
    assert names(tenant.pods("sandbox", name)) == warm
    assert box.exec("echo $TOKEN $MODE").stdout == f"{value} mine\n"

    tenant.patch("sandbox", name, secrets=[allowed, other])
    assert "allowedSecrets" in condition(tenant.reaches("sandbox", name, "ChangeNotApplied"))["message"]
    assert box.exec("echo $TOKEN$OTHER").stdout == f"{value}\n"

    refusals = {}
    for asked in (other, "unlisted", "absent"):
        with pytest.raises(SandboxStartError) as refused:
            tenant_gateway.create(name="asks", template=template, secrets=[asked])
        refusals[asked] = str(refused.value).replace(f'"{asked}"', "NAME")
    assert refusals[other] == refusals["unlisted"]
    assert "SecretNotFound" in refusals["absent"]

    records = tenant.kubectl("get", "sandlot,pods,events", "-o", "json").stdout + logs_of(cluster)
    hidden = [form for each in (value, other_value) for form in (each, base64.b64encode(each.encode()).decode())]
    assert [each for each in hidden if each in records + box.info.model_dump_json()] == []


def test_the_ready_made_roles_give_no_more_than_they_say(cluster, tenant, small, shared, secret):
    person, (name, _) = unique("person"), secret("TOKEN")
    own_image = tenant.manifest("SandboxTemplate", image="any")
    asking = tenant.manifest("Sandbox", template=small, secrets=[name])

    def may(role, *args, manifest=None):
        done = tenant.kubectl(f"--as={person}-{role}", *args, stdin=manifest and json.dumps(manifest), check=False)
        assert done.returncode == 0 or "Forbidden" in done.stderr, done.stderr
        return done.returncode == 0

    bindings = [
        {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "RoleBinding",
            "metadata": {"name": f"{person}-{role}", "labels": tenant.labels},
            "roleRef": {"kind": "Role", "name": f"sandlot-{role}"},
            "subjects": [{"kind": "User", "name": f"{person}-{role}"}],
        }
        for role in ("viewer", "user", "admin")
    ]
    tenant.submit(*bindings)
    try:
        create = ("create", "--validate=false", "-f", "-")
        assert may("viewer", "get", "sandlot")
        assert not may("viewer", *create, manifest=asking)
        assert not may("user", *create, manifest=own_image)
        assert may("user", *create, manifest=asking)
        assert may("admin", *create, manifest=own_image)
        assert not may("admin", "get", "secret", name)
        assert not may("admin", "get", "pods")
        assert not may("admin", "get", "sandboxes", "--namespace", cluster.namespace)
        assert not may("admin", "patch", "sandbox", shared, "--subresource=status", "--type=merge", "--patch={}")
    finally:
        tenant.delete("rolebindings", tenant.selector)
    assert tenant.reaches("sandbox", asking["metadata"]["name"], "ExceedsTemplate")["status"]["phase"] == "Failed"


def test_the_template_says_which_secret_goes_to_which_host(cluster, cluster_gateway):
    elsewhere = [{"secret": "world-token", "hosts": ["other.test"]}]
    for asked in (elsewhere, [{"secret": "sandlot-unlisted", "hosts": ["allowed.test"]}]):
        with pytest.raises(SandboxStartError, match=r"ExceedsTemplate.*allowedCredentials"):
            cluster_gateway.create(credentials=asked)
    with pytest.raises(SandboxStartError, match="allowedSecrets"):
        cluster_gateway.create(secrets=["world-token"])
    with cluster_gateway.create() as box:
        cluster.kubectl(
            "patch", "sandbox", box.name, "--type=merge", "-p", json.dumps({"spec": {"credentials": elsewhere}})
        )
        wait_until(lambda: "allowedCredentials" in box.refresh().message, "the edit to be refused")
        assert "credentials" not in json.loads(cluster.kubectl("get", "sandbox", box.name, "-ojson").stdout)["status"]


def test_an_edit_adds_a_credential_and_narrows_it_whatever_the_template_has_become(tenant, tenant_gateway, secret):
    def grant(*hosts):
        tenant.patch("sandbox", name, credentials=(credentials := [{"secret": token, "hosts": list(hosts)}]))
        wait_until(lambda: tenant.get("sandbox", name)["status"].get("credentials") == credentials, "the edit")

    token, _ = secret("KEY")
    template = tenant.template(allowedCredentials=[{"secret": token, "hosts": ["*.test"]}])
    box = Sandbox.connect(name := tenant.sandbox(template), **tenant_gateway.access)
    assert box.exec("echo $KEY").stdout == "\n"
    grant("allowed.test", "other.test")
    wait_until(lambda: box.exec("echo $KEY").stdout.startswith("sandlot-placeholder-"), "the placeholder")
    tenant.patch("sandboxtemplate", template, allowedCredentials=None)
    tenant.delete("secrets", tenant.selector)
    grant("allowed.test")
