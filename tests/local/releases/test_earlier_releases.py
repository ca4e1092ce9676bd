"""Each release's SDK, guest and stored data work with this code. record_release.py made the archives."""

import json
import os
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from sandlot import Sandbox
from sandlot.models.executions import ExecutionStatus
from sandlot_core.resources.objects import EXECUTION, RECEIPT, SANDBOX, SECRET, TEMPLATE, Key
from sandlot_core.store.sqlite import SqliteStore
from support.decrypting import decrypted
from support.fixtures.gateway import Gateway, serve
from support.paths import PROGRAMS
from support.replies import problem

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))
WITH_GUEST_FROM = """
import pathlib, sys
from sandlot_cli.main import main
from sandlot_operator.machines.local.images import runtime

packages = pathlib.Path(sys.argv.pop(1))
runtime._GUEST_SOURCE, runtime._PROTOCOL_SOURCE = packages / "sandlot_guest", packages / "sandlot_protocol"
main()
"""


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.name.removesuffix(".tar.xz"))
def release(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path)
    return tmp_path


def run(program, *arguments, env):
    done = subprocess.run([sys.executable, PROGRAMS / program, *arguments], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_first_release_is_recorded():
    assert ARCHIVES[0].name == "0.1.0.tar.xz"


def test_every_public_name_and_parameter_is_still_there(release):
    before = run("public_names.py", env={**os.environ, "PYTHONPATH": str(release / "packages")})
    now = run("public_names.py", "--with-imports", env=None)

    assert {"sandlot.Sandbox.exec", "sandlot.cua.Computer", "sandlot.models.results.Result.stdout"} < before.keys()
    assert sorted(before.keys() - now.keys()) == []
    for path, parameters in before.items():
        places = {name: place for name, place, _ in now[path]}
        assert all(name in places and place in (None, places[name]) for name, place, _ in parameters), path
        assert {name for name, _, required in now[path] if required} <= {
            name for name, _, required in parameters if required
        }, path


def test_its_sdk_works_with_this_gateway_and_guest(release, local_gateway):
    used = run("sdk_tour.py", env={**local_gateway.env, "PYTHONPATH": str(release / "packages")})
    assert Path(used["sdk"]).is_relative_to(release)


def test_its_guest_works_with_this_gateway_and_sdk(release, tmp_path_factory):
    program = [sys.executable, "-c", WITH_GUEST_FROM, str(release / "packages")]
    with serve(tmp_path_factory.mktemp("serve"), program=program) as gateway:
        used = run("sdk_tour.py", env=gateway.env)
    assert used["guest"] == (release / "packages/sandlot_guest/__init__.py").read_text()


def test_what_it_stored_opens_whole(release):
    with closing(SqliteStore(release / "state/state.sqlite", [TEMPLATE, SANDBOX, EXECUTION, RECEIPT, SECRET])) as store:
        # Read here, since a gateway would delete an Execution this old.
        execution = ExecutionStatus.model_validate(store.cache.get(Key(EXECUTION, "local", "done"))["status"])
    assert execution.outcome.stdout == "stored\n"

    with serve(release) as served:
        gateway = Gateway("local", served.url, (release / "state/api-key").read_text())
        with gateway.http:
            box = Sandbox.connect("kept", **gateway.access)
            assert box.info.phase == "Paused"
            assert "héllo".encode() in decrypted(gateway, release, "--sandbox", "kept")["twin"]
            assert box.exec("python3 link; echo $A; ls project").stdout == "héllo\n1\nempty\nrun.py\n"
            assert box.exec("stat -c '%a %h %Y' twin; readlink link").stdout == "755 2 1700000000\nproject/run.py\n"
            again = gateway.http.post(
                "/sandboxes/kept/exec", json={"shell": "true"}, headers={"Idempotency-Key": "once"}
            )
            problem(again, 409, "run_forgotten")
