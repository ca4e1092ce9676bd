"""Run Inspect's conformance checks on each configuration given, and print the failures of each as JSON."""

import asyncio
import json
import os
import sys

from inspect_ai.util._sandbox import self_check
from inspect_ai.util._sandbox.registry import registry_find_sandboxenv

provider, task = registry_find_sandboxenv("sandlot"), os.environ["TASK"]


async def failures(config):
    await provider.task_init(task, config)
    [sandbox] = (await provider.sample_init(task, config, {})).values()
    failed = {}

    async def check(*names):
        for name in names:
            try:
                await getattr(self_check, name)(sandbox)
            except Exception as error:
                failed[name] = repr(error)[:500]

    # Those about timeouts mostly sleep.
    slow = [name for name in self_check.__all__ if "timeout" in name]
    await asyncio.gather(*map(check, slow), check(*(name for name in self_check.__all__ if name not in slow)))
    return failed


async def main():
    try:
        found = await asyncio.gather(*(failures(config or None) for config in sys.argv[1:]))
        print(json.dumps({"checks": len(self_check.__all__), "failures": found}))
    finally:
        await provider.task_cleanup(task, None, True)


asyncio.run(main())
