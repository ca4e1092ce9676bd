"""Programs written for Cua's sandboxed Python, with only the import lines changed."""

import asyncio
import subprocess
import sys

import pytest

from sandlot import FileError, InstallError, InvalidRequestError, SandboxStartError
from sandlot.cua import Computer, VMProviderType, sandboxed, set_default_computer
from support.waiting import wait_until

pytestmark = pytest.mark.thorough_on_cluster

USUAL = {"os_type": "linux", "provider_type": "docker", "image": "trycua/cua-xfce:latest"}
TAX = 0.25


def with_tax(price):
    return price * (1 + TAX)


def attempt(counter):
    with open(counter, "a") as file:
        file.write(".")
        return file.tell()


@pytest.fixture(scope="module")
def computer(fleet, world):
    # "Every public host" is ports 80 and 443, and the local world listens on another.
    network = {"allow": world.allow, "packages": True} if fleet.fleet == "local" else None
    with Computer(**USUAL, network=network) as computer:
        asyncio.run(computer.venv_install("demo", ["requests", "pandas", "six>=1.16"]))
        yield computer


def test_a_function_fetches_json_and_builds_a_data_frame(computer, world):
    @sandboxed("demo")
    def fetch(url):
        import pandas as pd
        import requests

        frame = pd.DataFrame(requests.get(url, timeout=30).json())
        return {"shape": frame.shape, "cities": frame["city"].tolist()}

    assert asyncio.run(fetch(f"{world.allowed_url}/data.json")) == {"shape": (3, 2), "cities": ["Oslo", "Lima", "Oslo"]}


def test_pip_list_shows_the_environments_packages(computer):
    result = asyncio.run(computer.venv_cmd("demo", "pip list"))

    listed = {line.split()[0] for line in result.output.splitlines() if line}
    assert result.returncode == 0
    assert {"requests", "pandas", "six"} <= listed
    assert "matplotlib" not in listed


def test_a_command_makes_its_environment_and_reports_failure(computer):
    result = asyncio.run(computer.venv_cmd("new", "echo $VIRTUAL_ENV; echo no >&2; exit 3"))

    assert (result.stdout, result.stderr, result.returncode) == ("/workspace/.venvs/new\n", "no\n", 3)
    assert result.output == result.stdout + result.stderr


def test_a_failed_install_raises(computer):
    with pytest.raises(InstallError, match="six"):
        asyncio.run(computer.venv_install("demo", ["six>=999"]))


def test_a_decorated_function_calls_a_local_helper(computer):
    @sandboxed(venv_name="demo", computer=computer)
    def total(prices, discount=0):
        return sum(with_tax(price) for price in prices) - discount

    assert asyncio.run(total([4, 8], discount=1)) == 14


def test_an_exception_arrives_as_itself_and_is_not_retried(computer):
    @sandboxed("demo")
    def risky():
        raise ValueError(f"attempt {attempt('risky')}")

    with pytest.raises(ValueError, match=r"^attempt 1\b"):
        asyncio.run(risky())


def test_a_function_that_fails_twice_succeeds_under_max_retries(computer):
    @sandboxed("demo", max_retries=5)
    def flaky():
        if (count := attempt("flaky")) < 3:
            raise ConnectionError("not yet")
        return count

    assert asyncio.run(flaky()) == 3


def test_max_retries_counts_every_attempt(computer):
    @sandboxed("demo", max_retries=2)
    def hopeless():
        raise ValueError(f"attempt {attempt('hopeless')}")

    with pytest.raises(ValueError, match=r"^attempt 2\b"):
        asyncio.run(hopeless())


def test_a_background_job_installs_its_requirements_and_outlives_the_call(computer):
    def job(size):
        import os
        import time

        import humanize

        while not os.path.exists("go"):
            time.sleep(0.1)
        return humanize.naturalsize(size)

    async def main():
        pid = await computer.venv_exec_background("jobs", job, 3_000_000, requirements=["humanize"])
        assert (await computer.interface.run_command(f"kill -0 {pid} && touch go")).returncode == 0
        return await computer.sandbox.background_result(pid)

    assert asyncio.run(main()) == "3.0 MB"


def test_pandas_numbers_arrive_as_numbers(computer):
    def analyse(rows, column):
        import pandas as pd

        df = pd.DataFrame(rows)
        return {"total": df[column].sum(), "by_region": df.groupby("region")[column].sum().to_dict()}

    rows = [{"region": "north", "sales": 1}, {"region": "south", "sales": 2}, {"region": "north", "sales": 4}]

    report = asyncio.run(computer.venv_exec("demo", analyse, rows, column="sales"))

    assert report == {"total": 7, "by_region": {"north": 5, "south": 2}}


