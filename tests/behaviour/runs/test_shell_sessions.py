import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from sandlot import ConflictError, NotFoundError
from support.processes import is_running
from support.waiting import wait_until

pytestmark = pytest.mark.thorough_on_cluster


@pytest.fixture
def session(box):
    yield (name := uuid.uuid4().hex)
    if name in [each.name for each in box.sessions()]:
        box.end_session(name)


@pytest.fixture
def sh(box, session):
    return partial(box.exec, session=session)


def test_a_session_keeps_its_folder_variables_functions_and_options(box, sh, session):
    first = sh(
        r"""cd /tmp; plain=$'a\n\xff\'é'; export SHARED=1; declare -A map=([k]=v); unset USER; umask 077
        greet() { echo "hi $1"; }; alias hello='greet you'; set -o pipefail"""
    )
    second = sh('pwd; printf %s "$plain"; printenv SHARED USER plain; echo ${map[k]} $#; hello; umask; false | true')
    assert second.stdout_bytes == b"/tmp\na\n\xff'\xc3\xa91\nv 0\nhi you\n0077\n"
    assert (first.stderr, second.stderr, second.exit_code) == ("", "", 1)
    assert (first.session.fresh, second.session.fresh) == (True, False)
    assert [(each.kind, each.cwd) for each in box.sessions() if each.name == session] == [("shell", "/tmp")]
    assert box.exec("echo $PWD $SHARED").stdout == "/workspace\n"


def test_a_heredoc_needs_no_last_newline_and_an_unclosed_quote_is_an_error(box, sh):
    assert sh("x=kept; cat > heredoc <<EOF\ntext\nEOF").ok
    assert box.files.read("heredoc") == b"text\n"
    broken = sh("echo 'unclosed")
    assert (broken.exit_code, "unexpected EOF" in broken.stderr) == (2, True)
    assert sh("echo $x").stdout == "kept\n"


@pytest.mark.parametrize(
    ("script", "code", "kept"),
    [
        ("x=2; exit 7", 7, "2"),
        ("set -eu; x=2; false; x=3", 1, "2"),
        ("trap 'echo bye' EXIT; x=2", 0, "2"),
        ("x=2; cat; read x2", 1, "2"),
        ("x=2; exec >/dev/null 2>&1 3>&- 9>&-; IFS=x PATH=", 0, "2"),
        ("x=2; exec true", 0, "1"),
    ],
)
def test_no_command_breaks_the_session(sh, script, code, kept):
    sh("x=1")
    assert sh(script).exit_code == code
    after = sh('echo "$x"')
    assert (after.stdout, after.stderr) == (f"{kept}\n", "")


def test_a_timeout_keeps_the_state_from_before(sh):
    sh("x=1")
    result = sh("x=2; while :; do :; done", timeout=0.3)
    assert (result.status, result.session.alive) == ("timeout", True)
    assert sh("echo $x").stdout == "1\n"


def test_stdin_env_and_cwd_apply(sh):
    sh("true")
    assert sh("cat", stdin="in", env={"A": "it's"}, cwd="/tmp").stdout == "in"
    assert sh(["printenv", "A", "PWD"]).stdout == "it's\n/tmp\n"


def test_nothing_runs_in_place_of_a_folder_that_is_gone(sh):
    sh("cd $(mktemp -d); rmdir $PWD")
    refused = sh("echo ran")
    assert (refused.ok, refused.stdout, "gone" in refused.stderr) == (False, "", True)
    assert sh("pwd").stdout == "/workspace\n"


def test_commands_take_turns(sh):
    with ThreadPoolExecutor(5) as pool:
        assert sorted(pool.map(lambda _: sh("echo $((++n))").stdout, range(5))) == [f"{n}\n" for n in range(1, 6)]


def test_a_background_process_neither_blocks_nor_undoes_later_commands(box, sh, session):
    sh("x=1")
    process = box.start("read; echo $x", session=session)
    assert process.pid
    sh("x=2")
    process.write("\n")
    assert process.wait().stdout == "1\n"
    assert sh("echo $x").stdout == "2\n"


def test_ending_a_session_ends_its_processes_and_its_state(box, sh, session):
    sh("x=1; sleep 7002 &")
    assert is_running(box, "sleep 7002")
    box.end_session(session)
    wait_until(lambda: not is_running(box, "sleep 7002"), "the job to end")
    with pytest.raises(NotFoundError):
        box.end_session(session)
    assert sh("echo $x").stdout == "\n"


def test_state_that_is_too_large_is_not_kept_and_the_last_state_is(box):
    box.exec("small=1", session="large")
    assert "were not kept" in box.exec("large=$(head -c 1100000 /dev/zero | tr '\\0' x)", session="large").stderr
    assert box.exec("echo $small ${#large}", session="large").stdout == "1 0\n"
    box.end_session("large")


def test_a_command_that_times_out_while_it_waits_never_runs(box):
    with ThreadPoolExecutor() as threads:
        first = threads.submit(
            box.exec, "touch /tmp/first; while [ -e /tmp/first ]; do sleep 0.05; done", session="queue"
        )
        wait_until(lambda: box.files.exists("/tmp/first"), "the first command to start")
        assert box.exec("touch /tmp/second", session="queue", timeout=0.2).status == "timeout"
        box.files.delete("/tmp/first")
        assert first.result().ok
    assert not box.files.exists("/tmp/second")
    box.end_session("queue")


def test_only_an_idle_session_named_with_an_underscore_makes_room_for_another(fresh_box):
    for name in ["_spare", *(f"s{number}" for number in range(64))]:
        assert fresh_box.exec("true", session=name).ok
    assert "_spare" not in {session.name for session in fresh_box.sessions()}
    with pytest.raises(ConflictError, match="at most 64 shell sessions"):
        fresh_box.exec("true", session="one-more")
