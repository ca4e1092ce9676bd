"""AIO's client against two sandboxes, given as base URLs: one with the MCP server `sql`, and one with a browser."""

import base64
import json
import sys

import agent_sandbox.browser as actions
from agent_sandbox import Sandbox, UnprocessableEntityError
from agent_sandbox.core.api_error import ApiError
from checks import raises, report

aio, desktop = (Sandbox(base_url=url) for url in sys.argv[1:])


def check_the_context_names_our_home_and_packages():
    context = aio.sandbox.get_context()
    assert context.home_dir == context.detail.system.home_dir == "/workspace"
    assert context.detail.runtime.python[0].ver.startswith("3.")
    assert "pandas==" in aio.sandbox.get_python_packages().data
    assert aio.sandbox.get_nodejs_packages().success


def check_a_shell_keeps_its_folder_and_variables():
    first = aio.shell.exec_command(command="cd /tmp; A=1; echo out; echo err >&2; (exit 3)").data
    assert (first.status, first.exit_code, sorted(first.output.split())) == ("completed", 3, ["err", "out"])
    assert aio.shell.exec_command(command="echo $PWD $A", id=first.session_id).data.output == "/tmp 1"
    assert aio.shell.view(id=first.session_id).data.output == "/tmp 1"
    assert first.session_id in aio.shell.list_sessions().data.sessions
    aio.shell.cleanup_session(first.session_id)
    assert first.session_id not in aio.shell.list_sessions().data.sessions


def check_a_shells_timeout_only_ends_the_wait():
    shell = aio.shell.create_session(exec_dir="/tmp").data.session_id
    assert aio.shell.exec_command(command="read a; echo $a $PWD", id=shell, timeout=0.2).data.status == "running"
    aio.shell.write_to_process(id=shell, input="hello", press_enter=True)
    assert aio.shell.wait_for_process(id=shell, seconds=60).data.status == "completed"
    assert aio.shell.view(id=shell).data.output == "hello /tmp"


def check_a_shells_command_can_be_killed():
    assert aio.shell.exec_command(command="sleep 600", no_change_timeout=1).data.status == "no_change_timeout"
    assert aio.shell.exec_command(command="sleep 600", hard_timeout=0.2).data.status == "hard_timeout"
    shell = aio.shell.exec_command(command="sleep 600", async_mode=True).data.session_id
    assert aio.shell.kill_process(id=shell).data.status == "terminated"


def check_all_shells_can_be_ended():
    aio.shell.exec_command(command="sleep 600", async_mode=True)
    aio.shell.cleanup_all_sessions()
    assert aio.shell.list_sessions().data.sessions == {}


def check_long_output_is_cut_in_the_middle():
    output = aio.bash.exec(command="seq 10000", max_output_length=100).data.stdout
    assert (output[:2], output[-6:], len(output) < 200) == ("1\n", "10000\n", True)


def check_bash_output_is_read_from_offsets():
    run = aio.bash.exec(command="echo $A; read b; echo $b >&2", env={"A": "one"}, async_mode=True).data
    first = aio.bash.output(session_id=run.session_id, wait=True).data
    assert (first.stdout, first.command.status) == ("one\n", "running")
    aio.bash.write(session_id=run.session_id, input="two\n")
    rest = aio.bash.output(session_id=run.session_id, command_id=run.command_id, offset=first.offset, wait=True).data
    assert (rest.stdout, rest.stderr) == ("", "two\n")
    assert aio.bash.exec(command="echo [$A]", session_id=run.session_id).data.stdout == "[]\n"
    assert run.session_id in [session.session_id for session in aio.bash.sessions().data]
    aio.bash.close_session(run.session_id)


def check_a_bash_command_can_be_signalled():
    session = aio.bash.create_session(exec_dir="/tmp").data.session_id
    aio.bash.exec(command="sh -c 'pwd; exec sleep 600'", session_id=session, async_mode=True)
    started = aio.bash.output(session_id=session, wait=True).data
    assert started.stdout == "/tmp\n"
    aio.bash.kill(session_id=session)
    while (command := aio.bash.output(session_id=session, offset=5, wait=True).data.command).status == "running":
        pass
    assert command.status == "killed"


def check_a_file_is_written_read_and_edited():
    path = "/tmp/aio/notes.txt"
    aio.file.write_file(file=path, content="one\ntwo", trailing_newline=True)
    aio.file.write_file(file=path, content=base64.b64encode(b"two\n").decode(), encoding="base64", append=True)
    assert aio.file.replace_in_file(file=path, old_str="two", new_str="dos").data.replaced_count == 2
    assert aio.file.read_file(file=path).data.content == "one\ndos\ndos\n"
    assert aio.file.read_file(file=path, start_line=1, end_line=2).data.content == "dos\n"
    assert aio.file.search_in_file(file=path, regex="d.s").data.line_numbers == [1, 2]


def check_its_home_folder_stands_for_ours():
    aio.file.write_file(file="/home/gem/gem.txt", content="here")
    assert aio.shell.exec_command(command="cat gem.txt", exec_dir="/home/gem").data.output == "here"


