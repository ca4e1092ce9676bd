"""Cua's client against a browser sandbox. Arguments: its base URL, an API key, and a package that it can install."""

import io
import sys

from checks import raises, report
from computer import Computer
from computer.helpers import sandboxed
from PIL import Image

BASE_URL, KEY, PACKAGE = sys.argv[1:]
computer = Computer(
    os_type="linux",
    use_host_computer_server=True,
    api_base_url=BASE_URL,
    api_headers={"Authorization": f"Bearer {KEY}"},
    telemetry_enabled=False,
)


def module_name(name):
    return __import__(name).__name__


@sandboxed("theirs", max_retries=1)
def add(a, b):
    return a + b


async def check_it_connects():
    await computer.run()


async def check_venv_exec_sees_what_venv_install_added():
    installed = await computer.venv_install("theirs", [PACKAGE])
    assert installed.returncode == 0
    assert await computer.venv_exec("theirs", module_name, PACKAGE) == PACKAGE


async def check_a_sandboxed_function_returns_its_value():
    assert await add(2, b=3) == 5


async def check_a_failing_command_runs_once():
    done = await computer.interface.run_command("echo x >> cua-once; cat cua-once; sleep 1.2; echo no >&2; exit 3")
    assert (done.stdout, done.stderr, done.returncode) == ("x\n", "no\n", 3)


async def check_a_detached_child_outlives_its_call():
    await computer.interface.run_command("mkfifo cua-pipe; setsid sh -c 'echo alive > cua-pipe' >/dev/null 2>&1 &")
    assert (await computer.interface.run_command("timeout 30 cat cua-pipe")).stdout == "alive\n"


async def check_files_of_several_chunks_go_both_ways():
    files, data = computer.interface, bytes(range(256)) * 21_000
    await files.create_dir("~/cua/inner")
    await files.write_bytes("~/cua/big", data)
    assert await files.read_bytes("/workspace/cua/big") == data
    assert await files.read_bytes("cua/big", 258, 3) == b"\2\3\4"
    assert await files.list_dir("~/cua") == ["big", "inner"]
    assert [await files.file_exists(path) for path in ("cua/big", "cua", "absent")] == [True, False, False]
    with raises(RuntimeError, "cua"):
        await files.delete_dir("cua")
    await files.delete_file("cua/big")
    await files.delete_dir("cua/inner")
    assert [await files.directory_exists(path) for path in ("cua", "cua/inner")] == [True, False]
    with raises(RuntimeError, "cua/big"):
        await files.read_text("cua/big")


async def check_a_screenshot_is_the_size_of_the_screen():
    size = await computer.interface.get_screen_size()
    image = Image.open(io.BytesIO(await computer.interface.screenshot()))
    assert image.size == (size["width"], size["height"])


async def check_the_mouse_and_keys_are_taken():
    await computer.interface.drag([(300, 300), (320, 330)])
    await computer.interface.left_click(310, 340)
    assert await computer.interface.get_cursor_position() == {"x": 310, "y": 340}
    # Its own methods for these pass over a failure.
    for command, params in [
        ("hotkey", {"keys": ["cmd", "a"]}),
        ("press_key", {"key": "pagedown"}),
        ("type_text", {"text": "a"}),
        ("scroll_down", {"clicks": 1}),
        ("double_click", {"x": None, "y": None}),
    ]:
        reply = await computer.interface._send_command(command, params)
        assert reply["success"]


async def check_another_command_is_not_supported():
    with raises(RuntimeError, "not supported"):
        await computer.interface.get_accessibility_tree()


report(globals())
