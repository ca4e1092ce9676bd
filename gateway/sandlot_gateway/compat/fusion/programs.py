"""Turn SandboxFusion's request into a run."""

from importlib import resources
from typing import Any

from sandlot.connection import checked
from sandlot.errors import SandboxStartError
from sandlot.models.fields import MAX_TIMEOUT_SECONDS, amount
from sandlot.models.sandboxes import Resources
from sandlot.models.work import RunRequest, RunSettings
from sandlot_core.resources.objects import TEMPLATE, Key
from sandlot_gateway.auth.context import Tenant
from sandlot_gateway.compat.fusion.bodies import RunCodeRequest
from sandlot_gateway.compat.fusion.languages import LANGUAGES
from sandlot_gateway.services import templates

_DRIVER = resources.files(__package__).joinpath("driver.py").read_text() + "\nresult = main(job)\n"
# For the driver's own work. It enforces the request's timeouts itself.
_DRIVER_SECONDS = 5
# A script is one argument of bash, and an argument holds 128 KiB.
_SCRIPT_CHARACTERS = 30_000
_LEAST_MIB = 16


async def completed(settings: RunSettings, body: RunCodeRequest, caller: Tenant) -> RunSettings:
    """The URL's settings, with the template that the language needs, and the memory limit."""
    name = settings.template or (settings.snapshot and (await caller.snapshots.origin_of(settings.snapshot)).template)
    name = name or LANGUAGES["python" if settings.image else body.language].template
    if not (template := caller.fleet.store.cache.get(Key(TEMPLATE, caller.namespace, name))):
        offered = ", ".join(caller.templates()) or "none"
        raise SandboxStartError(
            f'This tenant has no template "{name}" to run {body.language} in. Ask its admin for it, or add '
            f"?template=NAME to the URL. It has: {offered}."
        )
    wanted = body.memory_limit_mb or -1
    mebibytes = max(wanted, _LEAST_MIB)
    # Runs share sandboxes only if their settings are the same, so the template's own limit is left unsaid.
    is_lower = wanted > 0 and mebibytes * 2**20 < amount(templates.describe(template).resources["memory"])
    lower = Resources(memory=f"{mebibytes}Mi") if is_lower else None
    return settings.model_copy(update={"template": name, "resources": lower})


def needs_driver(body: RunCodeRequest) -> bool:
    if body.files or body.fetch_files:
        return True
    if body.language == "python":
        return "setrecursionlimit" in body.code  # Only a new process can get a larger stack.
    return body.language != "bash" or len(body.code) > _SCRIPT_CHARACTERS or "\0" in body.code


def run_for(body: RunCodeRequest, settings: RunSettings) -> RunRequest:
    work = _driven(body) if needs_driver(body) else _direct(body)
    with checked():
        return RunRequest(**dict(settings), **work, stdin=body.stdin)


def _direct(body: RunCodeRequest) -> dict[str, Any]:
    python = {"python": body.code, "filename": LANGUAGES["python"].filename, "want_result": False}
    return {**(python if body.language == "python" else {"shell": body.code}), "timeout_seconds": body.run_timeout}


def _driven(body: RunCodeRequest) -> dict[str, Any]:
    language = LANGUAGES[body.language]
    job = {
        "files": {name: content for name, content in (body.files or {}).items() if content is not None},
        "filename": language.filename,
        "code": body.code,
        "compile": [*language.compile],
        "compile_timeout": body.compile_timeout,
        "run": [*language.run],
        "run_timeout": body.run_timeout,
        "fetch_files": body.fetch_files or [],
    }
    seconds = body.run_timeout + (body.compile_timeout if language.compile else 0) + _DRIVER_SECONDS
    return {"python": _DRIVER, "input": {"job": job}, "timeout_seconds": min(seconds, MAX_TIMEOUT_SECONDS)}
