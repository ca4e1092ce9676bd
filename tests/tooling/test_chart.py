"""What the chart renders and what it refuses. These need helm, but no cluster."""

import functools
import json
import subprocess
from typing import Any

import pytest
import yaml

from sandlot_core.config import SNAPSHOTS_PORT, Config, TenantLimits
from support.paths import ROOT
from support.tools import program

Manifest = dict[str, Any]
READ = "get list watch"


@functools.cache
def helm_path() -> str:
    return program("helm")


def helm_template(values: Manifest, *options: str) -> subprocess.CompletedProcess[str]:
    argv = [helm_path(), "template", "sandlot", "charts/sandlot", "--namespace", "sandlot-system", "--values", "-"]
    return subprocess.run([*argv, *options], input=json.dumps(values), capture_output=True, text=True, cwd=ROOT)


def render(**values: Any) -> list[Manifest]:
    done = helm_template(values)
    assert done.returncode == 0, done.stderr
    return [manifest for manifest in yaml.safe_load_all(done.stdout) if manifest]


def of_kind(manifests: list[Manifest], kind: str) -> dict[str, Manifest]:
    return {manifest["metadata"]["name"]: manifest for manifest in manifests if manifest["kind"] == kind}


def pods(manifests: list[Manifest]) -> dict[str, Manifest]:
    templates = {name: found["spec"]["template"] for name, found in of_kind(manifests, "Deployment").items()}
    return templates | of_kind(manifests, "Pod")


def config(manifests: list[Manifest]) -> Any:
    return json.loads(of_kind(manifests, "ConfigMap")["sandlot-config"]["data"]["config.json"])


def grants(manifests: list[Manifest], account: str, namespace: str) -> dict[str, set[str]]:
    """The verbs that a service account has in a namespace, by `resource[.group][:name]`."""
    local = [manifest for manifest in manifests if manifest["metadata"].get("namespace") == namespace]
    subject = {"kind": "ServiceAccount", "name": account, "namespace": "sandlot-system"}
    rules = [
        rule
        for binding in of_kind(local, "RoleBinding").values()
        if subject in binding["subjects"]
        for rule in of_kind(local, "Role")[binding["roleRef"]["name"]]["rules"]
    ]
    verbs: dict[str, set[str]] = {}
    for rule in rules:
        for target in (f"{kind}.{group}".rstrip(".") for kind in rule["resources"] for group in rule["apiGroups"]):
            for name in rule.get("resourceNames", [""]):
                verbs.setdefault(f"{target}:{name}".rstrip(":"), set()).update(rule["verbs"])
    return verbs


def as_sets(table: dict[str, str]) -> dict[str, set[str]]:
    return {target: set(verbs.split()) for target, verbs in table.items()}


@pytest.fixture(scope="module")
def default() -> list[Manifest]:
    return render()


@pytest.fixture(scope="module")
def two_tenants() -> list[Manifest]:
    return render(tenants=[{"namespace": "red"}, {"namespace": "blue", "create": False, "quota": {"pods": 0}}])


def test_across_the_cluster_the_proxy_reads_its_ranges_and_nothing_else_is_granted(default: list[Manifest]) -> None:
    (role,), (binding,) = (of_kind(default, kind).values() for kind in ("ClusterRole", "ClusterRoleBinding"))
    assert [(rule["resources"], rule["verbs"]) for rule in role["rules"]] == [
        (["nodes"], ["list", "watch"]),
        (["servicecidrs"], ["list", "watch"]),
    ]
    assert [subject["name"] for subject in binding["subjects"]] == ["sandlot-proxy"]
    assert [each for each in default if each.get("roleRef", {}).get("kind") == "ClusterRole"] == [binding]


