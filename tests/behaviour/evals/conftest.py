import subprocess
import uuid
from pathlib import Path

import pytest

from sandlot import Sandbox
from support.fixtures.other_python import quiet_variables


class Framework:
    """Runs Inspect's and Harbor's programs against the gateway. It finds the sandboxes of a task named `task`."""

    def __init__(self, python, gateway, folder):
        self.task = f"task-{uuid.uuid4().hex[:8]}"
        self._python, self._gateway, self._folder = Path(python), gateway, folder
        self._processes = []

    def start(self, program, *arguments, **env):
        is_script = program.endswith(".py")
        head = [Path(__file__).with_name("programs") / program] if is_script else [self._python.with_name(program)]
        access = {"SANDLOT_URL": self._gateway.url, "SANDLOT_API_KEY": self._gateway.api_key}
        env = quiet_variables(self._folder, TASK=self.task, INSPECT_DISPLAY="plain", COLUMNS="200", **access, **env)
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        self._processes.append(subprocess.Popen([self._python, *head, *arguments], env=env, cwd=self._folder, **pipes))
        return self._processes[-1]

    def run(self, program, *arguments, **env):
        return self.output_of(self.start(program, *arguments, **env))

    def output_of(self, process):
        output = process.communicate()[0]
        assert process.returncode == 0, output
        return output

    def sandboxes(self):
        return Sandbox.list(labels={"task": self.task}, **self._gateway.access)

    def snapshots(self):
        """Those whose Dockerfile has `ENV TASK=`."""
        return [each for each in Sandbox.list_snapshots(**self._gateway.access) if each.env.get("TASK") == self.task]

    def close(self):
        for process in self._processes:
            with process:
                process.kill()
        for box in self.sandboxes():
            box.delete()
        for snapshot in self.snapshots():
            Sandbox.delete_snapshot(snapshot.name, **self._gateway.access)


@pytest.fixture
def framework(frameworks_python, gateway, tmp_path):
    yield (made := Framework(frameworks_python, gateway, tmp_path))
    made.close()


@pytest.fixture
def debian(reachable_registry):
    return reachable_registry.image("debian")
