import pytest

from support.replies import success


def test_printed_text_and_the_result_arrive_unmixed(box):
    result = box.python("print('{\"result\": 1}', end='')\nresult = a + b", input={"a": 2, "b": 3})
    assert (result.stdout, result.stderr, result.result) == ('{"result": 1}', "", 5)
    assert (result.status, result.exit_code, result.finished, result.error) == ("ok", 0, True, None)


def test_a_result_has_one_shape_over_http(gateway, box):
    body = {"python": "result = {'sum': a + 1, 'none': None}", "input": {"a": 1}}
    result = success(gateway.http.post(f"/sandboxes/{box.name}/python", json=body))
    expected = {
        "status": "ok",
        "exitCode": 0,
        "stdout": "",
        "stderr": "",
        "truncated": False,
        "result": {"sum": 2, "none": None},
        "outputs": [],
        "finished": True,
    }
    assert {name: result[name] for name in expected} == expected
    assert {"id", "durationSeconds"} <= result.keys()
    assert result["resources"].keys() == {"cpuSeconds", "peakMemoryBytes"}


def test_functions_and_generators_see_input(box):
    code = "def times(n): return n * k\nresult = [times(2), sum(k for _ in range(3))]"
    assert box.python(code, {"k": 7}).result == [14, 21]


@pytest.mark.parametrize(
    "value",
    [None, False, 0, "", 2**80, 0.1, 1.0, "é\u2028😀\0", {"a": [None, {"b": None}], "snake_case": []}],
    ids=ascii,
)
def test_json_values_make_the_round_trip(box, value):
    assert repr(box.python("result = value", {"value": value}).result) == repr(value)


def test_a_tuple_goes_in_as_a_list(box):
    assert box.python("result = repr(pair)", {"pair": (1, 2)}).result == "[1, 2]"


def test_each_call_gets_a_new_process_and_the_same_files(box):
    box.python("kept = 1; open('module_of_mine.py', 'w').write('answer = 42')")
    assert box.python("import module_of_mine as m; result = ['kept' in dir(), m.answer]").result == [False, 42]


def test_a_traceback_shows_only_the_users_source(box):
    result = box.python("def half(n):\n    return n / 0\nprint('before')\nhalf(1)")
    assert (result.status, result.exit_code, result.finished, result.stdout) == ("error", 1, False, "before\n")
    assert (result.error.type, result.error.message) == ("ZeroDivisionError", "division by zero")
    assert "return n / 0" in result.error.traceback
    assert result.error.traceback.count('  File "') == 2
    assert result.stderr == result.error.traceback


def test_a_syntax_error_names_its_line(box):
    error = box.python("x = 1\nif x\n").error
    assert error.type == "SyntaxError"
    assert "line 2" in error.traceback


@pytest.mark.parametrize("leave", ["sys.exit(0)", "os._exit(0)", "raise SystemExit"])
def test_an_early_exit_is_not_finished(box, leave):
    result = box.python(f"import os, sys\n{leave}\nresult = 1")
    assert (result.status, result.exit_code, result.finished, result.result) == ("ok", 0, False, None)


@pytest.mark.parametrize(
    ("code", "named"),
    [
        ("result = {'rows': [1, {2}]}", "result['rows'][1] is of type set"),
        ("result = float('nan')", "nan"),
        ("result = []; result.append(result)", "holds itself"),
        ("result = '\\ud800'", "not JSON"),
    ],
)
def test_a_result_that_is_not_json_is_named(box, code, named):
    result = box.python(f"print('kept')\n{code}")
    assert (result.status, result.stdout, result.error.type) == ("error", "kept\n", "ResultNotJSON")
    assert named in result.error.message


@pytest.mark.parametrize("start", ["\ufeff", "# -*- coding: latin-1 -*-\r\n"], ids=["bom", "coding"])
def test_text_from_a_windows_file_runs(box, start):
    assert box.python(f"{start}result = '''é\r\n'''\r\n").result == "é\n"


def test_code_runs_as_main_and_can_start_processes(box):
    code = """
import multiprocessing
def square(n): return n * n
if __name__ == "__main__":
    with multiprocessing.get_context("fork").Pool(2) as pool:
        result = pool.map(square, [int(input()), 3])
"""
    assert box.python(code, stdin="2\n").result == [4, 9]


def test_an_exception_that_is_huge_or_unprintable_is_still_reported(box):
    assert len(box.python("raise ValueError('x' * 10**6)").error.message) < 70_000
    unprintable = "class Odd(Exception):\n    def __str__(self): 1 / 0\nraise Odd"
    assert box.python(unprintable).error.message == "<unprintable Odd>"


def test_the_codes_own_excepthook_is_called(box):
    result = box.python("import sys; sys.excepthook = lambda kind, *_: print('hook', kind.__name__); 1 / 0")
    assert (result.stdout, result.error.type) == ("hook ZeroDivisionError\n", "ZeroDivisionError")
