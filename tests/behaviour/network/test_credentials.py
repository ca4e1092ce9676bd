"""Real clients use a token that their sandbox never holds."""

import hashlib
import json
import secrets
import subprocess

import pytest

from sandlot import InvalidRequestError
from support.audit import audit_lines
from support.control_plane import logs_of
from support.fixtures.browser import attached
from support.fixtures.gateway import SANDLOT
from support.waiting import wait_until

SECRET = "world-token"
KEYS = ("GH_TOKEN", "OPENAI_API_KEY", "ANTHROPIC_API_KEY")
# It is given a pattern, since the token itself would be in its own memory.
SEARCH = r"""
import glob, os, re
token, result = re.compile(rb"hush-[0-9a-f]{32}"), set()

def search(place, read):
    try:
        if token.search(read()):
            result.add(place)
    except (OSError, ValueError, OverflowError):
        pass

search("variables", lambda: repr(os.environ).encode())
for top in ("/workspace", "/tmp", "/dev/shm", "/etc", "/run"):
    for folder, folders, names in os.walk(top):
        folders[:] = [name for name in folders if name != "site-packages"]
        for path in filter(os.path.isfile, (f"{folder}/{name}" for name in names)):
            search("files", lambda: open(path, "rb").read())
for process in glob.glob("/proc/[0-9]*"):
    try:
        regions, memory = open(f"{process}/maps").readlines(), os.open(f"{process}/mem", os.O_RDONLY)
    except OSError:
        continue
    for start, end in (region.split()[0].split("-") for region in regions if region.split()[1].startswith("rw")):
        search("memory", lambda: os.pread(memory, int(end, 16) - int(start, 16), int(start, 16)))
result = sorted(result)
"""
MODELS = """
import anthropic, openai, urllib.request
result = ""
for chunk in openai.OpenAI(base_url=f"{url}/v1").chat.completions.create(model="m", messages=[], stream=True):
    result += chunk.choices[0].delta.content
    urllib.request.urlopen(f"{url}/go-on")
result += " " + anthropic.Anthropic(base_url=url).messages.create(model="m", max_tokens=1, messages=[]).content[0].text
"""
PYTHON_CLIENTS = """
import httpx, os, requests, urllib.request
headers = {"Authorization": f"Bearer {os.environ['GH_TOKEN']}"}
own = urllib.request.urlopen(urllib.request.Request(url, headers=headers)).read().decode()
result = [own, requests.get(url, headers=headers).text, httpx.get(url, headers=headers).text]
"""


def curl(box, url):
    return box.exec(f'curl -sS -H "Authorization: Bearer $GH_TOKEN" {url}')


