"""verl's reward function for code, and solutions whose scores are known."""

import json
from pathlib import Path
from typing import NamedTuple

from support.fixtures.gateway import Gateway
from support.fixtures.other_python import VERSION, environment, run_program
from support.paths import ROOT


class Solution(NamedTuple):
    code: str
    tests: dict
    score: float
    statuses: list[str]
    timeout: float = 10


_SUMS = {"inputs": ["1 2\n", "2 2\n", "0 0\n", "5 -7\n"], "outputs": ["3\n", "4\n", "0\n", "-2\n"]}
_ONE = {"inputs": ["1 2\n"], "outputs": ["3\n"]}
_CALLS = {"fn_name": "pair", "inputs": ["1\n[2]", '"é"\n[]'], "outputs": ["[1, 2]", '["\\u00e9"]']}
_ASSERTS = {"assert_case": ["assert twice(2) == 4", "assert twice(3) == 6"]}
_READ = "a, b = map(int, input().split())\n"
_DEEP = """import functools, sys
sys.setrecursionlimit(10**6)
depth = functools.cache(lambda n: n and 1 + depth(n - 1))
print(depth(60_000) // 20_000)"""
_PASS, _WRONG, _CRASH = "success", "wrong_answer", "runtime_error"

SOLUTIONS = [
    Solution(_READ + "print(a + b)", _SUMS, 1, [_PASS] * 4),
    Solution("result = {*open(0)}\nprint(sum(map(int, result.pop().split())))\nexit()", _SUMS, 1, [_PASS] * 4),
    Solution(_READ + "print(a + b + 1)", _SUMS, 0, [_WRONG] * 4),
    Solution(_READ + "print(a * b)", _SUMS, 0.5, [_WRONG, _PASS, _PASS, _WRONG]),
    Solution(_READ + "print(a + b)\n1 / a", _SUMS, 0.75, [_PASS, _PASS, _CRASH, _PASS]),
    Solution(_DEEP, _ONE, 1, [_PASS]),
    Solution("print(3", _ONE, 0, [_CRASH]),
    Solution("print(3)\nimport os; os.abort()", _ONE, 0, [_CRASH]),
    Solution("print(3)\nwhile True: pass", _ONE, 0, ["timeout"], timeout=0.5),
    Solution("def pair(a, b): return [a, *b]", _CALLS, 1, [_PASS] * 2),
    Solution("class Solution:\n  def pair(self, a: int, b: List[int]): return [1, *b]", _CALLS, 0.5, [_PASS, _WRONG]),
    Solution("def twice(n): return n * n", _ASSERTS, 0.5, [_PASS, _CRASH]),
]


def assert_scores(gateway: Gateway, solutions: list[Solution], home: Path, folder: Path) -> None:
    python = environment(home, VERSION, ROOT / "requirements/verl.txt")
    url = gateway.url.replace("://", f"://x:{gateway.api_key}@") + "/run_code"
    (folder / "solutions.json").write_text(json.dumps([(each.code, each.tests, each.timeout) for each in solutions]))
    program = ROOT / "tests/support/programs/clients/verl_scores.py"
    printed = run_program(python, program, url, "solutions.json", folder=folder, no_proxy="*")
    assert json.loads(printed) == [[each.score, each.statuses] for each in solutions]
