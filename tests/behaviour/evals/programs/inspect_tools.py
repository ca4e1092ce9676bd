"""An evaluation on the compose file of the test, whose solver uses what Inspect injects into a sandbox."""

import os

import anyio
import pytest
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.solver import solver
from inspect_ai.tool import bash_session, text_editor
from inspect_ai.util import SandboxUnavailableError, sandbox

from sandlot.inspect import SandlotSandboxEnvironment


@solver
def use_everything():
    async def solve(state, generate):
        box = sandbox().as_type(SandlotSandboxEnvironment).box
        assert (box.info.resources["memory"], box.info.network.allow) == ("400Mi", ["*"]), box.info
        said = await sandbox().exec(["sh", "-c", "echo $(id -un) $PWD $BUILT $(cat started)"])
        assert said.stdout == "app /home/app built hard\n", said

        await text_editor()(command="create", path="/home/app/note", file_text="written")
        assert (await sandbox().exec_remote(["cat", "/home/app/note"], stream=False)).stdout == "written"
        assert "app:hard" in await bash_session()(action="type_submit", input="echo $(id -un):$LEVEL")

        long = await sandbox().exec(["sh", "-c", "head -c 11000000 /dev/zero; echo end"])
        assert (len(long.stdout), long.stdout[-4:]) == (10 * 1024 * 1024, "end\n")
        assert not (await sandbox().exec(["no-such-program"])).success
        assert not (await sandbox().exec(["true"], cwd="no-such-folder")).success

        async with anyio.create_task_group() as group:
            group.start_soon(sandbox().exec, ["sh", "-c", "echo $$ > pid; exec sleep 600"])
            await sandbox().exec(["sh", "-c", "until [ -s pid ]; do :; done"], timeout=60)
            group.cancel_scope.cancel()
        await sandbox().exec(["sh", "-c", "while kill -0 $(cat pid); do :; done"], timeout=60)

        await box.delete()
        with pytest.raises(SandboxUnavailableError):
            await sandbox().exec(["true"])
        return state

    return solve


samples = [Sample("unused", metadata={"level": "hard"})]
[log] = eval(Task(samples, solver=use_everything(), sandbox="sandlot", name=os.environ["TASK"]), model="mockllm/model")
assert log.status == "success", log.error.traceback
