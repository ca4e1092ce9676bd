"""The code interpreter, through E2B's own SDKs."""

import asyncio
import base64

import pytest
from e2b import NotFoundException, SandboxException, TimeoutException
from e2b_code_interpreter import AsyncSandbox, Sandbox

from support.fixtures.e2b import e2b_options


@pytest.fixture
def context(e2b_box):
    made = e2b_box.create_code_context(cwd="/tmp")
    yield made
    e2b_box.remove_code_context(made)


@pytest.mark.parametrize("which", ["e2b_box", "e2b_box_without_root"])
def test_cells_share_state_and_give_their_output_and_last_value(request, gateway, which):
    run = request.getfixturevalue(which).run_code
    first = run("import sys\nx = 41\nprint('a\\u2028b', '\\x85✓'); print('warned', file=sys.stderr)")
    assert (first.logs.stdout, first.logs.stderr) == (["a\u2028b \x85✓\n"], ["warned\n"])
    assert (first.results, first.error) == ([], None)
    second = run("import asyncio\nawait asyncio.sleep(0)\nx + 1", language="Python")
    assert (second.text, second.execution_count) == ("42", first.execution_count + 1)
    assert run("'text'").text == "text"
    assert run("!echo {x} `printenv USER` ~ `pwd`").logs.stdout == ["41 user /home/user /home/user\n"]

    assert run("import os; os.environ['HOME'] + os.environ['ONCE']", envs={"ONCE": "1", "HOME": "/h"}).text == "/h1"
    assert run("'ONCE' in os.environ, os.environ['HOME']").text == "(False, '/home/user')"
    assert "".join(run("for n in range(400_000): print(n)").logs.stdout) == "".join(f"{n}\n" for n in range(400_000))


@pytest.mark.thorough_on_cluster
def test_rich_results_come_in_order_and_the_last_expression_is_the_main_one(e2b_box):
    execution = e2b_box.run_code("""
import matplotlib.pyplot as plt, pandas as pd
from IPython.display import HTML, JSON, SVG, Latex, Markdown, display
display(HTML("<b>a</b>"), Markdown("*a*"), Latex("$a$"), SVG("<svg/>"), JSON({"a": 1}))
display({"text/csv": "a,b"}, raw=True)
plt.plot([1, 2]); plt.show()
pd.DataFrame({"n": [1.5, None], "day": pd.to_datetime(["2020-01-02", None])})
""")
    html, markdown, latex, svg, value, other, figure, table = execution.results
    assert (html.html, markdown.markdown, latex.latex, svg.svg) == ("<b>a</b>", "*a*", "$a$", "<svg/>")
    assert (value.json, other.extra) == ({"a": 1}, {"text/csv": "a,b"})
    assert base64.b64decode(figure.png).startswith(b"\x89PNG")
    assert [result.is_main_result for result in execution.results] == [False] * 7 + [True]
    assert table.data == {"n": [1.5, None], "day": ["2020-01-02T00:00:00", None]}
    assert (table.formats(), execution.text) == (["text", "html", "data"], table.text)

    assert e2b_box.run_code("{'a': [1, None]}").results[0].json == {"a": [1, None]}
    assert e2b_box.run_code("[[0] * 1000] * 1000").results[0].formats() == ["text"]
    many = e2b_box.run_code("for n in range(1001): display({'text/plain': 'a'}, raw=True)")
    assert (len(many.results), many.text, "left out" in many.logs.stderr[0]) == (1000, None, True)


@pytest.mark.thorough_on_cluster
def test_a_cell_installs_a_package_and_imports_it(gateway, world):
    with Sandbox.create(**e2b_options(gateway)) as box:
        execution = box.run_code("!pip install -q humanize\nimport humanize\nhumanize.__name__")
        assert execution.text == "humanize", execution


@pytest.mark.thorough_on_cluster
def test_an_error_has_its_name_its_whole_value_and_its_traceback(e2b_box):
    failed = e2b_box.run_code("print('before')\n1 / 0")
    assert (failed.error.name, failed.error.value) == ("ZeroDivisionError", "division by zero")
    assert "1 / 0" in failed.error.traceback
    assert (failed.logs.stdout, failed.logs.stderr) == (["before\n"], [])
    answer = e2b_box.run_code(
        "class FinalAnswerException(BaseException): pass\nraise FinalAnswerException('é' * 10**6)"
    )
    assert (answer.error.name, answer.error.value == "é" * 10**6) == ("FinalAnswerException", True)
    assert [e2b_box.run_code(code).error.name for code in ("def", "raise SystemExit")] == ["SyntaxError", "SystemExit"]


