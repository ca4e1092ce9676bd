import base64
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from sandlot import FileMissingError
from support.processes import is_running
from support.replies import success
from support.waiting import wait_until

# Large writes, because each system call is slow under gVisor.
WRITE_200_MIB = "dd if=/dev/zero bs=1M count=200 status=none"
LISTENS = ["bash", "-c", "exec 3<>/dev/tcp/127.0.0.1/8123"]


def test_streams_and_exit_code_come_back_apart(box):
    result = box.exec("echo out; echo err >&2; exit 3")
    assert (result.status, result.exit_code, result.stdout, result.stderr) == ("error", 3, "out\n", "err\n")
    assert result.finished
    assert not result.truncated


def test_a_list_is_an_argv_with_no_shell(box):
    assert box.exec(["printf", "%s|", "$HOME", "a b", ""]).stdout == "$HOME|a b||"


def test_a_command_gets_stdin_env_and_cwd(box):
    result = box.exec('cat; echo " $WORD $PWD"', stdin="é", env={"WORD": "x=y"}, cwd="/tmp")
    assert result.stdout == "é x=y /tmp\n"
    assert box.exec('cat; echo "[$WORD] $PWD $HOME"').stdout == "[] /workspace /workspace\n"


def test_a_large_stdin_need_not_be_read(box):
    assert box.exec("head -c 3", stdin=b"x" * 2**20).stdout == "xxx"


def test_a_script_may_be_longer_than_one_argument(box):
    assert box.exec(f"# {'x' * 300_000}\ncat", stdin="fed").stdout == "fed"


def test_a_missing_program_is_127(box):
    result = box.exec(["no-such-program"])
    assert (result.status, result.exit_code) == ("error", 127)
    assert "no-such-program" in result.stderr


def test_a_missing_cwd_is_named(box):
    with pytest.raises(FileMissingError, match="/no/such/folder"):
        box.exec("true", cwd="/no/such/folder")


def test_a_signal_is_128_plus_its_number(box):
    result = box.exec("kill -TERM $$")
    assert (result.status, result.exit_code, result.finished) == ("killed", 143, False)


def test_a_timeout_keeps_the_output_so_far(box):
    result = box.exec("echo a; sleep 300; echo b", timeout=1)
    assert (result.status, result.exit_code, result.stdout, result.error.type) == ("timeout", 124, "a\n", "Timeout")


@pytest.mark.parametrize("prefix", ["", "setsid"])
def test_a_timeout_kills_descendants_and_frees_their_port(box, prefix):
    def time_out_a_listening_server():
        script = f"{prefix} python3 -u -m http.server 8123 --bind 127.0.0.1 & wait"
        result = box.exec(script, timeout=next(timeouts))
        assert result.status == "timeout"
        return "Serving HTTP" in result.stdout

    # On a busy machine the server may not be up within a second, which would prove nothing.
    timeouts = iter([1, 3, 10])
    wait_until(time_out_a_listening_server, "a server that was listening at its timeout")
    wait_until(lambda: not is_running(box, "http.server"), "the server to be gone")
    assert not box.exec(LISTENS).ok


def test_a_background_process_outlives_the_call(box):
    result = box.exec("sleep 3001 & echo ok")
    assert (result.status, result.stdout) == ("ok", "ok\n")
    wait_until(lambda: is_running(box, "^sleep 3001"), "the sleeper")
    box.exec(["pkill", "-f", "^sleep 3001"])


def test_orphans_are_reaped(box):
    pid = int(box.exec("(sleep 0.1 & echo $!)").stdout)
    wait_until(lambda: not box.exec(["test", "-e", f"/proc/{pid}"]).ok, "the orphan to be reaped")


def test_bytes_that_are_not_text_are_kept_exactly(gateway, box):
    script = r"printf '\262\377\000x'"
    result = box.exec(script)
    assert (result.exit_code, result.stdout_bytes, result.stdout) == (0, b"\xb2\xff\0x", "\ufffd\ufffd\0x")
    route = f"/sandboxes/{box.name}/exec"
    assert success(gateway.http.post(route, json={"shell": script}))["stdout"] == "\ufffd\ufffd\0x"
    every_byte = base64.b64encode(bytes(range(256))).decode()
    body = {"command": ["cat"], "stdin": every_byte, "encoding": "base64"}
    assert success(gateway.http.post(route, json=body))["stdout"] == every_byte


def test_huge_output_is_cut_and_the_exit_code_kept(box):
    result = box.exec(f"{WRITE_200_MIB}; exit 3")
    assert (result.exit_code, result.truncated, len(result.stdout)) == (3, True, 10 * 2**20)


def test_streamed_output_does_not_grow_the_gateway(local_gateway):
    def peak_bytes():
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{local_gateway.pid}/status").read_text())[1])

    sizes = []
    with local_gateway.create() as box:
        Path(f"/proc/{local_gateway.pid}/clear_refs").write_text("5")  # Forget the peak so far.
        before = peak_bytes()
        result = box.exec(WRITE_200_MIB, max_output_bytes=2**23, on_stdout=lambda t: sizes.append(len(t)))
    assert (result.ok, result.truncated, sum(sizes)) == (True, True, 200 * 2**20)
    assert peak_bytes() - before < 100 * 2**20


def test_calls_at_once_do_not_mix(box):
    with ThreadPoolExecutor(10) as pool:
        outputs = pool.map(lambda n: box.exec("echo $n", env={"n": str(n)}).stdout, range(10))
    assert list(outputs) == [f"{n}\n" for n in range(10)]


def test_callbacks_get_whole_characters_as_they_come(box):
    out, err = [], []
    result = box.exec(
        r"printf 'a\303'; sleep 0.2; printf '\251'; echo e >&2", on_stdout=out.append, on_stderr=err.append
    )
    assert ("".join(out), "".join(err), result.stdout) == ("aé", "e\n", "aé")


def test_a_callback_that_raises_stops_the_run(box):
    def refuse(text):
        raise LookupError(text)

    with pytest.raises(LookupError, match="started"):
        box.exec("echo started; sleep 3002", on_stdout=refuse)
    wait_until(lambda: not is_running(box, "sleep 3002"), "the run to stop")
