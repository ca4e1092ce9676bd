"""cgroup v2 on any machine, with plain files for the kernel's. test_vm.py has the real kernel and systemd."""

import pytest

from sandlot_operator.machines.local.limits import cgroups, delegation

SERVICE = "system.slice/own.service"


@pytest.fixture
def mount(tmp_path, monkeypatch):
    """The top of a machine's tree, in which this process has SERVICE and may write anywhere. There is no systemd."""
    top = tmp_path / "cgroup"
    for folder in (top, top / "system.slice", top / SERVICE):
        folder.mkdir()
        (folder / "cgroup.controllers").write_text("cpu memory pids")
        (folder / "cgroup.subtree_control").write_text("" if folder == top / SERVICE else "cpu memory pids")
        (folder / "cgroup.procs").write_text("7\n")
    monkeypatch.setattr(cgroups, "_MOUNT", top)
    monkeypatch.setattr(delegation, "_own", lambda _: top / SERVICE)
    monkeypatch.setenv("PATH", str(tmp_path))
    return top


def install(mount, name, script):
    (mount.parent / name).write_text(f"#!/bin/sh\n{script}\n")
    (mount.parent / name).chmod(0o755)


def contents(mount):
    return {path: path.is_file() and path.read_text() for path in mount.rglob("*")}


@pytest.mark.parametrize(
    "programs",
    [
        pytest.param({}, id="no systemd"),
        pytest.param({"systemctl": "exit 1", "busctl": "exit 1"}, id="no session"),
        pytest.param({"systemctl": f"echo Delegate=no; echo ControlGroup=/{SERVICE}"}, id="not delegated"),
        pytest.param({"systemctl": "echo Delegate=yes; echo ControlGroup=/other/own.service"}, id="another's"),
        pytest.param({"busctl": """[ $2 = call ] && echo 'o "/job/1"'"""}, id="the scope fails to start"),
    ],
)
def test_nothing_is_written_to_a_cgroup_that_was_not_delegated(mount, programs):
    for name, script in programs.items():
        install(mount, name, script)
    before = contents(mount)

    assert cgroups.find_parents().folders == {}
    assert contents(mount) == before


def test_the_top_is_taken_only_in_a_container(mount, monkeypatch):
    monkeypatch.setattr(delegation, "_own", lambda _: mount)
    assert cgroups.find_parents().folders == {}

    (mount / "cgroup.type").write_text("domain")
    assert cgroups.find_parents().folders == {"cpu": mount, "memory": mount}


def test_a_delegated_service_moves_into_a_leaf_and_enables_the_controllers_that_it_has(mount):
    install(mount, "systemctl", f"echo Delegate=yes; echo ControlGroup=/{SERVICE}")
    own = mount / SERVICE
    (own / "cgroup.controllers").write_text("memory pids")  # All that users got before systemd 252.

    assert cgroups.find_parents().folders == {"memory": own}
    assert (own / "sandlot-gateway/cgroup.procs").read_text() == "7"
    assert (own / "cgroup.subtree_control").read_text() == "+memory"


def test_a_sandbox_gets_one_cgroup_for_both_limits(tmp_path):
    (tmp_path / "cgroup.controllers").touch()
    group = cgroups.Cgroups({"cpu": tmp_path, "memory": tmp_path})

    group.create(cores=0.5, memory=1024)

    assert group.join_files() == [tmp_path / "cgroup.procs"]
    assert [(tmp_path / name).read_text() for name in ("cpu.max", "memory.max")] == ["50000 100000", "1024"]
    assert not group.ran_out_of_memory()
    (tmp_path / "memory.events").write_text("oom 1\noom_kill 1\n")
    assert group.ran_out_of_memory()
