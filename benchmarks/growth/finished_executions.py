"""Finished Executions: one that really ran, and copies that are given its status without running."""

import json

from benchmarks.growth.checks import expect, until
from benchmarks.growth.kube import EXECUTIONS, Json, Kube, for_each
from benchmarks.growth.run_resources import RunResources
from sandlot_core.resources.objects import phase_of

# About the size of a graded answer: 1.5 KB of code with its tests, and 1 KB of output.
_CASES = 24
_CODE = "def square(n):\n    return n * n\n\n" + "".join(
    f"assert square({n}) == {n * n}, 'case {n}'\nreport({n}, {n * n})\n" for n in range(_CASES)
)
_PROGRAM = (
    f"def report(n, m):\n    print(f'case {{n}}: the square is {{m}}, as expected')\n\n{_CODE}result = square(n)\n"
)


class FinishedExecutions:
    def __init__(self, kube: Kube, own: RunResources) -> None:
        self._kube = kube
        self._resources = own
        self._original: Json = {}
        self.names: list[str] = []

    async def run_original(self) -> int:
        """Returns its size as JSON. It is then deleted, so that the counts are exact."""
        name = f"{self._resources.prefix}original"

        async def is_over() -> bool:
            self._original = await self._kube.get(f"{EXECUTIONS}/{name}")
            return phase_of(self._original) in ("Succeeded", "Failed")

        spec = {"python": _PROGRAM, "input": {"n": 12}}
        await self._kube.create(EXECUTIONS, self._resources.manifest("Execution", name, spec))
        await until("an Execution to finish", is_over)
        expect("The Execution's result", self._original["status"]["outcome"].get("result"), 144)
        await self._kube.delete(f"{EXECUTIONS}/{name}")
        return len(json.dumps(self._original, separators=(",", ":")))

    async def grow_to(self, count: int) -> None:
        new = [f"{self._resources.prefix}run-{number}" for number in range(len(self.names), count)]
        await for_each(new, self._copy)
        self.names += new

    async def _copy(self, name: str) -> None:
        # It names a Sandbox that does not exist, so the operator starts nothing before the status arrives.
        spec = {**self._original["spec"], "sandbox": f"{self._resources.prefix}absent"}
        await self._kube.create(EXECUTIONS, self._resources.manifest("Execution", name, spec))
        await self._kube.patch(f"{EXECUTIONS}/{name}/status", {"status": self._original["status"]})
