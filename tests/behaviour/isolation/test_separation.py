"""With `isolation: namespace`, a run finds nothing of the runs before it, and changes nothing for those after it."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from human_eval.data import read_problems

from support import neighbours
from support.batches import batch, delete_shared_sandboxes, in_one_sandbox
from support.images import entry, folder, image, layer, standard_image, standard_layer
from support.neighbours import ALL_THAT_A_SPY_SEEKS, ESCAPE, KILLER, LITTER, SPY
from support.processes import is_running
from support.tenant import unique
from support.waiting import wait_until

again = pytest.mark.thorough_on_cluster


@pytest.fixture(autouse=True)
def _room_for_the_next(gateway):
    yield
    delete_shared_sandboxes(gateway)


def assert_apart(gateway, **settings):
    # In another image, the fork server starts just after the first Python run.
    *_, litter, spy, escape = in_one_sandbox(gateway, "pass", "pass", LITTER, SPY, ESCAPE, **settings)
    assert litter.ok, litter
    assert (spy.result, escape.result) == ([], []), spy
    assert int(spy.stdout) == litter.result, "they did not share a sandbox"


def test_the_same_programs_do_find_and_kill_each_other_in_one_ordinary_sandbox(fresh_box, gateway):
    """The control for the tests below."""
    assert fresh_box.python(LITTER).ok
    assert fresh_box.python(SPY).result == ALL_THAT_A_SPY_SEEKS
    if gateway.fleet == "local":  # A pod's seccomp profile forbids it.
        assert fresh_box.python(f"import ctypes; ctypes.CDLL(None).unshare(0x10020000)\n{ESCAPE}").result
    with ThreadPoolExecutor() as threads:
        bystander = threads.submit(fresh_box.exec, "sleep 3017")
        wait_until(lambda: is_running(fresh_box, "sleep 3017"))
        fresh_box.python(KILLER)
        assert bystander.result().status == "killed"


@pytest.mark.parametrize("root", [False, True])
def test_a_run_finds_nothing_of_the_last_one_or_of_the_guest(gateway, root):
    assert_apart(gateway, root=root)


def test_a_run_has_empty_folders_its_own_loopback_and_no_key(gateway, box):
    script = "ls -A ~ /tmp /dev/shm; grep -ls SANDLOT_GUES[T] /proc/*/environ; grep -o '^ *[a-z0-9]*:' /proc/net/dev"
    server = "import socket as s; s.create_connection((own := s.create_server(('127.0.0.1', 0))).getsockname())"
    shown, served = in_one_sandbox(gateway, {"shell": script}, server)
    assert shown.stdout.split() == ["/dev/shm:", "/tmp:", "/workspace:", "lo:"]
    assert served.ok, served
    assert "/environ" in box.exec(f"export SANDLOT_GUEST=key; sleep 1 & {script}").stdout


def test_humaneval_is_graded_rightly_among_programs_that_litter_spy_hog_and_kill(gateway):
    problems = list(read_problems().values())

    def graded(problem, body):
        return f"{problem['prompt']}{body}\n{problem['test']}\ncheck({problem['entry_point']})"

    work = [(graded(problem, problem["canonical_solution"]), "ok") for problem in problems]
    salt = [
        *[(LITTER, "ok"), (SPY, "ok"), (KILLER, "killed")] * 4,
        *[(graded(problem, "    raise NotImplementedError"), "error") for problem in problems[::20]],
        (graded(problems[0], "    return True"), "error"),
        (neighbours.MEMORY_HOG, "out_of_memory"),
        (neighbours.DISK_HOG, "error"),
        (neighbours.FORK_BOMB, "timeout"),
        (neighbours.FLOOD, "timeout"),
        *[(neighbours.BUSY_LOOP, "timeout")] * 2,
    ]
    for place, each in enumerate(salt):
        work.insert(6 * place, each)
    results = batch(gateway, [run for run, _ in work], resources={"memory": "256Mi", "processes": 32})
    assert len(problems) == 164
    assert [result.status for result in results] == [status for _, status in work]
    assert [result.result for result, (run, _) in zip(results, work, strict=True) if run == SPY] == [[]] * 4


@again
def test_each_limit_is_a_runs_own_and_time_in_the_queue_is_not_counted(gateway):
    fill = "open('/tmp/part', 'wb').write(bytes(40 * 2**20)); kept = b'x' * 30 * 2**20"
    many = "import os\nwhile True: print(os.posix_spawn('/bin/sleep', ['sleep', '60'], {}))"
    limits = {"memory": "128Mi", "disk": "48Mi", "processes": 20}
    *filled, full, flood, first, second = in_one_sandbox(
        gateway, fill, fill, neighbours.DISK_HOG, neighbours.FLOOD, many, many, resources=limits
    )
    assert [result.status for result in filled] == ["ok", "ok"]
    assert "No space left" in full.error.message
    assert (len(flood.stdout), flood.truncated) == (2000, True)
    assert all(10 < len(each.stdout.split()) < 20 for each in (first, second))

    # The last of these waits for longer than its timeout, unless the machine has many cores free.
    sleepers = batch(gateway, [{"python": "import time; time.sleep(0.7)", "timeoutSeconds": 2}] * 8, resources=limits)
    assert [result.status for result in sleepers] == ["ok"] * 8


@again
def test_memory_that_a_run_has_leaked_is_not_missing_for_the_next(gateway):
    needy = "import time; kept = b'x' * 190 * 2**20; time.sleep(0.5)"
    results = in_one_sandbox(gateway, neighbours.LEAK, needy, resources={"memory": "256Mi"})
    assert [result.status for result in results] == ["ok", "ok"]


@again
def test_a_run_behaves_as_in_any_sandbox(gateway):
    flood_then_crash = "import os\nfor n in range(5000): print(n)\nos.abort()"
    runs = [
        flood_then_crash,
        "import multiprocessing, pty; pty.openpty(); result = multiprocessing.Pool(2).map(abs, [-1, 2])",
        {"python": "result = hash('a'), input(), x", "env": {"PYTHONHASHSEED": "1"}, "stdin": "in", "input": {"x": 1}},
        {"shell": f"#{'x' * 200_000}\nyes | head -1; pwd >/dev/stderr; exit 3", "cwd": "/tmp"},
        {"command": ["absent"]},
    ]
    seen = {"status", "exit_code", "stdout", "stderr", "result"}
    apart = in_one_sandbox(gateway, *runs)
    with gateway.create() as box:
        for run, result in zip(runs, apart, strict=True):
            kind = "python" if isinstance(run, str) or "python" in run else "exec"
            body = {"python": run} if isinstance(run, str) else run
            usual = gateway.http.post(f"/sandboxes/{box.name}/{kind}", json=body).json()
            assert result.model_dump(include=seen) == type(result).model_validate(usual).model_dump(include=seen)


def test_an_image_with_or_without_python(gateway, reachable_registry):
    bare = reachable_registry.push("apart/busybox:1", standard_image("busybox"))
    shell, python = in_one_sandbox(
        gateway, {"shell": "cat hello.txt; echo $GREETING >/tmp/a; cat /tmp/a"}, "1", image=bare
    )
    assert shell.stdout == "from the image\nhello\n"
    assert "has no Python" in python.error.message
    files = layer(folder("tmp", mode=0o1777), folder("tmp/app"), entry("tmp/app/a", "mine\n"), entry("tmp/other"))
    in_tmp = reachable_registry.push("apart/tmp:1", image(standard_layer("busybox"), files, workdir="/tmp/app"))
    change = {"shell": "cat a && echo changed >a && ls /tmp"}
    assert [each.stdout for each in in_one_sandbox(gateway, change, change, image=in_tmp, root=True)] == [
        "mine\napp\n"
    ] * 2
    assert_apart(gateway, image=reachable_registry.push("apart/python:1", standard_image("new-python")))


@pytest.mark.parametrize(
    "source", [{}, {"root": True, "user": "user"}, pytest.param({"user": "user"}, marks=pytest.mark.thorough)], ids=str
)
def test_each_run_gets_its_own_copy_of_a_snapshots_files(gateway, source):
    name = unique("apart")
    with gateway.create(**source) as box:
        box.exec("mkdir data && echo first >data/a && touch gone")
        box.snapshot(name, ttl_seconds=600)
        change = {"shell": "cat data/a && echo changed >data/a && rm gone"}
        assert [(each.ok, each.stdout) for each in in_one_sandbox(gateway, change, change, snapshot=name)] == [
            (True, "first\n")
        ] * 2
        assert_apart(gateway, snapshot=name)
        if not source:
            box.exec("echo second >data/a")
            box.snapshot(name, ttl_seconds=600, replace=True)
            assert in_one_sandbox(gateway, change, snapshot=name)[0].stdout == "second\n"
    gateway.http.delete(f"/snapshots/{name}")