def test_a_timeout_interrupts_the_cell_and_a_crash_restarts_the_context_in_its_folder(e2b_box, context):
    seen = []
    code = "import os, time\nkept = 1\nprint('begun')\ntime.sleep(600)\nkept = 2"
    with pytest.raises(TimeoutException):
        e2b_box.run_code(code, context=context, timeout=2, on_stdout=lambda message: seen.append(message.line))
    assert seen == ["begun\n"]
    assert e2b_box.run_code("os.chdir('/'); kept", context=context).text == "1"

    assert "state is lost" in e2b_box.run_code("os._exit(1)", context=context).error.value
    assert e2b_box.run_code("import os; os.getcwd(), 'kept' in dir()", context=context).text == "('/tmp', False)"


@pytest.mark.thorough_on_cluster
def test_contexts_are_apart_and_are_listed_restarted_and_removed(e2b_box):
    run, context = e2b_box.run_code, e2b_box.create_code_context(cwd="/tmp")
    assert run("import os; own = os.getcwd(); os.chdir('/'); own", context=context).text == "/tmp"
    assert run("!whoami", context=context).logs.stdout == ["user\n"]
    assert run("own").error.name == "NameError"
    listed = {each.id: (each.language, each.cwd) for each in e2b_box.list_code_contexts()}
    assert (listed[context.id], listed["default"][0]) == (("python", "/tmp"), "python")

    e2b_box.restart_code_context(context)
    again = run("import os; os.getcwd(), 'own' in dir()", context=context)
    assert (again.text, again.execution_count) == ("('/tmp', False)", 1)

    e2b_box.remove_code_context(context)
    for use in (e2b_box.remove_code_context, e2b_box.restart_code_context, lambda gone: run("1", context=gone)):
        with pytest.raises(NotFoundException, match="was not found"):
            use(context)
    with pytest.raises(SandboxException, match=r"cwd does not exist.*/nowhere"):
        e2b_box.create_code_context(cwd="/nowhere")
    for use in (e2b_box.create_code_context, lambda language: run("1", language=language)):
        with pytest.raises(SandboxException, match=r"501.*javascript.*python or bash"):
            use(language="javascript")


@pytest.mark.thorough_on_cluster
def test_bash_keeps_its_state_but_not_one_executions_variables(e2b_box):
    context = e2b_box.create_code_context(language="bash", cwd="/tmp")
    first = e2b_box.run_code("kept=$PWD; cd /; printenv ONCE; exit 3", context=context, envs={"ONCE": "it's $x"})
    assert (first.logs.stdout, first.error.name, first.error.value) == (["it's $x\n"], "ExitCode", "3")
    second = e2b_box.run_code("echo $kept $PWD ${ONCE-gone}", context=context)
    assert (second.logs.stdout, second.error, second.execution_count) == (["/tmp / gone\n"], None, 2)
    assert e2b_box.run_code("echo ${kept-apart}", language="bash").logs.stdout == ["apart\n"]
    e2b_box.remove_code_context(context)


@pytest.mark.thorough_on_cluster
def test_the_async_sdks_cells_take_turns_in_a_context(gateway, e2b_box, context):
    async def use() -> list[str]:
        box = await AsyncSandbox.connect(e2b_box.sandbox_id, **e2b_options(gateway))
        await box.run_code("import time; total = 0", context=context)
        cell = "seen = total; time.sleep(0.02); total = seen + 1; total"
        return [done.text for done in await asyncio.gather(*(box.run_code(cell, context=context) for _ in range(5)))]

    assert sorted(asyncio.run(use())) == list("12345")


@pytest.mark.thorough_on_cluster
def test_a_pause_ends_contexts_and_processes_and_the_default_context_starts_afresh(gateway):
    with gateway.create(user="user") as own:
        box = Sandbox.connect(own.name, **e2b_options(gateway))
        context = box.create_code_context(language="bash")
        box.run_code("x = 1")
        handle = box.commands.run("sleep 600", background=True)
        box.pause()
        with pytest.raises(TimeoutException, match="was not found"):
            handle.wait()
        box.connect()
        with pytest.raises(NotFoundException, match="A pause ends every context"):
            box.run_code("true", context=context)
        assert (box.run_code("x").error.name, box.commands.list()) == ("NameError", [])