def test_the_system_python_calls_share_their_packages(computer):
    @computer.python_command(["six"], use_system_python=True)
    def location():
        import six

        return six.__file__

    async def main():
        return await location(), await computer.python_exec(location)

    first, second = asyncio.run(main())

    assert first == second
    assert "/.venvs/default/" in first


def test_the_interface_handles_files(computer):
    async def main(files):
        await files.create_dir("~/notes")
        await files.write_text("~/notes/a b", "hello")
        await files.write_bytes("notes/a b", b" there", append=True)
        assert await files.read_text("/workspace/notes/a b") == "hello there"
        assert await files.read_bytes("notes/a b", 1, 3) == b"ell"
        assert (await files.list_dir("notes"), await files.get_file_size("notes/a b")) == (["a b"], 11)
        assert not await files.file_exists("notes")
        await files.delete_file("notes/a b")
        await files.delete_dir("notes")
        assert not await files.directory_exists("notes")
        with pytest.raises(FileError, match="notes"):
            await files.list_dir("notes")

    asyncio.run(main(computer.interface))
    with pytest.raises(AttributeError, match="set_wallpaper"):
        computer.interface.set_wallpaper("a.png")


def test_the_interface_sees_the_screen_and_works_the_mouse(computer):
    async def main(screen):
        await screen.left_click(300, 320)
        await screen.drag_to(310, 330)
        await screen.hotkey("ctrl", "a")
        assert await screen.get_cursor_position() == {"x": 310, "y": 330}
        assert int.from_bytes((await screen.screenshot())[16:20]) == (await screen.get_screen_size())["width"]

    asyncio.run(main(computer.interface))


def test_the_default_is_the_computer_started_last_until_it_stops(computer, fleet):
    @sandboxed()
    def is_marked():
        import os

        return os.path.exists("second")

    async def main():
        async with Computer(display="1024x768", memory="8GB", cpu="4", provider_type=VMProviderType.DOCKER) as second:
            assert second.sandbox.info.network.to_json() == {"allow": ["*"], "packages": True}
            await second.interface.write_text("second", "")
            assert await is_marked()
            set_default_computer(computer)
            assert not await is_marked()
            set_default_computer(second)
            name = second.sandbox.name
        assert not await is_marked()
        return name

    name = asyncio.run(main())

    wait_until(lambda: name not in fleet.names(), "its sandbox to go")


def test_a_computer_joins_the_sandbox_of_its_name_and_leaves_it_running(computer, fleet):
    with Computer(name=computer.sandbox.name, **USUAL) as joined:
        assert joined.sandbox.info.created_at == computer.sandbox.info.created_at

    assert computer.sandbox.name in fleet.names()


def test_a_whole_program_runs(fleet, tmp_path):
    program = tmp_path / "program.py"
    program.write_text("""
import asyncio
from sandlot.cua import Computer
from sandlot.cua import sandboxed

@sandboxed()
def greet(name):
    return f"Hello, {name}"

async def main():
    computer = Computer(os_type="linux", provider_type="docker", image="trycua/cua-xfce:latest")
    await computer.run()
    try:
        print(await greet("Cua"))
    finally:
        await computer.stop()
    try:
        await greet("nobody")
    except RuntimeError as error:
        print(error)

asyncio.run(main())
""")

    lines = subprocess.check_output([sys.executable, program], text=True).splitlines()

    assert lines[0] == "Hello, Cua"
    assert lines[1].startswith("No Computer is running")


def test_more_memory_than_the_template_has_is_refused(fleet):
    with pytest.raises(SandboxStartError, match="memory is 64Gi"):
        asyncio.run(Computer(memory="64GB", **USUAL).run())


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("os_type", "macos"),
        ("provider_type", VMProviderType.CLOUD),
        ("image", "ubuntu:24.04"),
        ("display", "1920x1080"),
        ("memory", "plenty"),
        ("name", "Not_A_Name"),
        ("shared_directories", ["/data"]),
        ("use_host_computer_server", True),
        ("colour", None),
    ],
)
def test_an_argument_that_cannot_be_honoured_is_refused_by_name(name, value):
    with pytest.raises(InvalidRequestError, match=f"honour {name}:"):
        Computer(**{name: value})


@pytest.mark.parametrize(
    ("method", "place"),
    [("move_cursor", (20, 400)), ("double_click", (30, 410)), ("right_click", (40, 420))],
)
def test_each_mouse_action_goes_to_its_place(computer, method, place):
    async def main(screen):
        await getattr(screen, method)(*place)
        await screen.press("escape")
        return tuple((await screen.get_cursor_position()).values())

    assert asyncio.run(main(computer.interface)) == place


def test_the_default_environment_takes_packages_and_background_calls(computer):
    def version():
        import six

        return six.__name__

    async def main():
        await computer.pip_install(["six"])
        return await computer.sandbox.background_result(await computer.python_exec_background(version))

    assert asyncio.run(main()) == "six"