@pytest.mark.parametrize(
    ("given", "api", "has_label"),
    [(None, "v1", True), (None, "cilium.io/v2", False), (True, "cilium.io/v2", True), (False, "v1", False)],
)
def test_pods_have_their_sandboxs_name_as_a_label_except_under_cilium(given, api, has_label) -> None:
    done = helm_template({"sandboxes": {"nameLabel": given}}, "--api-versions", api)
    assert config(list(filter(None, yaml.safe_load_all(done.stdout))))["pods"]["nameLabel"] is has_label


@pytest.mark.parametrize("tenant", ["red", "blue"])
def test_operator_has_exactly_its_rights_in_a_tenant(two_tenants: list[Manifest], tenant: str) -> None:
    assert grants(two_tenants, "sandlot-operator", tenant) == as_sets(
        {
            "pods": f"{READ} create patch delete",
            "pods/log": "get",
            "events": "create",
            "resourcequotas": f"{READ} create update patch",
            "secrets": "get",
            "networkpolicies.networking.k8s.io": f"{READ} create update delete",
            "sandboxtemplates.sandlot.dev": f"{READ} create update delete",
            "sandboxes.sandlot.dev": f"{READ} create patch delete",
            "sandboxsnapshots.sandlot.dev": f"{READ} delete",
            "executions.sandlot.dev": f"{READ} delete",
            "sandboxtemplates/status.sandlot.dev": "update",
            "sandboxes/status.sandlot.dev": "update",
            "sandboxsnapshots/status.sandlot.dev": "update",
            "executions/status.sandlot.dev": "update",
        }
    )


@pytest.mark.parametrize("tenant", ["red", "blue"])
def test_gateway_changes_only_sandlot_resources_in_a_tenant(two_tenants: list[Manifest], tenant: str) -> None:
    assert grants(two_tenants, "sandlot-gateway", tenant) == as_sets(
        {
            "sandboxes.sandlot.dev": f"{READ} create patch delete",
            "sandboxtemplates.sandlot.dev": READ,
            "executions.sandlot.dev": f"{READ} create patch delete",
            "sandboxsnapshots.sandlot.dev": f"{READ} create update delete",
            "runreceipts.sandlot.dev": "get create update deletecollection",
            "resourcequotas:sandlot": "get",
        }
    )


def test_secrets_are_granted_by_name(default: list[Manifest]) -> None:
    ring, keys = {"secrets:sandlot-key-ring": {"get", "update"}}, {"secrets:sandlot-api-keys": {"get", "update"}}
    leases = "leases.coordination.k8s.io"
    others = {"services:sandlot-proxy": "get", f"{leases}:sandlot-operator": "get update", leases: "create"}
    assert grants(default, "sandlot-operator", "sandlot-system") == ring | as_sets(others)
    assert grants(default, "sandlot-gateway", "sandlot-system") == ring | keys


def test_proxy_only_reads(default: list[Manifest]) -> None:
    assert grants(default, "sandlot-proxy", "sandlot-system") == {"secrets:sandlot-key-ring": {"get"}}
    assert grants(default, "sandlot-proxy", "sandboxes") == {
        "sandboxes.sandlot.dev": {"list", "watch"},
        "secrets": {"get"},
    }


def test_only_the_proxy_gets_an_indexs_credentials() -> None:
    manifests = render(packages={"pypi": {"url": "https://index.example/simple/", "secret": "index-login"}})
    assert [name for name, pod in pods(manifests).items() if "index-login" in json.dumps(pod)] == ["sandlot-proxy"]
    names = [variable["name"] for variable in pods(manifests)["sandlot-proxy"]["spec"]["containers"][0]["env"]]
    assert names == ["SANDLOT_CONFIG", "SANDLOT_PYPI_USERNAME", "SANDLOT_PYPI_PASSWORD", "SANDLOT_PYPI_TOKEN"]


def test_secrets_set_no_data_that_an_upgrade_would_put_back(default: list[Manifest]) -> None:
    fields = {name: set(secret) for name, secret in of_kind(default, "Secret").items()}
    empty = {"apiVersion", "kind", "metadata", "type"}
    assert fields == {"sandlot-key-ring": empty, "sandlot-api-keys": empty}


