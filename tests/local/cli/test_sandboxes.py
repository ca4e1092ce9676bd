"""The commands that work on a sandbox that stays."""

import json
import os
import pty
import select
import signal
import subprocess
import termios
import time

import pytest
from click.testing import CliRunner

from sandlot import Sandbox
from sandlot_cli.commands import keys
from sandlot_cli.main import main
from sandlot_cli.output.display import table
from support.fixtures.gateway import SANDLOT

NAME = "from-the-cli"


@pytest.fixture(scope="module")
def sandlot(local_gateway):
    def sandlot(*args, stdin="", status=0, env=None):
        env = {**local_gateway.env, **(env or {})}
        done = subprocess.run([SANDLOT, *map(str, args)], env=env, input=stdin, capture_output=True, text=True)
        assert done.returncode == status, done
        return done

    options = ["--name", NAME, "--env", "MODE=a=b", "--allow", "example.com", "--packages", "--ttl", 900]
    assert sandlot("create", *options, "-l", f"made={NAME}").stdout == f"{NAME}\n"
    yield sandlot
    assert "absent" in sandlot("rm", "absent", NAME, status=1).stderr
    assert NAME not in local_gateway.names()


def test_ls_is_a_table_or_json(sandlot):
    heads, *rows = [line.split() for line in sandlot("ls", "-l", f"made={NAME}").stdout.splitlines()]
    assert (heads[:3], [row[:3] for row in rows]) == (["NAME", "TEMPLATE", "PHASE"], [[NAME, "python", "Running"]])
    [info] = [each for each in json.loads(sandlot("ls", "--json").stdout) if each["name"] == NAME]
    assert (info["ttlSeconds"], info["network"]) == (900, {"allow": ["example.com"], "packages": True})


