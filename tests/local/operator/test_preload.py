"""SANDLOT_PRELOAD, which is the `preload` of the local fleet's template."""

import pytest

from sandlot import SandboxStartError
from support.batches import in_one_sandbox
from support.fixtures.gateway import serve
from support.fresh_state import assert_calls_share_no_state

LOADED = "import sys; result = 'numpy.random' in sys.modules"


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SANDLOT_PRELOAD", "random, numpy.random matplotlib.pyplot")
        with serve(tmp_path_factory.mktemp("preload")) as gateway:
            yield gateway


@pytest.fixture(scope="module")
def preloaded(gateway):
    with gateway.create() as box:
        yield box


def test_modules_are_there_before_the_first_call_and_bind_no_name(preloaded):
    assert preloaded.python(LOADED).result is True
    assert preloaded.python("numpy").error.type == "NameError"


def test_calls_share_no_state_of_the_preloaded_modules(preloaded):
    assert_calls_share_no_state(preloaded)


def test_runs_in_namespaces_have_them_too(gateway):
    draw = f"{LOADED}; import numpy, pylab; pylab.plot([1]); pylab.savefig('a.png'); print(numpy.random.rand())"
    first, second = in_one_sandbox(gateway, draw, draw)
    assert (first.result, second.result, first.stderr) == (True, True, "")
    assert first.stdout != second.stdout


def test_a_session_has_them_too_and_still_shows_plots(preloaded):
    assert preloaded.python(LOADED, session="main").result is True
    cell = "import matplotlib.pyplot as plt\nplt.plot([1, 2]); plt.show()\nresult = plt.get_fignums()"
    shown = preloaded.python(cell, session="main")
    assert (len(shown.outputs), shown.result, shown.stderr) == (1, [], "")


def test_a_module_that_is_missing_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("SANDLOT_PRELOAD", "json,absent")
    with serve(tmp_path) as gateway, pytest.raises(SandboxStartError, match=r"PreloadFailed.*No module named 'absent'"):
        gateway.create()
