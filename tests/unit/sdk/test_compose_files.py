"""What a compose file becomes, for Inspect and Harbor."""

import pytest

from sandlot import InvalidRequestError
from sandlot.containers import compose, compose_files
from sandlot.containers.spec import Build, ContainerSpec, Healthcheck
from sandlot.models.sandboxes import Network, Resources


@pytest.fixture
def read(tmp_path):
    def read(text, **variables):
        (path := tmp_path / "compose.yaml").write_bytes(text.encode())
        return compose.translate(compose_files.read(path, variables), tmp_path, path.name, "python")[1]

    return read


def test_a_file_as_people_save_it(read, tmp_path, monkeypatch):
    monkeypatch.setenv("PASSED", "from the shell")
    (tmp_path / ".env").write_text("\ufeffTAG=3\r\nLEVEL=hidden\r\n")
    (tmp_path / "app.env").write_text("PORT=1\nFILE=yes\n")
    text = """\ufeffversion: "3.8"
x-sandlot: {template: dev}
services:
  default:
    build: {context: app, dockerfile: Other, args: [TAG=$TAG]}
    command: tail -f /dev/null
    init: true
    privileged: false
    x-local: true
    user: 1000
    working_dir: /src
    env_file: app.env
    environment: {PORT: 80, DEBUG: true, PASSED: , UNSET: , MIXED: "$$A ${LEVEL} ${NO:-${TAG}} ${TAG:+set}${NO+set}"}
    healthcheck: {test: curl localhost, interval: 1m30s}
    mem_limit: 512m
    deploy: {resources: {limits: {cpus: '0.5', memory: 2G}}}
    network_mode: none
"""

    assert read(text.replace("\n", "\r\n"), LEVEL="hard") == ContainerSpec(
        template="dev",
        build=Build(tmp_path / "app", tmp_path / "app/Other", (("TAG", "3"),)),
        env={"PORT": "80", "FILE": "yes", "DEBUG": "true", "PASSED": "from the shell", "MIXED": "$A hard 3 set"},
        workdir="/src",
        user="1000",
        command=["tail", "-f", "/dev/null"],
        healthcheck=Healthcheck("curl localhost", 90, 30, 0, 3),
        resources=Resources(cpu="0.5", memory="512Mi"),
    )


def test_unquoted_values_stay_as_they_were_written(read):
    written = ["12:30", "22:22", "yes", "off", "010", "1.10", "2024-01-01", "0x1F", "1_000", "="]
    values = {f"V{index}": text for index, text in enumerate(written)}
    spec = read(f"""
x-values: &values {{{", ".join(f"{name}: {text}" for name, text in values.items())}}}
services:
  a:
    environment: {{<<: *values, ON: 1}}
    build: {{args: *values, no_cache: yes}}
    read_only: False
    oom_score_adj: 0
    healthcheck: {{test: [CMD, true], interval: 5, retries: 2}}
    cpus: 0.5
    mem_limit: 536870912
    pids_limit: -1
    deploy: {{resources: {{limits: {{pids: 64}}}}}}
""")

    assert spec.env == values | {"ON": "1"}
    assert (dict(spec.build.args), spec.build.no_cache) == (values, True)
    assert spec.healthcheck == Healthcheck(["true"], 5, 30, 0, 2)
    assert spec.resources == Resources(cpu="0.5", memory=536870912, processes=64)


@pytest.mark.parametrize(
    ("text", "network"),
    [
        ("services: {a: {image: b}}", "public"),
        ("services: {a: {networks: [n]}}\nnetworks: {n: {internal: true}}", Network()),
        ("services: {a: {networks: [n, m]}}\nnetworks: {n: {internal: true}, m: }", "public"),
        ("services: {a: {}}\nnetworks: {default: {internal: true}}", Network()),
        ("services: {a: {}}\nx-sandlot: {network: {packages: true}}", Network(packages=True)),
    ],
)
def test_the_network_is_as_in_docker(read, text, network):
    assert read(text).network == network


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it has no services"),
        ("services: [", "compose.yaml"),
        ("services: {a: {}, db: {}}", "one service, and this has 2: a, db"),
        ("services: {a: {volumes: [.:/app], privileged: true}}", "services.a: Sandlot does not support volumes, priv"),
        ("services: {a: {build: {target: last}}}", "services.a.build: Sandlot does not support target"),
        ("services: {a: {deploy: {resources: {reservations: {devices: [gpu]}}}}}", "does not support devices"),
        ("services: {a: {network_mode: host}}", "network_mode: Input should be 'none' or 'bridge'"),
        ("services: {a: {mem_limit: lots}}", "mem_limit: 'lots' is not a size"),
        ("services: {a: {env_file: gone}}", "cannot read the env_file"),
        ("services: {a: {image: '${UNSET_HERE:?Name one.}'}}", "UNSET_HERE is not set. Name one"),
        ("services: {a: {}}\nx-sandlot: {templat: dev}", "template"),
    ],
)
def test_what_a_sandbox_cannot_do_is_refused_by_name(read, text, message):
    with pytest.raises(InvalidRequestError, match=message):
        read(text)


def test_an_env_file_that_is_not_utf8_is_named(tmp_path):
    (tmp_path / "wide.env").write_text("A=1", encoding="utf-16")
    with pytest.raises(InvalidRequestError, match=r"wide\.env is not UTF-8"):
        compose.translate({"services": {"main": {"env_file": "wide.env"}}}, tmp_path, "compose.yaml", "python")
