"""The rows of the table, by the names that `--only` takes."""

from collections.abc import Callable

from benchmarks.figures import Figure
from benchmarks.rows import (
    burst,
    calls,
    creates,
    credential,
    e2b_command,
    files,
    humaneval,
    idle,
    images,
    imports,
    local,
    screenshot,
)
from benchmarks.trial import Trial

ROWS: dict[str, Callable[[Trial], list[Figure]]] = {
    "python": calls.spaced,
    "python-back-to-back": calls.back_to_back,
    "session": calls.in_session,
    "true": calls.command,
    "e2b": e2b_command.measure,
    "preload": calls.preloaded,
    "create-warm": creates.warm,
    "create-cold": creates.cold,
    "create-image": images.cached_image,
    "create-snapshot": images.from_snapshot,
    "burst": burst.measure,
    "pybox": local.measure,
    "files": files.measure,
    "screenshot": screenshot.measure,
    "credential": credential.measure,
    "idle": idle.measure,
    "import": imports.measure,
    "humaneval-shared": humaneval.in_one_sandbox,
    "humaneval-namespaces": humaneval.in_namespaces,
    "humaneval-fresh": humaneval.in_fresh_sandboxes,
}
