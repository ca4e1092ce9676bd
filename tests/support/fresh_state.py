"""The promise that a call in a new process starts clean, for sandboxes with and without a preload."""

from sandlot import Sandbox

_LEAVE = """
import builtins, colorsys, json, os, random, numpy
random.seed(1); numpy.random.seed(1)
json.left = builtins.left = numpy.left = os.environ["LEFT"] = "behind"
os.chdir("/tmp"); os.umask(0o777)
"""
_LOOK = """
import sys
modules = "colorsys" in sys.modules
import builtins, json, os, random, numpy
left = [hasattr(module, "left") for module in (json, builtins, numpy)]
result = {
    "state": [modules, any(left), {"LEFT", "GIVEN"} & set(os.environ) != set(), os.getcwd(), os.umask(0)],
    "draws": [random.random(), numpy.random.random()],
}
"""


def assert_calls_share_no_state(box: Sandbox) -> None:
    before = box.python(_LOOK).result
    assert before["state"][1:4] == [False, False, "/workspace"]
    draws = before["draws"]
    for _ in range(2):
        assert box.python(_LEAVE, env={"GIVEN": "to one call"}).ok
        after = box.python(_LOOK).result
        assert after["state"] == before["state"]
        draws += after["draws"]
    assert len(set(draws)) == 6
