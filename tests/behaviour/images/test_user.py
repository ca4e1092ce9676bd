"""Sandboxes with `user`: the account, its home and its sudo with `root`, and a home without."""

import pytest

from sandlot import DiskFullError, InvalidRequestError, Sandbox, SandboxStartError, SandlotError
from support.images import entry, folder, image, layer, standard_layer
from support.mcp_client import over_http
from support.processes import is_running
from support.tenant import unique
from support.terminals import expect
from support.waiting import wait_until

again = pytest.mark.thorough_on_cluster
WHO = "echo $(whoami) $USER $HOME $(pwd -P)"
AS_USER = "user user /home/user /home/user\n"
IN_PYTHON = f"import os; os.system({WHO + ' >/dev/stdout'!r})"


def printed(box, script, **options):
    result = box.exec(script, timeout=280, **options)
    assert result.ok, result
    return result.stdout


@pytest.fixture(scope="module")
def box(gateway, world):
    with gateway.create(root=True, user="user", network={"packages": True}) as box:
        yield box


@pytest.fixture(scope="module")
def rootless(gateway):
    with gateway.create(user="user") as box:
        yield box


def test_commands_sessions_python_and_terminals_run_as_the_user(box):
    assert [printed(box, WHO, **how) for how in ({}, {"user": "user"}, {"session": "shell"})] == [AS_USER] * 3
    assert [box.python(IN_PYTHON, **how).stdout for how in ({}, {"session": "cells"})] == [AS_USER] * 2
    with box.terminal(WHO) as terminal:
        expect(terminal, AS_USER.strip())
    box.files.write("uploaded/file", "")
    assert printed(box, "stat -c %U ~/uploaded ~/uploaded/file") == "user\nuser\n"
    # Its real, effective, saved and file system ids, then its capabilities.
    status = printed(box, "grep -E '^(Uid|Gid|CapPrm|CapEff)' /proc/self/status | cut -f2-")
    assert status.split() == ["1001"] * 8 + ["0" * 16] * 2
    assert printed(box, "touch /workspace/file ~/file; touch /etc/file || echo $PATH").startswith("/home/user/.local/")
    printed(box, "mkdir -m 700 /closed", user="root")
    assert "/closed: Permission denied" in box.exec("true", cwd="/closed").stderr
    as_root = printed(box, f"{WHO} $npm_config_prefix; echo $PATH", user="root")
    assert as_root.startswith("root root /root /home/user /usr/local\n/root/.local/bin:")


def test_the_guest_limits_and_ends_the_users_processes(box):
    assert box.exec("until [ $(ulimit -u) = 256 ]; do :; done", timeout=20).ok  # It is set just after the start.
    for how in ({}, {"session": "limited"}):
        code = "import os, time; os.system('(setsid sleep 3101 &)'); time.sleep(60)"
        assert box.python(code, timeout=1, **how).status == "timeout"
        wait_until(lambda: not is_running(box, "^sleep 3101"), "the orphan to end")


def test_an_mcp_server_runs_as_the_user(local_gateway):
    ask = """echo '{"jsonrpc": "2.0", "id": "r", "method": "roots/list"}'; grep -om1 'file:[a-z/]*' >>who"""
    server = {"name": "who", "command": ["sh", "-c", f"{WHO} >who; {ask}"]}
    spec = {"root": True, "user": "user", "mcpServers": [server]}
    name = local_gateway.http.post("/sandboxes", json=spec).raise_for_status().json()["name"]
    with Sandbox.connect(name, **local_gateway.access) as box, over_http(box.urls.mcp, local_gateway.api_key) as tools:
        tools.call("who__anything")
        assert printed(box, "cat who") == f"{AS_USER}file:///home/user\nfile:///workspace\n"
        box.delete()


@again
def test_the_user_installs_python_packages(box):
    where = "import humanize; result = humanize.__file__"
    assert box.python(f"!pip install -q humanize\n{where}", session="pip").result.startswith("/home/user/.local/")
    assert box.python(where).result.startswith("/home/user/.local/")
    box.venv_install("own", "humanize", quiet=True)
    assert box.python(where, venv="own").result.startswith("/workspace/.venvs/own/")


def test_the_user_installs_a_program_with_npm(local_gateway):
    with local_gateway.create(template="dev", root=True, user="user") as box:
        printed(box, """mkdir tool; echo '{"name": "tool", "version": "1.0.0", "bin": "tool"}' >tool/package.json""")
        printed(box, "echo '#!/bin/echo' >tool/tool; npm install --silent -g ./tool")
        assert printed(box, "tool") == "/home/user/.local/bin/tool\n"


