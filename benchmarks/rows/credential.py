"""What putting a credential into a request adds to the plain tunnel, on an open connection."""

import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.figures import SANDLOT, Figure
from benchmarks.trial import Attempt, Trial
from sandlot_core.authority import Authority

_ROOT = Path(__file__).parents[2]
_SERVER = _ROOT / "tests/support/fixtures/tls_world_server.py"
_SEED = _ROOT / "scripts/devcluster/world-ca-seed"
_HOSTS = {"allowed.test": "203.0.113.10", "other.test": "203.0.113.11"}
_TUNNEL = "The plain tunnel"
# The first host gets the credential, and the second is sent the token itself.
_CLIENT = """
import http.client, os, ssl, statistics, time
trust = ssl.create_default_context()
trust.load_verify_locations(cadata={authority!r})
tokens = {{"allowed.test": os.environ["TOKEN"], "other.test": {token!r}}}
connections = {{host: http.client.HTTPSConnection("127.0.0.1", 3128, context=trust) for host in tokens}}
for host, connection in connections.items():
    connection.set_tunnel(host)
    connection.connect()

def ask(host, count):
    times, answers = [], set()
    for _ in range(count):
        began = time.perf_counter()
        connections[host].request("GET", "/private", headers={{"Authorization": f"Bearer {{tokens[host]}}"}})
        answers.add(connections[host].getresponse().read().decode())
        times.append(time.perf_counter() - began)
    print(statistics.median(times), *answers)
"""


def measure(trial: Trial) -> list[Figure]:
    environment, token = trial.environment, secrets.token_hex(20)
    authority = Authority(_SEED.read_text())
    _serve(trial, authority, token)
    secret = trial.keep(environment.secret(TOKEN=token))
    credentials = [{"secret": secret, "hosts": ["allowed.test"]}]
    template = trial.keep(environment.template(allowedCredentials=credentials, warm=0, maxWarm=None))
    box = trial.keep(environment.gateway.create(template, credentials=credentials, network={"allow": list(_HOSTS)}))
    trial.check(box.python(_CLIENT.format(authority=authority.pem, token=token), session="client").error, None)

    def asking(host: str) -> Attempt:
        def attempt() -> float:
            seconds, *answers = box.python(f"ask({host!r}, 100)", session="client").stdout.split()
            trial.check(answers, ["welcome"])
            return float(seconds)

        return attempt

    contestants = {SANDLOT: asking("allowed.test"), _TUNNEL: asking("other.test")}
    times = trial.take_turns(contestants, rounds=8, calls=3, lead_in=True)
    return [Figure("An HTTPS request with a credential", times).time_within(_TUNNEL, 1.5)]


def _serve(trial: Trial, authority: Authority, token: str) -> None:
    """The server ends when its input is closed."""
    folder = Path(trial.keep(tempfile.TemporaryDirectory()))
    (folder / "token").write_text(token)
    for name, address in _HOSTS.items():
        (folder / f"{address}.pem").write_bytes(authority.issue(name))
    command = [str(_ROOT / "scripts/cluster"), "world", sys.executable, str(_SERVER), str(folder), "443"]
    server = trial.keep(subprocess.Popen([*command, *_HOSTS.values()], stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    if not (server.stdout and server.stdout.readline()):
        raise RuntimeError("The HTTPS server did not start.")