@pytest.fixture(scope="module")
def rotate(request, gateway, tls_world, sandlot_home):
    """Gives the Secret a new token, which the hosts then ask for, and returns it."""
    cluster = request.getfixturevalue("cluster") if gateway.fleet == "cluster" else None

    def to_new_token():
        tls_world.require(token := f"hush-{secrets.token_hex(16)}")
        if cluster:
            secret = {"metadata": {"name": SECRET}, "stringData": dict.fromkeys(KEYS, f"{token}\n")}
            cluster.kubectl("apply", "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "Secret", **secret}))
        else:
            (sandlot_home / "secrets").mkdir(exist_ok=True)
            (sandlot_home / f"secrets/{SECRET}.env").write_text("".join(f"{key}={token}\n" for key in KEYS))
        return token

    to_new_token()
    yield to_new_token
    if cluster:
        cluster.kubectl("delete", "secret", SECRET)


@pytest.fixture(scope="module")
def credentials(tls_world, rotate):
    return [{"secret": SECRET, "hosts": [tls_world.host]}]


@pytest.fixture(scope="module")
def agent(gateway, world, tls_world, credentials):
    network = {"allow": [tls_world.host, tls_world.other_host], "packages": True}
    with gateway.create(credentials=credentials, network=network) as box:
        yield box


def test_git_pushes_and_python_and_curl_need_no_setting(agent, tls_world):
    subprocess.run(["git", "init", "-q", "--bare", repository := tls_world.folder / "repo.git"], check=True)
    # Over 1 MiB, git sends a probe and then a chunked body.
    commit = "git init -q work && cd work && head -c 2M /dev/urandom >data && git add . && git commit -qm pushed"
    push = f"git remote add origin https://agent:$GH_TOKEN@{tls_world.host}/git/repo.git && git push origin HEAD:main"
    author = {f"GIT_{who}_{what}": "agent" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    assert (pushed := agent.exec(f"{commit} && {push}", env=author)).ok, pushed.stderr
    assert subprocess.check_output(["git", "-C", repository, "log", "--format=%s", "main"]) == b"pushed\n"
    assert agent.python(PYTHON_CLIENTS, {"url": f"https://{tls_world.host}/private"}).result == ["welcome"] * 3
    assert curl(agent, f"https://{tls_world.host}/private").stdout == "welcome"
    if tls_world.host == "allowed.test":  # Only the cluster's hosts have names.
        assert curl(agent, "--noproxy '*' https://allowed.test/private").stdout == "welcome"


@pytest.mark.thorough_on_cluster
def test_the_openai_client_streams_and_the_anthropic_client_answers(agent, tls_world):
    installed = agent.exec("uv venv -q /tmp/v && uv pip install -qp /tmp/v openai anthropic", timeout=240)
    assert installed.ok, installed.stderr
    code = f"url = 'https://{tls_world.host}'\n{MODELS}\nprint(result, flush=True)\nimport time; time.sleep(600)"
    # It stays, so that the search below covers its memory.
    client, said = agent.start(["/tmp/v/bin/python", "-c", code]), ""
    while "\n" not in said:
        output = client.read(wait=30)
        said += output.stdout + output.stderr
    assert said == "one two three hello\n"


def test_the_token_is_in_no_variable_file_or_memory(agent, gateway, tls_world):
    assert "hush-" not in curl(agent, f"https://{tls_world.host}/echo | tee echoed").stdout
    assert agent.python(SEARCH, timeout=120).result == []
    with gateway.create(env={"TOKEN": f"hush-{secrets.token_hex(16)}"}) as control:
        control.exec("echo $TOKEN >copy")
        assert control.python(SEARCH, timeout=120).result == ["files", "memory", "variables"]


def test_a_second_allowed_host_gets_only_the_placeholder(agent, tls_world):
    placeholder = agent.exec("printf $GH_TOKEN").stdout
    # The tunnel is opaque, so the sandbox sees the host's own certificate.
    assert "certificate" in curl(agent, f"https://{tls_world.other_host}/seen").stderr
    seen = json.loads(curl(agent, f"-k https://{tls_world.other_host}/seen").stdout)
    assert seen["token"] == hashlib.sha256(placeholder.encode()).hexdigest()


def test_a_rotation_reaches_it_and_each_use_is_recorded_without_the_value(request, agent, gateway, tls_world, rotate):
    token = rotate()
    wait_until(lambda: curl(agent, f"https://{tls_world.host}/private").stdout == "welcome", "the new token")
    if gateway.fleet == "cluster":
        cluster = request.getfixturevalue("cluster")
        log, state = logs_of(cluster), cluster.kubectl("get", "sandboxes,pods,events", "-o", "json").stdout
    else:
        log = (gateway.state / "audit.log").read_text()
        files = [*gateway.state.glob("state.sqlite*"), gateway.state.with_name("serve.log")]
        state = "".join(file.read_text("latin-1") for file in files)
    assert audit_lines(log, audit="credential", sandbox=agent.name, secrets=[SECRET])
    assert token not in log + state + agent.refresh().model_dump_json()


@pytest.mark.thorough_on_cluster
def test_a_placeholder_lasts_through_a_pause_and_is_of_no_use_in_a_fork(gateway, tls_world, credentials):
    saved = f'curl -sS -H "Authorization: Bearer $(cat saved)" https://{tls_world.host}/private'
    with gateway.create(credentials=credentials) as box:
        assert box.info.network.allow == [tls_world.host]
        box.exec("echo $GH_TOKEN >saved; cp $NODE_EXTRA_CA_CERTS ca.pem")
        box.pause()
        assert box.exec(saved).stdout == "welcome"
        with box.fork() as fork:
            assert "401" in fork.exec(saved).stdout
            assert curl(fork, f"https://{tls_world.host}/private").stdout == "welcome"
            assert "certificate" in curl(fork, f"--cacert ca.pem https://{tls_world.host}/private").stderr
        box.update(network=None)
        assert curl(box, f"https://{tls_world.host}/private").error.type == "NetworkRefused"
        with box.fork() as fork:
            assert (len(fork.info.credentials), fork.info.network) == (1, None)


@pytest.mark.thorough_on_cluster
def test_node_and_chromium_trust_the_proxy(gateway, tls_world, credentials):
    url = f"https://{tls_world.host}/private"
    fetch = f"fetch('{url}', {{headers: {{'X-Api-Key': process.env.GH_TOKEN}}}}).then(r => r.text()).then(console.log)"
    with gateway.create(template="browser", credentials=credentials, wait=120) as box:
        assert box.exec(["node", "-e", fetch]).stdout == "welcome\n"
        headers = {"X-Api-Key": box.exec("printf $GH_TOKEN").stdout}
        with attached(box) as page:
            page.set_extra_http_headers(headers)
            assert page.goto(url).text() == "welcome"


@pytest.mark.thorough
def test_root_and_sudo_trust_the_proxy(gateway, tls_world, credentials):
    with gateway.create(credentials=credentials, root=True, user="user") as box:
        for sudo in ("", "sudo"):
            asked = box.exec(f'{sudo} curl -sS -H "X-Api-Key: $GH_TOKEN" https://{tls_world.host}/private')
            assert asked.stdout == "welcome", asked.stderr


def test_the_command_line_takes_a_secret_and_its_hosts(gateway, tls_world, rotate):
    asking = f"import os; os.system('curl -sS -u agent:$GH_TOKEN https://{tls_world.host}/private')"
    command = [SANDLOT, "run", "--credential", f"{SECRET}={tls_world.host}", "-c", asking]
    assert subprocess.run(command, env=gateway.env, capture_output=True, text=True).stdout == "welcome"
    refused = subprocess.run([*command[:3], SECRET, *command[4:]], env=gateway.env, capture_output=True, text=True)
    assert "name and its hosts" in refused.stderr


@pytest.mark.parametrize(
    ("hosts", "said"),
    [(["*"], "name the hosts"), (["a.test:80"], "only over TLS"), (["https://a.test"], "not a host"), ([], "hosts")],
)
def test_hosts_that_cannot_get_a_credential_are_refused(local_gateway, hosts, said):
    with pytest.raises(InvalidRequestError, match=said):
        local_gateway.create(credentials=[{"secret": SECRET, "hosts": hosts}])


def test_a_name_that_no_secret_can_have_is_refused_in_words(local_gateway):
    with pytest.raises(InvalidRequestError, match="lowercase letters"):
        local_gateway.create(credentials=[{"secret": "GitHub", "hosts": ["a.test"]}])