def test_create_takes_durations_and_sizes_as_people_write_them(sandlot):
    options = ["--ttl", "2h", "--idle", "10 Min", "--memory", "0.25 gb", "--disk", "1g", "--json"]
    info = json.loads(sandlot("create", *options).stdout)
    sandlot("rm", info["name"])
    assert (info["ttlSeconds"], info["idleSeconds"]) == (7200, 600)
    assert (info["resources"]["memory"], info["resources"]["disk"]) == ("0.25Gi", "1Gi")


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["lst"], 'Did you mean "ls"'),
        (["crate"], 'Did you mean "create"'),
        (["run", "--memroy", "1g", "-c", "1"], "--memory"),
        (["url", NAME, "termnal"], 'Did you mean "terminal"'),
        (["ls", "-l", "team"], "KEY=VALUE"),
        (["ls", "-l", "team=a", "-l", "team=b"], "given twice"),
        (["update", NAME], "something to change"),
        (["update", NAME, "--ttl", "1h", "--extend", "1h"], "not both"),
        (["update", NAME, "--packages", "--no-network"], "without --allow"),
        (["create", "--ttl", "1:30"], "no units"),
        (["create", "--idle", "1.5s"], "whole number"),
        (["exec", NAME, "--timeout", "2 days", "true"], "at most 24h"),
        (["url", NAME, "80", "--ttl", "nan"], "not a duration"),
    ],
)
def test_a_bad_command_line_names_the_cause(args, said):
    done = CliRunner().invoke(main, args)
    assert (done.exit_code, said in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize("written", ["90d", "90 Days", "12w6D"])
def test_a_keys_expiry_is_any_duration(written):
    before = time.time()
    with keys.create.make_context("create", ["--namespace", "a", "--expires", written]) as context:
        assert before <= context.params["expires"] - 90 * 86_400 <= time.time()


def test_ls_needs_no_home_folder_for_a_named_gateway(sandlot):
    assert NAME in sandlot("ls", "-q", env={"SANDLOT_HOME": "/dev/null/home"}).stdout.split()


def test_text_in_a_table_stays_text(capsys):
    table(["A", "B"], [["\x1b[2J\n", "é"]])
    assert capsys.readouterr().out == "A          B\n\\x1b[2J\\n  é\n"


def test_exec_passes_streams_arguments_and_status(sandlot):
    done = sandlot("exec", NAME, "--cwd", "/tmp", "cat; echo $MODE $PWD >&2; exit 3", stdin="in", status=3)
    assert (done.stdout, done.stderr) == ("in", "a=b /tmp\n")
    assert json.loads(sandlot("exec", "--json", NAME, "echo", "--json", "$a").stdout)["stdout"] == "--json $a\n"
    assert "absent" in sandlot("exec", "absent", "--", "true", status=125).stderr


def test_cp_copies_as_cp_does(sandlot, local_gateway, tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/file").write_text("text")
    sandlot("cp", tmp_path / "folder", f"{NAME}:")
    sandlot("cp", tmp_path / "folder/file", f"{NAME}:folder/renamed")
    assert Sandbox.connect(NAME, **local_gateway.access).exec("ln -s / folder/out").ok
    assert "Left out 'out'" in sandlot("cp", f"{NAME}:folder", tmp_path / "back").stderr
    sandlot("cp", f"{NAME}:/workspace/folder/renamed", tmp_path)
    assert [(tmp_path / name).read_text() for name in ("back/file", "back/renamed", "renamed")] == ["text"] * 3
    assert sandlot("cp", tmp_path / "absent", f"{NAME}:", status=1).stderr.startswith("sandlot: ")


def test_url_is_for_a_port_or_a_purpose(sandlot):
    assert "/p/" in sandlot("url", NAME, 8000, "--ttl", "10m").stdout
    assert json.loads(sandlot("url", NAME, "terminal", "--json").stdout)["url"].startswith("ws://")


def test_completion_offers_sandboxes(sandlot):
    assert "_SANDLOT_COMPLETE" in sandlot("completion", "bash").stdout
    env = {"_SANDLOT_COMPLETE": "bash_complete", "COMP_WORDS": "sandlot exec from-", "COMP_CWORD": "2"}
    assert sandlot(env=env).stdout == f"plain,{NAME}\n"


@pytest.mark.parametrize(
    ("words", "offered"),
    [("sandlot cre", "plain,create"), ("sandlot cp from-", f"plain,{NAME}:"), (f"sandlot url {NAME} mc", "plain,mcp")],
)
def test_completion_offers_commands_and_their_arguments(sandlot, words, offered):
    env = {"_SANDLOT_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
    assert sandlot(env=env).stdout == f"{offered}\n"


def test_shell_ends_with_piped_input(sandlot):
    assert "got2" in sandlot("shell", NAME, stdin="echo got$((1+1))\n").stdout


def test_shell_is_raw_follows_the_window_and_restores_the_terminal(sandlot, local_gateway):
    def expect(text):
        seen = b""
        while text not in seen:
            assert select.select([master], [], [], 60)[0], seen
            seen += os.read(master, 4096)

    master, slave = pty.openpty()
    termios.tcsetwinsize(master, (30, 100))
    before = termios.tcgetattr(slave)
    script = "trap 'stty size' WINCH; trap 'exit 9' INT; stty size; while :; do sleep 0.1; done"
    command = [SANDLOT, "shell", NAME, "-c", script]
    shell = subprocess.Popen(command, env=local_gateway.env, stdin=slave, stdout=slave)
    try:
        expect(b"30 100")
        termios.tcsetwinsize(master, (40, 120))
        shell.send_signal(signal.SIGWINCH)
        expect(b"40 120")
        os.write(master, b"\x03")
        assert shell.wait(60) == 9
        assert termios.tcgetattr(slave) == before
    finally:
        shell.kill()
        os.close(master)
        os.close(slave)


def test_labels_and_changes(sandlot):
    def names(*labels):
        return sandlot("ls", "-q", *labels).stdout.split()

    name = sandlot("create", "-l", "cli=a", "--label", "b=", "--on-expiry", "Pause", "--idle", "1h").stdout.strip()
    fork = sandlot("fork", name, "-l", "cli=fork").stdout.strip()
    assert (names("-l", "cli=a,b="), names("-l", "cli=fork")) == ([name], [fork])
    assert "b=,cli=a" in sandlot("ls").stdout
    changes = ["--extend", "30m", "--idle", "0", "--allow", "example.com", "-l", "c=d", "--remove-label", "b"]
    info = json.loads(sandlot("update", name, *changes, "--json").stdout)
    assert (info["ttlSeconds"], info["idleSeconds"], info["onExpiry"]) == (5400, None, "pause")
    assert (info["network"]["allow"], info["labels"]) == (["example.com"], {"cli": "a", "c": "d"})
    info = json.loads(sandlot("update", name, "--ttl", "0", "--no-network", "--json").stdout)
    assert (info["expiresAt"], info["network"]) == (None, None)
    sandlot("rm", name, fork)


def test_start_waits_for_a_port_and_usage_is_a_table(sandlot):
    pid = sandlot("start", NAME, "--port", 8000, "python3", "-m", "http.server").stdout.strip()
    sandlot("exec", NAME, f"curl -fsS localhost:8000 && kill -- -{pid}")
    assert "no-such-server" in sandlot("start", NAME, "no-such-server", "now", status=1).stderr
    assert "exit code 3" in sandlot("start", NAME, "-p", 8001, "exit 3", status=1).stderr
    rows = {line.split()[0]: line.split()[2:] for line in sandlot("usage", NAME).stdout.splitlines()}
    assert (rows["cpu"], rows["memory"], rows["processes"]) == (["1", "core"], ["512.0Mi"], ["256"])