@pytest.mark.parametrize("name", ["sandlot-operator", "sandlot-gateway", "sandlot-proxy", "sandlot-test"])
def test_pod_is_restricted(default: list[Manifest], name: str) -> None:
    spec = pods(default)[name]["spec"]
    assert spec["securityContext"]["runAsNonRoot"] is True
    assert spec["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
    assert not {"hostNetwork", "hostPID", "hostIPC", "initContainers"} & set(spec)
    assert {key for volume in spec["volumes"] for key in volume} == {"name", "configMap", "emptyDir"}
    assert [container["securityContext"] for container in spec["containers"]] == [
        {"allowPrivilegeEscalation": False, "readOnlyRootFilesystem": True, "capabilities": {"drop": ["ALL"]}}
    ]


def test_service_selects_only_the_gateway(default: list[Manifest]) -> None:
    selector = of_kind(default, "Service")["sandlot-gateway"]["spec"]["selector"]
    chosen = [name for name, pod in pods(default).items() if selector.items() <= pod["metadata"]["labels"].items()]
    assert chosen == ["sandlot-gateway"]


@pytest.mark.parametrize("name", ["sandlot-operator", "sandlot-gateway", "sandlot-proxy"])
def test_each_program_has_two_replicas_and_a_budget(default: list[Manifest], name: str) -> None:
    deployment, budget = (of_kind(default, kind)[name]["spec"] for kind in ("Deployment", "PodDisruptionBudget"))
    assert deployment["replicas"] == 2
    assert budget == {"maxUnavailable": 1, "selector": deployment["selector"]}
    assert deployment["template"]["spec"]["terminationGracePeriodSeconds"] > config(default)["drainSeconds"] + 2


def test_a_tenant_has_its_own_templates_and_limits() -> None:
    own = {"python": {"warm": 0, "network": {"packages": False}}, "tiny": {"image": {"repository": "tiny"}}}
    tenants = [
        {"namespace": "a", "templates": ["browser"]},
        {"namespace": "b", "templates": own, "limits": {"calls": 3}},
    ]
    parsed = Config.model_validate(config(render(tenants=[*tenants, {"namespace": "c"}])))
    assert [set(parsed.templates_of(name)) for name in "abc"] == [
        {"browser"},
        {"python", "tiny"},
        {"python", "dev", "browser"},
    ]
    assert [tenant.limits for tenant in parsed.tenants] == [TenantLimits(), TenantLimits(calls=3), TenantLimits()]
    changed, usual = (parsed.templates_of(name)["python"] for name in "bc")
    assert (changed.warm, changed.network.packages, changed.network.allow, changed.image) == (
        0,
        False,
        ["*"],
        usual.image,
    )
    assert (usual.warm, usual.network.packages) == (2, True)


def test_values_that_an_earlier_release_lacks_have_their_defaults(default: list[Manifest]) -> None:
    """As `helm upgrade --reuse-values` renders them."""
    absent = dict.fromkeys(("defaultLimits", "drainSeconds", "allowUnenforcedNetworkPolicy", "ingress"))
    absent |= dict.fromkeys(("snapshots", "metrics"))
    manifests = render(**absent, gateway={"tls": None, "maxConnections": None}, operator={"replicas": None})
    assert Config.model_validate(config(manifests)) == Config.model_validate(config(default))
    assert of_kind(manifests, "Deployment")["sandlot-operator"]["spec"]["replicas"] == 2


def test_a_template_that_an_earlier_upgrade_omitted_stays_omitted() -> None:
    """With `--reuse-values`, its null meets no default, and so reaches the chart."""
    manifests = render(templates={"python": None, "absent": None})
    assert set(config(manifests)["templates"]) == {"dev", "browser"}
    (doctor,) = pods(manifests)["sandlot-test"]["spec"]["containers"]
    assert {"name": "TEMPLATE", "value": "browser"} in doctor["env"]


def test_an_ingress_keeps_previews_on_a_host_of_their_own(default: list[Manifest]) -> None:
    assert not of_kind(default, "Ingress")
    hosts = {"host": "api.example.com", "previewHost": "previews.example.org"}
    manifests = render(ingress={"enabled": True, **hosts, "tlsSecretName": "tls", "annotations": {"mine": "yes"}})
    ingress = of_kind(manifests, "Ingress")["sandlot"]
    backends = {rule["host"]: rule["http"]["paths"][0]["backend"]["service"] for rule in ingress["spec"]["rules"]}
    assert {host: backend["port"]["name"] for host, backend in backends.items()} == {
        "api.example.com": "http",
        "previews.example.org": "previews",
    }
    assert ingress["spec"]["tls"] == [{"hosts": [host], "secretName": "tls"} for host in hosts.values()]
    assert {"mine", "nginx.ingress.kubernetes.io/proxy-read-timeout"} <= set(ingress["metadata"]["annotations"])
    arguments = pods(manifests)["sandlot-gateway"]["spec"]["containers"][0]["args"]
    assert arguments == ["--preview-url=https://previews.example.org"]


def test_a_preview_domain_gets_a_wildcard_in_the_ingress() -> None:
    secrets = {"tlsSecretName": "api", "previewTlsSecretName": "wildcard"}
    manifests = render(
        ingress={"enabled": True, "host": "api.example.org", **secrets},
        gateway={"previewDomain": "*.Previews.Example.org."},
    )
    spec = of_kind(manifests, "Ingress")["sandlot"]["spec"]
    ports = {rule["host"]: rule["http"]["paths"][0]["backend"]["service"]["port"]["name"] for rule in spec["rules"]}
    assert ports == {"api.example.org": "http", "*.previews.example.org": "previews"}
    assert spec["tls"][1] == {"hosts": ["*.previews.example.org"], "secretName": "wildcard"}
    arguments = pods(manifests)["sandlot-gateway"]["spec"]["containers"][0]["args"]
    assert arguments == ["--preview-url=https://previews.example.org", "--preview-domain=previews.example.org"]


def test_new_namespaces_are_restricted_and_existing_ones_left_alone(two_tenants: list[Manifest]) -> None:
    namespaces = of_kind(two_tenants, "Namespace")
    assert list(namespaces) == ["red"]
    assert namespaces["red"]["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] == "restricted"


def test_default_config(default: list[Manifest]) -> None:
    assert config(default) == {
        "version": 1,
        "namespace": "sandlot-system",
        "runtimeClassName": "gvisor",
        "tenants": [
            {
                "namespace": "sandboxes",
                "quota": {"pods": "100", "limits.cpu": "100", "limits.memory": "64Gi"},
                "limits": TenantLimits().to_json(),
            }
        ],
        "allowUnenforcedNetworkPolicy": False,
        "drainSeconds": 20,
        "maxConnections": 10_000,
        "templates": {
            "python": {
                "image": "localhost/sandlot/python:0.1.0",
                "resources": {"cpu": "1", "memory": "512Mi", "disk": "4Gi", "processes": 256},
                "requests": {"cpu": "50m", "memory": "128Mi"},
                "network": {"allow": ["*"], "packages": True, "direct": []},
                "warm": 2,
            },
            "dev": {
                "image": "localhost/sandlot/dev:0.1.0",
                "resources": {"cpu": "2", "memory": "2Gi", "disk": "8Gi", "processes": 1024},
                "requests": {"cpu": "100m", "memory": "256Mi"},
                "network": {"allow": ["*"], "packages": True, "direct": []},
                "warm": 0,
            },
            "browser": {
                "image": "localhost/sandlot/browser:0.1.0",
                "resources": {"cpu": "2", "memory": "2Gi", "disk": "4Gi", "processes": 1024},
                "requests": {"cpu": "100m", "memory": "512Mi"},
                "network": {"allow": ["*"], "packages": True, "direct": []},
                "warm": 1,
            },
        },
        "pods": {
            "checkImage": "localhost/sandlot/control-plane:0.1.0",
            "graceSeconds": 60,
            "imagePullPolicy": "IfNotPresent",
            "imagePullSecrets": [],
            "nameLabel": True,
            "nodeSelector": {},
            "tolerations": [],
        },
        "proxy": {"allowPrivate": [], "alsoPrivate": [], "ca": ""},
        "packages": {"pypiUrl": "", "npmUrl": "", "aptUrls": {}, "ca": ""},
        "snapshots": {"url": "", "endpoint": "", "region": "", "volume": False},
    }


def test_tenant_quota_overrides_the_default_by_key(two_tenants: list[Manifest]) -> None:
    red, blue = (tenant["quota"] for tenant in config(two_tenants)["tenants"])
    assert red["pods"] == "100"
    assert blue == red | {"pods": "0"}


def test_numbers_become_quantities() -> None:
    given = {"image": {"repository": "tiny", "tag": "1"}, "resources": {"cpu": 0.5, "memory": 2**30, "processes": 9}}
    assert config(render(templates={"tiny": given}))["templates"]["tiny"] == {
        "image": "tiny:1",
        "resources": {"cpu": "0.5", "memory": "1073741824", "processes": 9},
    }


@pytest.mark.parametrize("name", ["sandlot-operator", "sandlot-gateway"])
def test_changed_config_replaces_the_pods(default: list[Manifest], name: str) -> None:
    assert pods(render())[name] == pods(default)[name]
    assert pods(render(templates={"python": {"warm": 3}}))[name] != pods(default)[name]


def test_pull_secrets_reach_every_pod() -> None:
    manifests = render(imagePullSecrets=["pull"])
    assert config(manifests)["pods"]["imagePullSecrets"] == ["pull"]
    assert [pod["spec"]["imagePullSecrets"] for pod in pods(manifests).values()] == [[{"name": "pull"}]] * 4


def test_the_volume_has_one_pod_that_only_the_operator_and_the_gateway_reach() -> None:
    placed = {"nodeSelector": {"pool": "system"}}
    manifests = render(snapshots={"volume": {"storageClassName": "fast", "size": "1Ti"}}, operator=placed)
    kinds = ("PersistentVolumeClaim", "Deployment", "Service", "NetworkPolicy")
    claim, deployment, service, policy = (of_kind(manifests, kind)["sandlot-snapshots"]["spec"] for kind in kinds)
    assert (claim["storageClassName"], claim["resources"]) == ("fast", {"requests": {"storage": "1Ti"}})
    assert (deployment["replicas"], deployment["strategy"]) == (1, {"type": "Recreate"})
    assert deployment["template"]["spec"]["nodeSelector"] == placed["nodeSelector"]
    assert policy["podSelector"] == deployment["selector"] == {"matchLabels": service["selector"]}
    clients = [of_kind(manifests, "Deployment")[f"sandlot-{name}"]["spec"] for name in ("operator", "gateway")]
    ports = [{"protocol": "TCP", "port": SNAPSHOTS_PORT}]
    assert policy["ingress"] == [{"from": [{"podSelector": each["selector"]} for each in clients], "ports": ports}]
    assert service["ports"][0]["port"] == SNAPSHOTS_PORT
    assert [name for name, pod in pods(manifests).items() if "claimName" in json.dumps(pod)] == ["sandlot-snapshots"]
    assert grants(manifests, "sandlot-snapshots", "sandlot-system") == {"secrets:sandlot-key-ring": {"get"}}
    assert grants(manifests, "sandlot-snapshots", "sandboxes") == {}
    assert Config.model_validate(config(manifests)).snapshots.volume


@pytest.mark.parametrize(
    ("volume", "made", "mounted"),
    [
        ({}, [], []),
        ({"enabled": False, "storageClassName": "fast"}, [], []),
        ({"enabled": True, "size": None, "resources": None}, ["sandlot-snapshots"], ["sandlot-snapshots"]),
        ({"existingClaim": "mine"}, [], ["mine"]),
    ],
)
def test_there_is_a_volume_only_where_it_can_be_bound(volume: Manifest, made: list[str], mounted: list[str]) -> None:
    manifests = render(snapshots={"volume": volume})
    sources = [
        found.get("persistentVolumeClaim") for pod in pods(manifests).values() for found in pod["spec"]["volumes"]
    ]
    assert list(of_kind(manifests, "PersistentVolumeClaim")) == made
    assert [source["claimName"] for source in sources if source] == mounted
    assert config(manifests)["snapshots"]["volume"] == bool(mounted)


def test_only_the_operator_and_the_gateway_get_a_buckets_credentials() -> None:
    bucket = {"url": "s3://bucket/fleet", "endpoint": "http://store.example:8333", "region": "eu-west-1"}
    snapshots = {**bucket, "secret": "bucket-login", "volume": {"storageClassName": "fast"}}
    roles = {name: {"serviceAccountAnnotations": {"role": name}} for name in ("operator", "gateway")}
    manifests = render(snapshots=snapshots, **roles)
    assert config(manifests)["snapshots"] == {**bucket, "volume": False}
    assert json.dumps(manifests).count("bucket-login") == 2
    for name in roles:
        container = pods(manifests)[f"sandlot-{name}"]["spec"]["containers"][0]
        assert container["envFrom"] == [{"secretRef": {"name": "bucket-login"}}]
        assert of_kind(manifests, "ServiceAccount")[f"sandlot-{name}"]["metadata"]["annotations"] == {"role": name}


@pytest.mark.parametrize(
    ("size", "shares", "fits"),
    [
        ("20Gi", ["9Gi", "9Gi"], True),
        ("20G", ["9Gi", "9Gi"], False),
        ("20Gi", ["18Gi", None], False),
        ("1.5Ti", ["1Ti", None], True),
        (2**30, ["900Mi", "20Mi"], True),
        ("20Gi", ["20Gi"], True),
    ],
)
def test_the_tenants_shares_must_fit_the_volume(size: str | int, shares: list[str | None], fits: bool) -> None:
    limits = [{"snapshotStorage": share} if share else {} for share in shares]
    tenants = [{"namespace": f"t{number}", "limits": each} for number, each in enumerate(limits)]
    done = helm_template({"tenants": tenants, "snapshots": {"volume": {"enabled": True, "size": size}}})
    assert (done.returncode == 0, "must fit" in done.stderr) == (fits, not fits), done.stderr


def test_prometheus_and_grafana_are_served_only_when_asked(default: list[Manifest]) -> None:
    assert not {"sandlot", "sandlot-metrics", "sandlot-dashboard"} & {found["metadata"]["name"] for found in default}
    asked = {"enabled": True, "labels": {"release": "watch"}}
    manifests = render(metrics={"serviceMonitor": {**asked, "interval": "15s"}, "dashboard": asked})
    monitor, service = of_kind(manifests, "ServiceMonitor")["sandlot"], of_kind(manifests, "Service")["sandlot-metrics"]
    assert monitor["metadata"]["labels"]["release"] == "watch"
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["spec"]["endpoints"] == [{"port": "metrics", "path": "/metrics", "interval": "15s"}]
    assert service["spec"]["clusterIP"] == "None"
    scraped = {
        name
        for name, pod in pods(manifests).items()
        if service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
        and {"name": "metrics", "containerPort": 9090} in pod["spec"]["containers"][0].get("ports", [])
    }
    assert scraped == {"sandlot-gateway", "sandlot-operator", "sandlot-proxy"}
    dashboard = of_kind(manifests, "ConfigMap")["sandlot-dashboard"]
    assert dashboard["metadata"]["labels"].items() >= {"grafana_dashboard": "1", "release": "watch"}.items()
    assert list(dashboard["data"]) == ["sandlot.json"]


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"tenant": []}, "tenant"),
        ({"tenants": []}, "tenants"),
        ({"tenants": [{"namespace": "Not_A_Name"}]}, "namespace"),
        ({"tenants": [{"namespace": "a", "quota": {"pods": "many"}}]}, "pods"),
        ({"tenants": [{"namespace": "a"}, {"namespace": "a"}]}, "listed twice"),
        ({"tenants": [{"namespace": "sandlot-system"}]}, "release's namespace"),
        ({"runtimeClassName": ""}, "runtimeClassName"),
        ({"templates": {"python": {"warm": -1}}}, "warm"),
        ({"templates": {"python": {"maxWarm": 1}}}, "maxWarm must be at least warm"),
        ({"templates": {"python": {"preload": ["scikit-learn"]}}}, "preload"),
        ({"templates": {"python": {"resources": {"memory": "512MB"}}}}, "memory"),
        ({"templates": {"python": {"resources": {"gpu": 1}}}}, "gpu"),
        ({"templates": {"other": {"warm": 1}}}, "image"),
        ({"gateway": {"replicas": "two"}}, "replicas"),
        ({"gateway": {"service": {"nodePort": 30080}}}, "nodePort"),
        ({"templates": {"python": {"network": {"allow": ["https://example.com"]}}}}, "allow"),
        ({"packages": {"pypi": {"url": "https://me:secret@index.example/"}}}, "url"),
        ({"packages": {"apt": {"urls": {"debian": "https://me:secret@index.example/"}}}}, "debian"),
        ({"packages": {"pypi": {"secret": "login"}}}, "packages.pypi.url"),
        ({"proxy": {"allowPrivate": ["intranet"]}}, "allowPrivate"),
        ({"proxy": {"ca": "ca.pem"}}, "--set-file proxy.ca"),
        ({"packages": {"ca": "ca.pem"}}, "--set-file packages.ca"),
        ({"operator": {"replicas": 0}}, "replicas"),
        ({"tenants": [{"namespace": "a", "templates": ["absent"]}]}, "absent"),
        ({"tenants": [{"namespace": "a", "templates": {"python": {"wram": 1}}}]}, "wram"),
        ({"tenants": [{"namespace": "a", "limits": {"bodySize": "1MB"}}]}, "bodySize"),
        ({"templates": {"python": {"allowedSecrets": ["a/b"]}}}, "allowedSecrets"),
        ({"snapshots": {"url": "ftp://bucket"}}, "url"),
        ({"defaultLimits": {"snapshotStorage": "10"}}, "snapshotStorage"),
        ({"snapshots": {"secret": "login"}}, "snapshots.url"),
        ({"snapshots": {"url": "s3://bucket", "volume": {"enabled": True}}}, "one place"),
        ({"ingress": {"enabled": True}}, "ingress.host"),
        ({"ingress": {"enabled": True, "host": "a.example", "previewHost": "a.example"}}, "previewHost"),
        ({"ingress": {"enabled": True, "host": "a.b.test"}, "gateway": {"previewDomain": "B.test"}}, "ingress.host"),
        ({"gateway": {"previewDomain": "https://previews.test"}}, "previewDomain"),
        ({"gateway": {"previewDomain": "10.0.0.1"}}, "previewDomain"),
    ],
)
def test_bad_values_are_refused_by_name(values: Manifest, named: str) -> None:
    done = helm_template(values)
    assert done.returncode != 0
    assert named in done.stderr


@pytest.mark.parametrize("certificate", ["", "-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\n"])
def test_a_cas_private_key_is_refused_and_not_printed(certificate: str) -> None:
    key = "-----BEGIN EC PRIVATE KEY-----\nMHcCAQEE\n-----END EC PRIVATE KEY-----\n"
    done = helm_template({"proxy": {"ca": certificate + key}})
    assert "proxy.ca has a private key" in done.stderr
    assert "MHcCAQEE" not in done.stdout + done.stderr
