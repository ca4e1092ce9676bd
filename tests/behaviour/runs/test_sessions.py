import base64
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from sandlot import SandlotError
from support.waiting import wait_until

pytestmark = pytest.mark.thorough_on_cluster

PNG = b"\x89PNG"


@pytest.fixture(scope="module")
def lab(gateway):
    with gateway.create() as sandbox:
        yield sandbox


@pytest.fixture(scope="module")
def cell(lab):
    """Runs code in one session, which the tests share because IPython is slow to start."""
    run = partial(lab.python, session="main", timeout=200)
    first = run("kept = 41")
    assert first.ok, first
    assert (first.session.fresh, first.session.alive) == (True, True)
    return run


def images(result):
    assert result.ok, result
    return [base64.b64decode(output["image/png"])[:4] for output in result.outputs if "image/png" in output]


def wait_for_file(lab, name):
    wait_until(lambda: lab.exec(["test", "-e", name]).ok, name, timeout=120)


def test_state_is_kept_and_the_last_expression_is_shown(lab, cell):
    result = cell("print('hi')\nkept + 1")
    assert (result.stdout, result.stderr, result.outputs, result.text) == ("hi\n", "", [{"text/plain": "42"}], "42")
    assert (result.exit_code, result.finished, result.session.fresh) == (0, True, False)
    assert cell("kept;").outputs == []
    assert lab.python("kept").error.type == "NameError"


def test_a_cell_gets_all_of_its_own_output_in_order(cell):
    assert cell("import os\nprint('a' * 300_000)\n_ = os.system('echo b')\nprint('c')").stdout.split() == [
        "a" * 300_000,
        "b",
        "c",
    ]
    pieces = []
    cell("print('d' * 300_000)", on_stdout=pieces.append)
    assert "".join(pieces) == "d" * 300_000 + "\n"
    assert cell("pass").stdout == ""


def test_result_comes_only_from_the_cell_that_set_it(cell):
    assert [cell("result = a + 1", input={"a": 1}).result for _ in range(2)] == [2, 2]
    later = cell("result")
    assert (later.result, later.text) == (None, "2")
    not_json = cell("result = object()")
    assert (not_json.status, not_json.result) == ("ok", None)


def test_stdin_is_the_cells_own_and_env_and_cwd_stay(cell):
    assert cell("input()", stdin="one\ntwo\n", env={"MODE": "x"}, cwd="/tmp").text == "'one'"
    assert cell("import os, sys\nsys.stdin.read(), os.environ['MODE'], os.getcwd()").text == "('', 'x', '/tmp')"
    assert cell("%cd -q /workspace").ok


def test_await_display_and_magics_work(cell):
    assert cell("import asyncio\nawait asyncio.sleep(0, 7)").text == "7"
    shown = cell("from IPython.display import HTML, JSON\ndisplay(HTML('<b>x</b>'), JSON({'a': 1}))").outputs
    assert (shown[0]["text/html"], shown[1]["application/json"]) == ("<b>x</b>", {"a": 1})
    assert cell("!echo {kept}").stdout == "41\n"
    assert "Wall time" in cell("%time 1").stdout
    assert cell("%nonsense").error.type == "UsageError"


def test_a_traceback_is_plain_and_has_the_source(cell):
    cell("def divide(n):\n    return n / 0")
    result = cell("divide(1)")
    assert (result.status, result.exit_code, result.error.type) == ("error", 1, "ZeroDivisionError")
    assert result.stderr == result.error.traceback
    assert "return n / 0" in result.stderr
    assert "Traceback" not in cell("if 1:\n  a\n b").stderr
    broken = cell("def (")
    assert broken.error.type == "SyntaxError"
    for text in (result.stderr, broken.stderr, broken.error.traceback):
        assert "\x1b" not in text
        assert "IPython" not in text


def test_sys_exit_ends_only_the_cell(cell):
    result = cell("import sys; sys.exit(3)")
    assert (result.exit_code, result.finished, result.stderr, result.session.alive) == (3, False, "", True)


def test_a_frame_is_shown_as_a_table(cell):
    result = cell("import pandas\npandas.DataFrame({'price': [3]})")
    assert "price" in result.text
    assert "<th>price</th>" in result.outputs[0]["text/html"]
    assert "<th>price</th>" in result._repr_mimebundle_()["text/html"]


def test_each_figure_is_shown_once(cell):
    cell("%matplotlib inline\nimport matplotlib.pyplot as plt\nplt.rc('figure', figsize=(1, 1))")
    assert images(cell("plt.plot([1]); plt.show(); plt.plot([2])")) == [PNG, PNG]
    assert images(cell("figure, _ = plt.subplots()\nfigure")) == [PNG]
    assert images(cell("figure, _ = plt.subplots()\nplt.show()\nfigure")) == [PNG]
    assert images(cell("1")) == []


@pytest.mark.thorough
def test_many_plots_then_an_endless_loop(gateway, cell):
    cell("import matplotlib.pyplot as plt\nfrom matplotlib.lines import Line2D")
    for _ in range(200 if gateway.fleet == "local" else 40):
        assert images(cell("plt.figure(figsize=(0.3, 0.3)).add_artist(Line2D([0, 1], [0, 1]))")) == [PNG]
    result = cell("print('begun')\nwhile True: pass", timeout=1)
    assert (result.status, result.exit_code, result.stdout, result.session.alive) == ("timeout", 124, "begun\n", True)
    after = cell("kept")
    assert (after.text, after.session.fresh) == ("41", False)


