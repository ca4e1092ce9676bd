"""A second kind of machine: Debian 13 with systemd and cgroup v2, and a user who is not root."""

import subprocess

import pytest

from support.paths import ROOT


@pytest.mark.thorough
@pytest.mark.alone
@pytest.mark.timeout(2400)
def test_an_ordinary_user_gets_the_quick_start_with_every_limit_enforced():
    command = [ROOT / "scripts/vm/run", ".venv/bin/python", "tests/support/programs/vm_checks.py"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    assert done.returncode == 0, done.stdout
    assert "Ran 4 tests" in done.stdout
