"""Cua's sandboxed-Python API over Sandlot. A program written for Cua changes only its import lines."""

import asyncio
import functools
import logging
import re
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal, Self

import sandlot
from sandlot.async_sandbox import AsyncSandbox
from sandlot.blocking import wait
from sandlot.ceilings import allows_any_host, exceeded_limit, templates_after
from sandlot.errors import FileError, InvalidRequestError, NotFoundError, SandboxNotFoundError, SandboxStartError
from sandlot.functions.parcel import DEFAULT_VENV
from sandlot.models.fields import MAX_TIMEOUT_SECONDS, NAME_PATTERN
from sandlot.models.results import Result
from sandlot.models.sandboxes import DEFAULT_TEMPLATE, Network
from sandlot.models.templates import TemplateInfo

__all__ = ["CommandResult", "Computer", "Interface", "VMProviderType", "sandboxed", "set_default_computer"]

Function = Callable[..., Any]
Decorator = Callable[[Function], Callable[..., Coroutine[Any, Any, Any]]]

_CUA_TEMPLATES = ("browser", DEFAULT_TEMPLATE)
_CUA_MEMORY, _CUA_CPU = "8GB", "4"
_INTERNET = {"allow": ["*"], "packages": True}
# Cua's arguments that mean nothing for a sandbox. Each may be given only as its default there.
_UNUSED: dict[str, object] = {
    "use_host_computer_server": False,
    "provider_port": 7777,
    "noVNC_port": 8006,
    "host": "localhost",
    "backend": "native",
    "vnc_port": 5900,
    "vnc_password": "",
    **dict.fromkeys(["shared_directories", "storage", "experiments", "run_opts", "vnc_host"]),
    **dict.fromkeys(["api_port", "api_host", "api_key", "api_base_url", "api_headers"]),
}
_log = logging.getLogger(__name__)
_defaults: list["Computer"] = []


class VMProviderType(StrEnum):
    """Only DOCKER is accepted. The rest are here so that they can be refused by name."""

    DOCKER = "docker"
    LUME = "lume"
    LUMIER = "lumier"
    CLOUD = "cloud"
    CLOUDV2 = "cloudv2"
    WINSANDBOX = "winsandbox"


@dataclass(frozen=True)
class CommandResult:
    stdout: str
    stderr: str
    returncode: int

    @classmethod
    def of(cls, run: Result) -> Self:
        stderr = run.stderr + (f"{run.error.message}\n" if run.error else "")
        return cls(run.stdout, stderr, -1 if run.exit_code is None else run.exit_code)

    @property
    def output(self) -> str:
        """Standard output, then standard error."""
        return self.stdout + self.stderr


class Interface:
    """The commands, files, screen, mouse and keyboard of Cua's `computer.interface`."""

    def __init__(self, box: AsyncSandbox) -> None:
        self._box = box

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"sandlot.cua has no interface.{name}. It offers commands, files and the screen.")

    async def run_command(self, command: str) -> CommandResult:
        return CommandResult.of(await self._box.exec(command, timeout=MAX_TIMEOUT_SECONDS))

    async def file_exists(self, path: str) -> bool:
        return bool(await self._ask("os.path.isfile(path)", path))

    async def directory_exists(self, path: str) -> bool:
        return bool(await self._ask("os.path.isdir(path)", path))

    async def list_dir(self, path: str) -> list[str]:
        return list(await self._ask("sorted(os.listdir(path))", path))

    async def get_file_size(self, path: str) -> int:
        return int(await self._ask("os.path.getsize(path)", path))

    async def create_dir(self, path: str) -> None:
        await self._ask("os.makedirs(path, exist_ok=True)", path)

    async def delete_dir(self, path: str) -> None:
        await self._ask("os.rmdir(path)", path)

    async def delete_file(self, path: str) -> None:
        await self._ask("os.unlink(path)", path)

    async def read_bytes(self, path: str, offset: int = 0, length: int | None = None) -> bytes:
        return (await self._box.files.read(_from_home(path)))[offset:][:length]

    async def read_text(self, path: str, encoding: str = "utf-8") -> str:
        return (await self.read_bytes(path)).decode(encoding)

    async def write_bytes(self, path: str, content: bytes, append: bool = False) -> None:
        await self._box.files.write(_from_home(path), content, append=append)

    async def write_text(self, path: str, content: str, encoding: str = "utf-8", append: bool = False) -> None:
        await self.write_bytes(path, content.encode(encoding), append)

    async def screenshot(self) -> bytes:
        return await self._box.browser.screenshot()

    async def get_screen_size(self) -> dict[str, int]:
        return (await self._box.browser.info()).screen.to_json()

    async def get_cursor_position(self) -> dict[str, int]:
        return (await self._box.browser.info()).cursor.to_json()

    async def move_cursor(self, x: int, y: int) -> None:
        await self._box.browser.move(x, y)

    async def left_click(self, x: int | None = None, y: int | None = None) -> None:
        await self._box.browser.click(x, y)

    async def right_click(self, x: int | None = None, y: int | None = None) -> None:
        await self._box.browser.click(x, y, button="right")

    async def double_click(self, x: int | None = None, y: int | None = None) -> None:
        await self._box.browser.click(x, y, count=2)

    async def drag_to(self, x: int, y: int, button: str = "left") -> None:
        await self._box.browser.act({"type": "drag", "x": x, "y": y, "button": button})

    async def scroll_down(self, clicks: int = 1) -> None:
        await self._box.browser.scroll(dy=clicks)

    async def scroll_up(self, clicks: int = 1) -> None:
        await self._box.browser.scroll(dy=-clicks)

    async def type_text(self, text: str) -> None:
        await self._box.browser.type(text)

    async def hotkey(self, *keys: str) -> None:
        await self._box.browser.press(*keys)

    press = press_key = hotkey

    async def _ask(self, expression: str, path: str) -> Any:
        run = await self._box.python(f"import os\nresult = {expression}", {"path": _from_home(path)})
        if not run.ok:
            raise FileError(run.error.message if run.error else f"{path}: {run.stderr}")
        return run.result