def check_files_are_listed_and_searched():
    for name in ("a.py", "sub/b.py", "sub/c.txt", ".hidden"):
        aio.file.write_file(file=f"/tmp/tree/{name}", content=f"first\nNeedle in {name}\nlast\n")
    listed = aio.file.list_path(path="/tmp/tree", show_hidden=False).data
    assert [(entry.name, entry.is_directory) for entry in listed.files] == [("a.py", False), ("sub", True)]
    assert aio.file.list_path(path="/tmp/tree", recursive=True, file_types=[".py"]).data.file_count == 2
    assert aio.file.find_files(path="/tmp/tree", glob="*.py").data.files == ["/tmp/tree/a.py", "/tmp/tree/sub/b.py"]
    assert [found.name for found in aio.file.glob_files(path="/tmp/tree", pattern="**/*.txt").data.files] == ["c.txt"]
    found = aio.file.grep_files(
        path="/tmp/tree", pattern="needle", case_insensitive=True, include=["*.txt"], context_before=1
    )
    assert [(m.file, m.line_number, m.context_before) for m in found.data.matches] == [
        ("/tmp/tree/sub/c.txt", 2, ["first"])
    ]
    assert aio.file.grep_files(path="/tmp/tree", pattern="Needle", recursive=False).data.match_count == 1


def check_bytes_are_uploaded_and_downloaded():
    data = bytes(range(256)) * 8000
    assert aio.file.upload_file(file=("up.bin", data), path="/tmp/aio/up.bin").data.file_size == len(data)
    assert b"".join(aio.file.download_file(path="/tmp/aio/up.bin")) == data


def check_the_editor_creates_edits_and_shows():
    def edit(command, **fields):
        return aio.file.str_replace_editor(command=command, path="/tmp/aio/edited.txt", **fields).data

    assert not edit("create", file_text="a\nb\nb\n").prev_exist
    with raises(ApiError):
        edit("str_replace", old_str="b", new_str="c")
    edit("str_replace", old_str="b", new_str="c", replace_mode="LAST")
    assert edit("insert", insert_line=1, new_str="new").new_content == "a\nnew\nb\nc\n"
    assert edit("view", view_range=[2, -1]).output.split() == ["2", "new", "3", "b", "4", "c"]


def check_a_kernel_keeps_its_variables():
    first = aio.jupyter.execute_code(code="a = 20; print('set')").data
    assert [(output.output_type, output.text) for output in first.outputs] == [("stream", "set\n")]
    second = aio.jupyter.execute_code(code="a + 1", session_id=first.session_id).data
    assert (second.outputs[0].output_type, second.outputs[0].data["text/plain"]) == ("execute_result", "21")
    failed = aio.code.execute_code(language="python", code="a / 0", stateful=True, session_id=first.session_id)
    assert (failed.success, failed.data.status, failed.data.outputs[0]["ename"]) == (
        False,
        "error",
        "ZeroDivisionError",
    )
    assert list(aio.jupyter.list_sessions().data.sessions) == [first.session_id]
    aio.jupyter.delete_sessions()
    assert aio.jupyter.get_info().data.active_sessions == 0


def check_code_runs_in_either_language():
    assert desktop.code.execute_code(language="python", code="print(6 * 7)").data.stdout == "42\n"
    assert desktop.code.execute_code(language="javascript", code="throw new Error('no')").data.exit_code == 1
    assert all(language.runtime_version for language in desktop.code.get_info().data.languages)


def check_node_gets_its_files_and_input():
    code = "console.log(require('./two.js') + require('fs').readFileSync(0, 'utf8'))"
    done = desktop.nodejs.execute_code(code=code, files={"two.js": "module.exports = 2"}, stdin="!").data
    assert (done.status, done.stdout) == ("ok", "2!\n")
    assert desktop.nodejs.get_info().data.node_version.startswith("v")


def check_the_browser_is_described_seen_and_driven():
    info = desktop.browser.get_info().data
    assert (info.cdp_url[:5], info.vnc_url[:7], "Chrome" in info.user_agent) == ("ws://", "http://", True)
    png = b"".join(desktop.browser.screenshot())
    assert (int.from_bytes(png[16:20]), int.from_bytes(png[20:24])) == (info.viewport.width, info.viewport.height)
    for action in [
        actions.Action_MoveTo(x=300.4, y=300),
        actions.Action_DragRel(x_offset=5, y_offset=5),
        actions.Action_Click(num_clicks=2),
        actions.Action_Scroll(dy=-1),
        actions.Action_Typing(text="a"),
        actions.Action_Hotkey(keys=["ctrl", "a"]),
        actions.Action_Press(key="esc"),
        actions.Action_Wait(duration=0.01),
    ]:
        assert desktop.browser.execute_action(request=action).action_performed == action.action_type


def check_an_added_mcp_server_is_listed_and_called():
    assert "sql" in aio.mcp.list_mcp_servers().data
    assert "browser" in desktop.mcp.list_mcp_servers().data
    assert aio.mcp.list_mcp_tools(server_name="sql").data.tools[0].input_schema["required"] == ["sql"]
    rows = aio.mcp.execute_mcp_tool("sql", "query", request={"sql": "select 6 * 7"}).data.content[0].text
    assert json.loads(rows) == [[42]]
    assert aio.mcp.execute_mcp_tool("sql", "query", request={"sql": "nonsense"}).data.is_error


def check_errors_are_in_a_shape_that_it_parses():
    with raises(ApiError, "/tmp/absent"):
        aio.file.read_file(file="/tmp/absent")
    with raises(ApiError, "absent"):
        aio.shell.view(id="absent")
    with raises(ApiError, "no browser"):
        aio.browser.get_info()
    with raises(UnprocessableEntityError, "timeout"):
        aio.jupyter.execute_code(code="1", timeout=-1)


def check_the_rest_is_not_supported():
    for call in (aio.skills.list_metadata, aio.file.watch_list, lambda: aio.file.read_file(file="a", sudo=True)):
        with raises(ApiError, "not supported"):
            call()


report(globals())