def test_outputs_are_bounded_and_checked(cell):
    flood = cell("for n in range(1001): display({'text/plain': 'x'}, raw=True)")
    assert (len(flood.outputs), flood.truncated) == (1000, True)
    odd = cell("display({'text/plain': 'x', 'image/png': '\"><', 'text/html': 5, 'no type': 'x'}, raw=True)")
    assert (odd.outputs, odd.truncated) == ([{"text/plain": "x"}], True)


def test_a_timeout_ends_only_that_cells_processes(lab, cell):
    cell("import subprocess\nearlier = subprocess.Popen(['sleep', '701'])")
    assert cell("subprocess.run('setsid sleep 702 & sleep 703', shell=True)", timeout=1).status == "timeout"
    assert lab.exec("pgrep -a sleep | cut -d' ' -f3").stdout == "701\n"
    cell("earlier.kill()")


def test_an_interrupted_await_does_not_go_on_later(cell):
    code = "import asyncio\ngate, went_on = asyncio.Event(), False\nawait gate.wait()\nwent_on = True"
    assert cell(code, timeout=1).status == "timeout"
    assert cell("gate.set()\nawait asyncio.sleep(0.01)\nwent_on").text == "False"


def test_cells_take_turns_and_a_waiting_one_can_give_up(gateway, lab, cell):
    code = "import os, time\nopen('begun', 'w').close()\nwhile not os.path.exists('go'): time.sleep(0.02)\n'done'"
    key, base = uuid.uuid4().hex, f"/sandboxes/{lab.name}"
    with ThreadPoolExecutor() as pool:
        first = pool.submit(cell, code)
        wait_for_file(lab, "begun")
        body = {"python": "kept = 0", "session": "main"}
        headers = {"Idempotency-Key": key, "Accept": "application/x-ndjson"}
        with gateway.http.stream("POST", f"{base}/python", json=body, headers=headers):
            gateway.http.post(f"{base}/runs/{key}/cancel")
        cancelled = gateway.http.get(f"{base}/runs/{key}").json()
        last = pool.submit(cell, "kept")
        late = cell("kept = 0", timeout=0.2)
        lab.files.write("go", b"")
    assert (cancelled["status"], late.status, late.exit_code) == ("cancelled", "timeout", 124)
    assert (first.result().text, last.result().text) == ("'done'", "41")


def test_a_cell_that_ignores_interrupts_loses_the_state_and_says_so(gateway, lab):
    run = partial(lab.python, session="stubborn", timeout=200)
    run("import signal, time")
    result = run("signal.signal(signal.SIGINT, signal.SIG_IGN); time.sleep(600)", timeout=1)
    assert (result.status, result.session.alive) == ("timeout", False)
    assert "state is lost" in result.error.message
    after = run("signal")
    assert (after.error.type, after.session.fresh) == ("NameError", True)
    assert gateway.http.delete(f"/sandboxes/{lab.name}/sessions/stubborn").status_code == 204
    missing = gateway.http.delete(f"/sandboxes/{lab.name}/sessions/stubborn")
    assert (missing.status_code, missing.json()["code"]) == (404, "session_not_found")


def test_a_session_runs_in_an_environment_that_lacks_ipython(lab, cell):
    lab.venv_install("bare", quiet=True)
    assert lab.python("import sys; sys.prefix", venv="bare", session="bare", timeout=200).text.endswith("/bare'")
    with pytest.raises(SandlotError, match="runs on the image's Python"):
        cell("1", venv="bare")
    with pytest.raises(SandlotError, match="venv_install"):
        lab.python("1", venv="absent", session="other")
    died = lab.python("import os; os._exit(0)", session="bare")
    assert (died.status, died.error.type, died.session.alive) == ("error", "SessionLost", False)


def test_a_cell_that_passes_the_memory_limit_ends_only_its_session(gateway):
    with gateway.create(resources={"memory": "192Mi"}) as box:
        code = "import time\nheld = []\nwhile True: held.append(b'x' * 2**22); time.sleep(0.01)"
        result = box.python(code, session="greedy", timeout=200)
        assert (result.status, result.session.alive) == ("out_of_memory", False)
        assert box.exec("true").ok


def test_the_number_of_sessions_is_bounded(gateway):
    with gateway.create() as box:
        # Workers that stall as they start hold a place without the cost of importing IPython.
        box.files.write("stall/sitecustomize.py", b"import time; time.sleep(600)")
        start = partial(box.python, "1", env={"PYTHONPATH": "/workspace/stall"}, timeout=0.01)
        assert {start(session=f"s{n}").status for n in range(16)} == {"timeout"}
        with pytest.raises(SandlotError, match="at most 16 sessions"):
            start(session="more")
        gateway.http.delete(f"/sandboxes/{box.name}/sessions/s0")
        assert start(session="more").status == "timeout"


def test_clear_output_drops_what_a_cell_has_shown(box):
    code = "from IPython.display import clear_output, display\ndisplay(1); clear_output(); display(2)"
    assert box.python(code, session="odd").outputs == [{"text/plain": "2"}]
    box.end_session("odd")


def test_a_cell_that_ends_oddly_leaves_its_session_usable(box):
    assert box.python("if 1:\npass", session="odd").error.type == "IndentationError"
    exited = box.python("import sys; sys.exit('why')", session="odd")
    assert (exited.exit_code, exited.stderr) == (1, "why\n")
    assert box.python("exit()", session="odd").session.alive
    box.end_session("odd")