class Computer:
    """A sandbox, started by `run` or `async with`. `network` is our addition, as in `Sandbox.create`."""

    def __init__(
        self,
        display: object = "1024x768",
        memory: str = _CUA_MEMORY,
        cpu: str = _CUA_CPU,
        os_type: str = "linux",
        name: str = "",
        image: str | None = None,
        *,
        provider_type: str = VMProviderType.DOCKER,
        verbosity: int = logging.INFO,
        telemetry_enabled: bool = False,
        ephemeral: bool = True,
        timeout: float = 100,
        network: Mapping[str, Any] | None = None,
        **unused: object,
    ) -> None:
        _require("os_type", os_type == "linux", 'sandboxes run "linux" only')
        _require("provider_type", provider_type == "docker", 'give "docker"; SANDLOT_URL says where sandboxes run')
        _require("display", display in ("1024x768", {"width": 1024, "height": 768}), "a display's size cannot be set")
        _require("name", not name or bool(re.fullmatch(NAME_PATTERN, name)), "use lowercase letters, digits and -")
        for argument, value in unused.items():
            is_default = argument in _UNUSED and (value == _UNUSED[argument] or not (value or _UNUSED[argument]))
            _require(argument, is_default, "a sandbox has no such setting")
        self.name, self.image, self.os_type = name, image, os_type
        self._templates = _templates(image)
        self._network = network
        self._options: dict[str, Any] = {"name": name or None, "resources": _resources(memory, cpu), "wait": timeout}
        self._is_quiet = verbosity > logging.INFO
        self._box: AsyncSandbox | None = None
        self._is_owner = False
        self._changing = asyncio.Lock()

    async def __aenter__(self) -> Self:
        await self.run()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    def __enter__(self) -> Self:
        return wait(self.__aenter__())

    def __exit__(self, *_: object) -> None:
        wait(self.stop())

    @property
    def sandbox(self) -> AsyncSandbox:
        """The sandbox behind it, for Sandlot's own API."""
        if not self._box:
            raise RuntimeError("This Computer is not running. Await its run() first.")
        return self._box

    @property
    def interface(self) -> Interface:
        return Interface(self.sandbox)

    async def run(self) -> None:
        """Start it, or join the sandbox that has its name. It becomes the default for `@sandboxed`."""
        async with self._changing:
            if not self._box and self.name:
                with suppress(SandboxNotFoundError):
                    self._box = await AsyncSandbox.connect(self.name)
            if not self._box:
                self._box, self._is_owner = await self._create(), True
        set_default_computer(self)

    start = run

    async def stop(self) -> None:
        """Delete its sandbox, with the files. One that it only joined is kept."""
        async with self._changing:
            if self._box and self._is_owner:
                await self._box.delete()
            self._box, self._is_owner = None, False
        await self.disconnect()

    async def disconnect(self) -> None:
        """Stop being the default, and leave the sandbox running."""
        with suppress(ValueError):
            _defaults.remove(self)

    async def venv_install(self, venv_name: str, requirements: Sequence[str] | None) -> CommandResult:
        """A failure raises InstallError."""
        return CommandResult.of(await self.sandbox.venv_install(venv_name, requirements or (), quiet=self._is_quiet))

    async def venv_cmd(self, venv_name: str, command: str) -> CommandResult:
        """An environment that does not exist is made first."""
        run = functools.partial(self.sandbox.venv_cmd, venv_name, command, timeout=MAX_TIMEOUT_SECONDS)
        try:
            return CommandResult.of(await run())
        except NotFoundError as error:
            if error.code != "venv_not_found":
                raise
        await self.venv_install(venv_name, ())
        return CommandResult.of(await run())

    async def venv_exec(self, venv_name: str, python_func: Function, *args: Any, **kwargs: Any) -> Any:
        return await self.sandbox.venv_exec(venv_name, python_func, *args, **kwargs)

    async def venv_exec_background(
        self,
        venv_name: str,
        python_func: Function,
        *args: Any,
        requirements: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> int:
        """Returns a pid, which `computer.sandbox.background_result` takes."""
        box = self.sandbox
        return await box.venv_exec_background(venv_name, python_func, *args, requirements=requirements, **kwargs)

    # The image's Python is read-only, so the default environment stands in for Cua's system Python.

    async def pip_install(self, requirements: Sequence[str] | None) -> CommandResult:
        return await self.venv_install(DEFAULT_VENV, requirements)

    async def python_exec(self, python_func: Function, *args: Any, **kwargs: Any) -> Any:
        return await self.sandbox.venv_exec(DEFAULT_VENV, python_func, *args, **kwargs)

    async def python_exec_background(self, python_func: Function, *args: Any, **kwargs: Any) -> int:
        return await self.sandbox.venv_exec_background(DEFAULT_VENV, python_func, *args, **kwargs)

    def python_command(
        self,
        requirements: Sequence[str] | None = None,
        *,
        venv_name: str = DEFAULT_VENV,
        use_system_python: bool = False,
        background: bool = False,
    ) -> Decorator:
        """A decorator that installs the requirements and then calls the function here."""
        venv = DEFAULT_VENV if use_system_python else venv_name

        def decorate(function: Function) -> Callable[..., Coroutine[Any, Any, Any]]:
            @functools.wraps(function)
            async def call(*args: Any, **kwargs: Any) -> Any:
                await self.venv_install(venv, requirements)
                launch: Callable[..., Awaitable[Any]] = (
                    self.sandbox.venv_exec_background if background else self.sandbox.venv_exec
                )
                return await launch(venv, call, *args, **kwargs)

            # As on a `@sandboxed` function, this has the function itself shipped in the wrapper's place.
            vars(call)["__sandboxed__"] = call
            return call

        return decorate

    async def _create(self) -> AsyncSandbox:
        templates = list(self._templates)
        network: Mapping[str, Any] = _INTERNET if self._network is None else self._network
        while True:
            try:
                return await AsyncSandbox.create(
                    templates[0], network=network or None, ttl_seconds=MAX_TIMEOUT_SECONDS, **self._options
                )
            except SandboxStartError as error:
                template = (await templates_after(error)).get(templates[0])
                if not template and templates[1:]:
                    del templates[0]
                elif template and network is _INTERNET and (ceiling := self._narrower_network(template)):
                    offer = ", ".join([*ceiling.allow, *(["packages"] if ceiling.packages else [])])
                    _log.warning('Template "%s" limits the network to: %s.', template.name, offer or "nothing")
                    network = ceiling.to_json()
                else:
                    raise

    def _narrower_network(self, template: TemplateInfo) -> Network | None:
        """What the template allows, if the internet is all that it refuses."""
        ceiling = template.network
        if not ceiling or exceeded_limit(template, self._options["resources"]):
            return None
        return None if ceiling.packages and allows_any_host(ceiling) else ceiling


def set_default_computer(computer: Computer) -> None:
    """Choose where `@sandboxed` functions run. When it stops, the one before it is the default again."""
    _defaults[:] = [*(other for other in _defaults if other is not computer), computer]


def sandboxed(
    venv_name: str | Function = DEFAULT_VENV, computer: Computer | Literal["default"] = "default", max_retries: int = 1
) -> Any:
    """Make a function run in a Computer's environment, and be awaited. As in Cua, `max_retries` counts all attempts."""
    if callable(venv_name):
        return sandboxed(DEFAULT_VENV, computer, max_retries)(venv_name)
    if not (isinstance(computer, Computer) or computer == "default"):
        raise InvalidRequestError('computer: give a Computer, or "default".')
    if type(max_retries) is not int or max_retries < 0:
        raise InvalidRequestError("max_retries must be a whole number, 0 or more.")

    def find() -> AsyncSandbox:
        if isinstance(computer, Computer):
            return computer.sandbox
        if not _defaults:
            raise RuntimeError("No Computer is running. Await one's run() before calling a sandboxed function.")
        return _defaults[-1].sandbox

    return sandlot.sandboxed(venv_name, sandbox=find, max_retries=max(max_retries - 1, 0))


def _require(argument: str, holds: bool, advice: str) -> None:
    if not holds:
        raise InvalidRequestError(f"Computer cannot honour {argument}: {advice}.")


def _templates(image: str | None) -> Sequence[str]:
    if not image or re.fullmatch(r"(.+/)?trycua/.+", image):
        return _CUA_TEMPLATES
    _require("image", bool(re.fullmatch(NAME_PATTERN, image)), "give a trycua/ image, or the name of a template")
    return [image]


def _resources(memory: str, cpu: str) -> dict[str, str] | None:
    """Cua's defaults are a desktop's, and programs spell them out. They stand for the template's limits."""
    resources = {} if str(cpu) == _CUA_CPU else {"cpu": str(cpu)}
    if memory != _CUA_MEMORY:
        match = re.fullmatch(r"([0-9.]+) ?([MG])B?", str(memory).upper())
        _require("memory", bool(match), 'write it as "512MB" or "2GB"')
        resources |= {"memory": f"{match[1]}{match[2]}i"} if match else {}
    return resources or None


def _from_home(path: str) -> str:
    return re.sub(r"^~(?=/|$)", ".", str(path))