SUDO = {
    "sudo sh -c 'echo $(whoami) $HOME $PWD $SUDO_USER; exit 7'; echo $?": "root /root /home/user user\n7\n",
    "echo piped | sudo -n tee /etc/piped >/dev/null; stat -c %U /etc/piped; cat /etc/piped": "root\npiped\n",
    "export A=1 B=2; sudo C=3 -H --preserve-env=B printenv A B C; sudo -E printenv A HOME": "2\n3\n1\n/home/user\n",
    "sudo su - user -c pwd; sudo -D /etc pwd; sudo usermod -aG mail user": "/home/user\n/etc\n",
    "id -Gn; sudo -u nobody id -un; sudo --user='#1234' -g root id -G; sudo -i pwd": "user mail\nnobody\n0\n/root\n",
    "sudo -s printf %s. '$USER' 'a  b;' ''; echo id -un | sudo -i": "root.a  b;..root\n",
    "echo 'id -un' >plain; chmod +x plain; sudo ./plain <&-; sudo -v && sudo missing 2>&1": (
        "root\nsudo: missing: command not found\n"
    ),
    "sudo sh -c 'kill $$'; echo $?; sudo --bad 2>&1 | head -1": "143\nsudo: option --bad not recognized\n",
}


def test_sudo_takes_the_usual_options(box):
    assert {script: box.exec(script).stdout for script in SUDO} == SUDO


@again
def test_sudo_installs_a_debian_package(box, apt_repositories):
    update = "sudo apt-get update -qq -o Acquire::Check-Valid-Until=false"
    assert printed(box, f"{update} && sudo apt-get install -qq hello >&2 && hello") == "Hello, world!\n"


def test_sudos_command_belongs_to_its_run_and_gets_its_signals(box):
    assert box.exec("sudo sh -c '(setsid sleep 3102 &); sleep 3102'", timeout=2).status == "timeout"
    wait_until(lambda: not is_running(box, "^sleep 3102"), "root's processes to end")
    with box.terminal() as terminal:
        terminal.write("""sudo sh -c 'read line; echo $line$((1+1)) $(id -un); exec sleep 3103'\ntyped\n""")
        expect(terminal, "typed2 root")
        terminal.write("\x1a")
        expect(terminal, "Stopped")
        terminal.write("fg; echo status=$?\n")
        wait_until(lambda: printed(box, "ps -o stat= -C sleep").startswith("S"), "the command to continue")
        terminal.write("\x03")
        wait_until(lambda: not is_running(box, "^sleep 3103"), "Ctrl-C to end it")
        terminal.write("sudo -i\necho $USER$((1+1))\n")
        expect(terminal, "root2")


def test_sudo_gives_other_accounts_nothing(box):
    refused = [box.exec("sudo id -u", user=name) for name in ("nobody", "sandbox")]
    for result in (*refused, box.exec("sudo -u nobody sudo id -u")):
        assert (result.stdout, result.stderr) == ("", "sudo: only the sandbox's own `user` may use sudo.\n")


def test_a_pause_and_a_snapshot_keep_the_account_and_tell_its_folders_apart(gateway):
    check = f"{WHO}; stat -c %U mine /workspace/work roots; sudo whoami"
    with gateway.create(root=True, user="user") as box:
        printed(box, "touch mine /workspace/work; sudo touch roots")
        box.pause()
        assert printed(box, check) == f"{AS_USER}user\nuser\nroot\nroot\n"
        assert box.snapshot(box.name, ttl_seconds=120).user == "user"
    with gateway.create(snapshot=box.name) as copy:
        assert (copy.refresh().user, printed(copy, check)) == ("user", f"{AS_USER}user\nuser\nroot\nroot\n")
    with pytest.raises(SandboxStartError, match='belong to "user"'):
        gateway.create(snapshot=box.name, user="other")


@again
@pytest.mark.parametrize("root", [False, True])
def test_the_files_of_a_sandbox_with_no_user_become_the_users(gateway, root):
    with gateway.create(root=root) as source:
        printed(source, "mkdir data; echo kept >data/file")
        # It takes the id that the account has until the snapshot is restored.
        assert source.exec("useradd -u 1001 app").ok == root
        source.snapshot(source.name, ttl_seconds=120, env={"PATH": "/usr/local/bin:/usr/bin"})
    with gateway.create(snapshot=source.name, root=True, user="user") as box:
        script = f"{WHO}; echo more >>data/file; cat /workspace/data/file; sudo id -u; echo $PATH"
        expected = f"{AS_USER}kept\nmore\n0\n/usr/local/bin:/usr/bin:/home/user/.local/bin\n"
        assert printed(box, script) == expected
        assert box.python(IN_PYTHON).stdout == AS_USER
        box.pause()
        assert printed(box, "cat data/file /workspace/data/file") == "kept\nmore\n" * 2


@again
def test_any_image_gets_the_account_and_keeps_its_working_folder(gateway, reachable_registry):
    with gateway.create(image=reachable_registry.image("busybox"), root=True, user="agent") as box:
        assert printed(box, f"{WHO}; id -u; sudo whoami") == "agent agent /home/agent /app\n1000\nroot\n"
    # This one has the account, with another home, and a working folder that is closed to it.
    users = entry("etc/passwd", "root:x:0:0::/root:/bin/sh\nnode:x:70:70::/:/bin/sh")
    own = image(standard_layer("busybox"), layer(users, folder("closed", mode=0o700)), workdir="/closed")
    with gateway.create(image=reachable_registry.push(f"{unique('own')}:1", own), root=True, user="node") as box:
        assert printed(box, f"{WHO} ~node; id -u") == "node node /home/node /home/node /home/node\n70\n"


