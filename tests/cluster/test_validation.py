"""What the API server takes and refuses, with no help from the operator."""

import json

import pytest

from sandlot.models.executions import QUOTE_THE_KEY

pytestmark = pytest.mark.cluster


def try_yaml(cluster, kind, spec, name="trial", verb=("create",)):
    text = f"apiVersion: sandlot.dev/v1alpha1\nkind: {kind}\nmetadata: {{name: {name}}}\n"
    text += f"spec: {spec}\n" if spec else ""
    return cluster.kubectl(*verb, "--dry-run=server", "-f", "-", "-o", "json", stdin=text, check=False)


@pytest.mark.parametrize(
    ("kind", "spec", "said"),
    [
        ("Execution", "", "spec: Required"),
        ("Execution", "{sandbox: a}", "exactly one of python, shell, command"),
        ("Execution", "{python: a, shell: b}", "exactly one of python, shell, command"),
        ("Execution", "{shell: a, input: {a: 1}}", "input is only for python"),
        ("Execution", "{shell: a, sandbox: a, template: b}", "not both"),
        ("Execution", "{python: a, input: {x: 2, y: 3}}", QUOTE_THE_KEY),
        ("Execution", "{python: a, input: {n: {deep: 1}}}", QUOTE_THE_KEY),
        ("Execution", "{command: []}", "spec.command"),
        ("Execution", "{shell: a, timeoutSeconds: 0}", "spec.timeoutSeconds"),
        ("Execution", "{shell: a, sandbox: Not_A_Name}", "spec.sandbox"),
        ("Sandbox", "{colour: red}", 'unknown field "spec.colour"'),
        ("Sandbox", "{ttlSeconds: soon}", "spec.ttlSeconds"),
        ("Sandbox", "{env: {A: 1.10}}", "spec.env.A"),
        ("Sandbox", "{env: {A: true}}", "spec.env.A"),
        ("Sandbox", "{resources: {memory: 512m}}", "such as 512Mi"),
        ("Sandbox", "{resources: {memory: 512}}", "such as 512Mi"),
        ("Sandbox", "{resources: {disk: 100m}}", "such as 512Mi"),
        ("Sandbox", "{resources: {cpu: lots}}", "spec.resources.cpu"),
        ("Sandbox", "{resources: {cpu: 0.001}}", "spec.resources.cpu"),
        ("SandboxTemplate", "{image: a, resources: {memory: 512m}}", "such as 512Mi"),
        ("SandboxTemplate", "{image: a, requests: {memory: 128m}}", "such as 512Mi"),
        ("Sandbox", "{resources: {memory: 512MB}}", "such as 512Mi"),
        ("SandboxTemplate", "{warm: 1}", "spec.image"),
        ("SandboxTemplate", "{image: a, warm: -1}", "spec.warm"),
        ("SandboxTemplate", "{image: a, warm: 3, maxWarm: 2}", "maxWarm must be at least warm"),
        ("SandboxTemplate", "{image: a, preload: [scikit-learn]}", "spec.preload"),
    ],
)
def test_bad_spec_is_refused_by_name(cluster, kind, spec, said):
    done = try_yaml(cluster, kind, spec)
    assert done.returncode != 0
    assert said in done.stderr


@pytest.mark.parametrize(
    ("kind", "spec"), [("Sandbox", ""), ("Execution", "{shell: a}"), ("SandboxTemplate", "{image: a}")]
)
def test_name_must_fit_in_a_label(cluster, kind, spec):
    assert try_yaml(cluster, kind, spec, "a" * 63).returncode == 0
    for name in ("a" * 64, "a.b"):
        assert "metadata.name is 1 to 63" in try_yaml(cluster, kind, spec, name).stderr


def test_sandbox_needs_no_spec(cluster):
    assert json.loads(try_yaml(cluster, "Sandbox", "").stdout)["spec"] == {"template": "python"}


@pytest.mark.parametrize("verb", [("create",), ("apply", "--server-side")], ids=" ".join)
@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        ("Sandbox", "{resources: {cpu: 1, memory: 0.5Gi}}"),
        ("Sandbox", "{resources: {cpu: 0.5, memory: 268435456}, env: {PORT: 8080}}"),
        ("Sandbox", "{resources: {cpu: 500m, memory: 1181116006400m}}"),
        ("SandboxTemplate", "{image: a, resources: {cpu: 0.5}, requests: {cpu: 0.05}}"),
        ("Execution", "{shell: a, env: {PORT: 8080}}"),
    ],
)
def test_quantities_and_variables_may_be_numbers(cluster, kind, spec, verb):
    done = try_yaml(cluster, kind, spec, verb=verb)
    assert done.returncode == 0, done.stderr


def test_sandbox_with_bare_numbers_runs_and_keeps_its_cpu(tenant):
    name = tenant.sandbox(tenant.template(), resources={"cpu": 0.25}, env={"PORT": 8080})
    assert tenant.run(name, shell="echo $PORT $OTHER", env={"OTHER": 1})["stdout"] == "8080 1\n"
    tenant.patch("sandbox", name, ttlSeconds=600)
    assert "resources cannot change" in tenant.patch("sandbox", name, check=False, resources={"cpu": 0.2}).stderr


@pytest.mark.parametrize("verb", [("create",), ("apply", "--server-side")], ids=" ".join)
def test_input_keeps_nulls_and_quoted_keys(cluster, verb):
    done = try_yaml(cluster, "Execution", '{python: a, input: {x: null, "y": [null, {z: null}]}}', verb=verb)
    assert json.loads(done.stdout)["spec"]["input"] == {"x": None, "y": [None, {"z": None}]}


def test_only_cancel_can_change_in_an_execution_and_only_to_true(tenant):
    name = tenant.create("Execution", sandbox="absent", python="a", input={"a": {"b": 1}})
    for field, value in [("python", "b"), ("input", {"a": {"b": 2}}), ("input", None), ("stdin", "new")]:
        assert f"{field} cannot change" in tenant.patch("execution", name, check=False, **{field: value}).stderr
    tenant.patch("execution", name, cancel=True)
    for value in (False, None):
        assert "cannot go back" in tenant.patch("execution", name, check=False, cancel=value).stderr


def test_sandbox_keeps_its_template_and_resources(tenant):
    name = tenant.create("Sandbox", template="absent")
    for field, value in [("template", "other"), ("template", None), ("user", "user"), ("resources", {"cpu": 1})]:
        assert f"{field} cannot change" in tenant.patch("sandbox", name, check=False, **{field: value}).stderr
    tenant.patch("sandbox", name, env={"A": "1"}, ttlSeconds=600)


@pytest.mark.parametrize(
    ("field", "said"),
    [
        ("sandbox.spec.ttlSeconds", "after its creation"),
        ("sandboxtemplate.spec.resources.memory", "such as 512Mi"),
        ("execution.status.outcome.finished", "reached its last line"),
    ],
)
def test_kubectl_explains_fields(cluster, field, said):
    assert said in " ".join(cluster.kubectl("explain", field).stdout.split())
