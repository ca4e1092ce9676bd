"""Tell the caller's own code, which is shipped, from libraries, which the sandbox imports."""

import functools
import os
import site
import sys
import sysconfig
import types
from typing import Any

_SANDLOT_PACKAGES = ("sandlot", "sandlot_guest", "sandlot_protocol")


@functools.cache
def _library_folders() -> tuple[str, ...]:
    paths = sysconfig.get_paths()
    folders = [paths["stdlib"], paths["purelib"], paths["platlib"], *site.getsitepackages(), site.getusersitepackages()]
    # Windows lists the environment's own folder, which may be the project's too.
    return tuple(os.path.realpath(folder) + os.sep for folder in folders if folder != sys.prefix)


@functools.cache
def _is_installed(file: str) -> bool:
    path = os.path.realpath(file)
    return path.startswith(_library_folders()) or bool({"site-packages", "dist-packages"} & set(path.split(os.sep)))


def is_own_file(file: str) -> bool:
    return not (file.startswith("<frozen ") or _is_installed(file))


def is_own_module(name: str, home: str = "") -> bool:
    """`home` is the function's top-level package, which is the caller's own even when it is installed."""
    top = name.partition(".")[0]
    if top in ("__main__", "__mp_main__", home):
        return True
    if top in _SANDLOT_PACKAGES or top in sys.builtin_module_names:
        return False
    if (module := sys.modules.get(name)) is None:
        return top not in sys.stdlib_module_names and (top not in sys.modules or is_own_module(top))
    file = vars(module).get("__file__") or next(iter(vars(module).get("__path__") or ()), None)
    if not file:
        return is_own_module(top) if top != name else top not in sys.stdlib_module_names
    return is_own_file(file) and not file.endswith((".so", ".pyd"))


def loaded(module: str, qualname: str) -> Any:
    """What has this name already. It imports nothing, and runs no `__getattr__`."""
    found: Any = sys.modules.get(module)
    for step in qualname.split("."):
        found = vars(found).get(step) if isinstance(found, type | types.ModuleType) else None
    return found


def public_name(value: object) -> tuple[str, str] | None:
    """The shortest name that imports it, since libraries move their private modules between versions."""
    qualname = getattr(value, "__qualname__", None) or getattr(value, "__name__", None)
    module = getattr(value, "__module__", None) or type(value).__module__
    if not isinstance(qualname, str) or not isinstance(module, str):
        return None
    if module in (os.name, os.path.__name__):
        # On Windows, `os.getcwd` says that it is from `nt`, and `os.path.join` from `ntpath`.
        for portable in ("os.path", "os"):
            names = [name for name, item in vars(sys.modules[portable]).items() if item is value and name[0] != "_"]
            if names:
                return portable, qualname if qualname in names else names[0]
    parts = module.split(".")
    for candidate in [module.lstrip("_"), *(".".join(parts[:count]) for count in range(1, len(parts) + 1))]:
        if "._" not in candidate and loaded(candidate, qualname) is value:
            return candidate, qualname
    return (module, qualname) if loaded(module, qualname) is value else None


def exported_name(value: object, home: str) -> tuple[str, str] | None:
    """Where a library offers an object that does not know its own name, such as `random.random` or `os.environ`."""
    found = [
        (module_name, name)
        for module_name, module in list(sys.modules.items())
        if isinstance(module, types.ModuleType)
        for name, item in list(vars(module).items())
        if item is value and not name.startswith("_") and not is_own_module(module_name, home)
    ]
    maker = type(getattr(value, "__self__", value)).__module__.lstrip("_").partition(".")[0]

    def distance(place: tuple[str, str]) -> tuple[bool, bool, bool, int]:
        top = place[0].partition(".")[0]
        return top != maker, top not in sys.stdlib_module_names, "._" in f".{place[0]}", len(place[0])

    return min(found, key=distance, default=None)
