"""The path that a new user takes: the manifests in examples/, kubectl and curl."""

import json
import subprocess

import pytest

from support.tenant import Tenant

pytestmark = pytest.mark.cluster
FILES = ("-f", "examples/execution.yaml", "-f", "examples/sandbox.yaml")


@pytest.fixture
def applied(cluster):
    cluster.kubectl("apply", *FILES)
    yield
    cluster.kubectl("delete", *FILES, "--ignore-not-found")


def test_kubectl_and_curl_get_the_same_result_and_deleting_leaves_nothing(cluster, image, applied):
    tenant = Tenant(cluster, cluster.namespace, image)
    cluster.kubectl("wait", "execution/demo-sum", "--for=condition=Complete", "--timeout=60s")
    execution = tenant.get("execution", "demo-sum")
    outcome = execution["status"]["outcome"]
    assert (outcome["status"], outcome["result"], outcome["stdout"]) == ("ok", 5, "hello from gVisor\n")

    body = json.dumps({key: execution["spec"][key] for key in ("python", "input")})
    curl = ["curl", "-sS", "--fail-with-body", "--noproxy", "*", "--oauth2-bearer", cluster.api_key]
    curl += ["-H", "Content-Type: application/json", "-d", body, f"{cluster.url}/api/v1/sandboxes/demo/python"]
    reply = json.loads(subprocess.check_output(curl))
    assert (reply["status"], reply["result"], reply["stdout"]) == ("ok", 5, "hello from gVisor\n")

    tables = [line.split() for line in cluster.kubectl("get", "sandlot").stdout.splitlines()]
    assert ["sandbox.sandlot.dev/demo", "Running", "Running", "python"] in [row[:4] for row in tables]
    assert ["execution.sandlot.dev/demo-sum", "Succeeded", "Succeeded", "0", "demo"] in [row[:5] for row in tables]

    sandbox = tenant.get("sandbox", "demo")
    cluster.kubectl("delete", "sandbox/demo")
    tenant.vanishes("pod", sandbox["status"]["pod"]["name"])
    everything = cluster.kubectl("get", "all,configmaps,secrets,networkpolicies,pvc,sandboxes", "-o", "json").stdout
    assert sandbox["metadata"]["uid"] not in everything
