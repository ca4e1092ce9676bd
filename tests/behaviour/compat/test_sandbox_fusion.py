"""SandboxFusion's POST /run_code, and verl's reward function on it."""

import base64
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from support import verl
from support.replies import problem, success
from support.waiting import wait_until

# With this, Python and bash go through the driver.
DRIVEN = {"fetch_files": ["absent"]}
MIB = 2**20


def post(gateway, code, language="python", query="", **fields):
    return gateway.http.post(f"{gateway.url}/run_code{query}", json={"code": code, "language": language, **fields})


def run(*request, **fields):
    return success(post(*request, **fields))


def ending(reply, step="run_result"):
    return reply["status"], *(reply[step][name] for name in ("status", "return_code", "stdout"))


def encoded(data):
    return base64.b64encode(data).decode()


def test_verls_reward_function_gives_the_right_scores(gateway, sandlot_home, tmp_path):
    verl.assert_scores(gateway, verl.SOLUTIONS, sandlot_home, tmp_path)


@pytest.mark.thorough_on_cluster
@pytest.mark.parametrize("way", [{}, DRIVEN], ids=["direct", "driven"])
def test_each_ending_reads_as_in_sandbox_fusion(gateway, way):
    script = "import sys; print(input(), __name__, sys.argv == [__file__[-11:]]); sys.exit('no')"
    reply = run(gateway, script, stdin="é\n", memory_limit_MB=None, args=[], **way)
    assert ending(reply) == ("Failed", "Finished", 1, "é __main__ True\n")
    assert (reply["run_result"]["stderr"], reply["compile_result"], reply["files"]) == ("no\n", None, {})
    assert ending(run(gateway, "cat; echo b", "Bash", stdin="a", **way)) == ("Success", "Finished", 0, "ab\n")
    assert ending(run(gateway, "kill -SEGV $$", "bash", **way)) == ("Failed", "Finished", -11, "")
    slow = run(gateway, "echo a; sleep 60", "bash", run_timeout=0.5, **way)
    assert ending(slow) == ("Failed", "TimeLimitExceeded", None, "a\n")


@pytest.mark.thorough_on_cluster
def test_output_that_was_cut_is_no_success(gateway):
    reply = run(gateway, f"print('3' + '\\n' * {10 * MIB} + 'wrong')")
    assert (ending(reply)[:2], reply["message"]) == (("SandboxError", "Error"), "Output was cut at 10 MiB.")
    reply = run(gateway, f"import sys; print(3); sys.stderr.write('.' * {11 * MIB})")
    assert (ending(reply), reply["message"]) == (("Success", "Finished", 0, "3\n"), "Output was cut at 10 MiB.")


@pytest.mark.thorough_on_cluster
def test_files_go_in_and_come_out_and_the_next_run_has_none(gateway):
    data = bytes(range(256)) * 4096
    files = {"lib/a.py": encoded(b"name = 'out'"), "in": encoded(data), "skipped": None}
    code = "import os, lib.a; os.rename('in', lib.a.name); open('/tmp/b', 'w').write('b')"
    reply = run(gateway, code, files=files, fetch_files=["out", "/tmp/b", "in", "skipped", "lib"])
    assert (reply["status"], reply["files"]) == ("Success", {"out": encoded(data), "/tmp/b": encoded(b"b")})
    assert run(gateway, "#" * 200_000 + "\nls out /tmp/b", "bash")["run_result"]["return_code"] == 2

    for fields, why in (({"files": {"/usr/a": ""}}, "Cannot write /usr/a"), ({"fetch_files": ["big"]}, "10 MiB")):
        reply = run(gateway, "truncate -s 11M big", "bash", **fields)
        assert (reply["status"], why in reply["message"]) == ("SandboxError", True)


@pytest.mark.thorough_on_cluster
def test_cpp_and_node_run_in_the_dev_template(gateway):
    # It needs more stack than the usual 8 MiB.
    deep = "int f(int n) { return n ? 1 + f(n - 1) : 0; }\n"
    code = f'#include <cstdio>\n{deep}int main() {{ int n; scanf("%d", &n); printf("%d", f(n)); }}'
    reply = run(gateway, code, "cpp", stdin="1000000", compile_timeout=120)
    assert ending(reply) == ("Success", "Finished", 0, "1000000")
    assert ending(reply, "compile_result") == ("Success", "Finished", 0, "")
    reply = run(gateway, "int main() { oops; }", "cpp", compile_timeout=120)
    assert (ending(reply, "compile_result"), reply["run_result"]) == (("Failed", "Finished", 1, ""), None)
    assert "oops" in reply["compile_result"]["stderr"]
    assert ending(run(gateway, code, "cpp", compile_timeout=0), "compile_result")[:2] == ("Failed", "TimeLimitExceeded")
    echo = "console.log(require('fs').readFileSync(0, 'utf8') * 2)"
    assert ending(run(gateway, echo, "nodejs", stdin="21", run_timeout=60)) == ("Success", "Finished", 0, "42\n")
    assert "has no g++" in run(gateway, code, "cpp", "?template=python")["message"]


@pytest.mark.thorough_on_cluster
def test_a_lower_memory_limit_holds_and_a_lost_run_is_no_verdict(gateway):
    before, hog = gateway.names(), f"import time; a = b'a' * {200 * MIB}; time.sleep(60)"
    reply = run(gateway, hog, memory_limit_MB=99, run_timeout=30)
    assert (ending(reply), "99Mi" in reply["message"]) == (("Failed", "Finished", -9, ""), True)

    def busy_sandbox():
        return next(filter(has_begun, gateway.names() - before), None)

    def has_begun(name):
        return gateway.http.get(f"/sandboxes/{name}/files/stat?path=begun").is_success

    with ThreadPoolExecutor() as threads:
        lost = threads.submit(run, gateway, "touch begun; sleep 60", "bash", "?isolation=sandbox", run_timeout=60)
        gateway.http.delete(f"/sandboxes/{wait_until(busy_sandbox, 'the run to start')}")
        assert (lost.result()["status"], lost.result()["run_result"]) == ("SandboxError", None)


@pytest.mark.thorough_on_cluster
def test_a_refusal_says_what_to_do(gateway):
    assert "'java' is not supported. Sandlot runs python, bash" in problem(post(gateway, "", "java"), 422)
    assert "base64" in problem(post(gateway, "", files={"a": "plain text!"}), 422)
    assert "run_timeout" in problem(post(gateway, "", run_timeout=0), 422)
    assert 'no template "absent"' in problem(post(gateway, "", query="?template=absent"), 422)
    assert "absent" in problem(post(gateway, "", query="?snapshot=absent"), 404)
    url, basic = f"{gateway.url}/run_code", ("x", gateway.api_key)
    assert "x:KEY@" in problem(httpx.post(url, trust_env=False), 401)
    problem(httpx.post(url, auth=("x", "wrong"), trust_env=False), 401)
    problem(httpx.post(url, auth=basic, headers={"Origin": "https://example.org"}, trust_env=False), 401)
    problem(httpx.post(f"{gateway.url}/run", auth=basic, trust_env=False), 401)
