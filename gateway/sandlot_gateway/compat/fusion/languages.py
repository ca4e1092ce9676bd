"""The languages, by SandboxFusion's names, and the commands for each."""

from dataclasses import dataclass

from sandlot.models.sandboxes import DEFAULT_TEMPLATE


@dataclass(frozen=True)
class Language:
    template: str
    filename: str
    """It must not be a name that a caller's own `files` would have."""
    run: tuple[str, ...]
    compile: tuple[str, ...] = ()


LANGUAGES = {
    "python": Language(DEFAULT_TEMPLATE, "_program.py", ("python", "_program.py")),
    "bash": Language(DEFAULT_TEMPLATE, "_program.sh", ("bash", "_program.sh")),
    "cpp": Language(
        "dev", "_program.cpp", ("./test",), ("g++", "-std=c++17", "_program.cpp", "-o", "test", "-pthread")
    ),
    "nodejs": Language("dev", "_program.js", ("node", "_program.js")),
}