def test_without_root_the_home_is_a_folder_of_its_own(rootless):
    assert printed(rootless, "echo $USER $HOME $(pwd -P)", user="user") == "user /home/user /home/user\n"
    assert rootless.python("import os; result = os.getcwd()", session="cells").result == "/home/user"
    rootless.files.write("~/a", "1")
    script = "cp a /workspace/a; echo 2 >>a; cat /workspace/a a; mv a /workspace/a; cat /workspace/a; test ! -e a"
    assert printed(rootless, script) == "112\n12\n"
    rootless.files.move("/workspace/a", "/home/user/a")
    assert (
        printed(rootless, "cat a; rm a; ls /workspace; stat -c %a:%u:%g ~ /workspace") == "12\n" + "755:1000:1000\n" * 2
    )
    with pytest.raises(SandlotError, match="can change only /workspace, /home/user and /tmp"):
        rootless.files.write("/etc/file", "")
    with pytest.raises(SandlotError, match="not permitted"):
        rootless.files.delete("/home/user", recursive=True)
    with pytest.raises(InvalidRequestError, match="Only a sandbox with `root`"):
        rootless.exec("true", user="root")
    assert "an admin must set allowRoot" in rootless.exec("sudo true").stderr


def test_without_root_pauses_forks_and_snapshots_keep_both_folders(rootless, gateway):
    fill = "mkdir kept; pwd >kept/file; ln kept/file kept/hard; ln -s file kept/soft; chmod 500 kept"
    printed(rootless, f"{fill}; cd /workspace; {fill}")
    check = "pwd -P; for at in ~ /workspace; do cd $at/kept; cat soft; stat -c %a:%h hard; stat -c %a .; done"
    expected = "/home/user\n/home/user\n644:2\n500\n/workspace\n644:2\n500\n"
    with rootless.fork(root=True) as twin:
        assert printed(twin, check) == expected
        assert printed(twin, "find ~ /workspace ! -user user; sudo id -u") == "0\n"
    printed(rootless, "chmod 0 ~ /home")
    rootless.pause()
    rootless.snapshot(rootless.name, ttl_seconds=120)
    with gateway.create(snapshot=rootless.name) as copy:
        assert [printed(each, check) for each in (rootless, copy)] == [expected] * 2


def test_without_root_the_home_counts_once_against_the_disk_limit(gateway):
    with gateway.create(user="user", resources={"disk": "32Mi"}) as box:
        printed(box, "head -c 20M /dev/urandom >~/large")
        box.files.write("/workspace/fits", bytes(2**20))
        for place in ("~", "/workspace", "/tmp"):
            with pytest.raises(DiskFullError):
                box.files.write(f"{place}/more", b"x" * 20 * 2**20)
        assert box.exec("cat /dev/urandom >~/endless; sleep 60", timeout=50).error.type == "DiskFull"


@again
def test_without_root_the_files_of_a_sandbox_with_no_user_are_in_the_home(gateway):
    with gateway.create() as source:
        printed(source, "echo kept >file; mkdir -p ~/.local/bin; ln -s /bin/cat ~/.local/bin/tool")
        source.snapshot(source.name, ttl_seconds=120)
    check = "tool file /home/user/file /workspace/file"
    with gateway.create(snapshot=source.name, user="user") as box:
        assert all("same file" in box.exec(f"{name} ~/file /workspace/file").stderr for name in ("cp", "mv"))
        box.files.move("/workspace/file", "/home/user/file", overwrite=True)
        assert "file" in [each.name for each in box.files.list("/home/user")]
        with box.files.watch("/home/user", recursive=True) as changes:
            printed(box, "touch /workspace/new")
            assert next(iter(changes)).path == "/home/user/new"
        box.pause()
        assert printed(box, check) == "kept\n" * 3
        with box.fork(root=True) as twin:
            assert printed(twin, f"{WHO}; echo more >file; {check}") == AS_USER + "more\n" * 3


def test_a_user_that_cannot_be_had_is_refused(local_gateway):
    for options, advice in [
        ({"user": "agent"}, 'without root it can only be "user"'),
        ({"user": "user", "image": "debian"}, "user needs root in a sandbox with image"),
        ({"user": "root", "root": True}, "leave user out"),
    ]:
        with pytest.raises(InvalidRequestError, match=advice):
            Sandbox.create(**local_gateway.access, **options)


@pytest.mark.thorough_on_cluster
def test_a_sandbox_wakes_whatever_its_user_did_to_sudo(gateway):
    with gateway.create(root=True, user="agent") as box:
        assert box.exec("echo text > kept; sudo sh -c 'rm /usr/local/bin/sudo; mkdir /usr/local/bin/sudo'").ok
        box.pause()
        assert box.exec("whoami; cat kept").stdout == "agent\ntext\n"
