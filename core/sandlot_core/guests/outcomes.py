"""Turn what a guest says about a run into a Result that names the cause. All of it may be false."""

import signal
from collections.abc import Mapping
from typing import Any

import pydantic_core

from sandlot.errors import SandlotError
from sandlot.models.results import Result, RunError, SessionState, Usage
from sandlot_core.guests.link import Gone
from sandlot_core.guests.rich_outputs import read_outputs
from sandlot_core.large_json import LARGE_BYTES, unparsed
from sandlot_core.resources.causes import Cause
from sandlot_protocol.decoding import parse_document
from sandlot_protocol.errors import Malformed
from sandlot_protocol.json_limits import TooComplex, check_complexity
from sandlot_protocol.messages.reports import PythonError, Report
from sandlot_protocol.messages.runs import Outcome, StopCause

_TIMEOUT_EXIT = 124
_REFUSAL_CHARACTERS = 1000


def ended(run_id: str, outcome: Outcome, report: bytes | None, timeout: float, limits: Mapping[str, str]) -> Result:
    """`report` is None for a command. A large `result` is left `Unparsed`."""
    head, value_json, outputs_json = [*(report or b"").split(b"\n", 2), b"", b""][:3]
    reported, value = _read_report(head, value_json)
    outputs, outputs_cut = read_outputs(outputs_json)
    code = outcome.exit if outcome.exit is None or abs(outcome.exit) < 256 else 255
    status, error = _stopped(outcome.cause, code, timeout, limits) or (
        "error" if code or reported.error else "ok",
        None,
    )
    if reported.error and not error:
        error = RunError(type=reported.error.type, message=reported.error.message, traceback=reported.error.traceback)
    if outcome.met_process_limit and status != "ok":
        error = _with_note(
            error, "ProcessLimit", f"The sandbox reached its process limit of {limits.get('processes')}."
        )
        error.reached_process_limit = True
    if outcome.network_refusal and status != "ok":
        error = _with_note(error, "NetworkRefused", _printable(outcome.network_refusal[:_REFUSAL_CHARACTERS]))
    if outcome.session and not outcome.session.alive:
        status = "error" if status == "ok" else status
        error = _with_note(error, "SessionLost", "The session's state is lost, and its next cell starts afresh.")
    elif outcome.session and error and outcome.cause:
        error = _with_note(error, error.type, "The session's state is kept.")
    return Result(
        id=run_id,
        status=status,
        exit_code=_TIMEOUT_EXIT if status == "timeout" else 128 - code if code and code < 0 else code,
        truncated=outcome.truncated or reported.truncated or outputs_cut,
        outputs=outputs,
        session=SessionState(fresh=outcome.session.fresh, alive=outcome.session.alive) if outcome.session else None,
        result=value,
        error=error,
        duration_seconds=round(outcome.seconds, 6),
        resources=Usage(cpu_seconds=outcome.cpu_seconds, peak_memory_bytes=outcome.peak_bytes),
        finished=status in ("ok", "error") and not outcome.cause and (report is None or reported.finished),
    )


def lost(run_id: str, cause: SandlotError, seconds: float = 0) -> Result:
    out_of_memory = isinstance(cause, Gone) and cause.cause is Cause.OUT_OF_MEMORY
    return Result(
        id=run_id,
        status="out_of_memory" if out_of_memory else "lost",
        exit_code=128 + signal.SIGKILL if out_of_memory else None,
        error=RunError(type="OutOfMemory" if out_of_memory else "SandboxLost", message=str(cause)),
        duration_seconds=round(seconds, 6),
    )


def cancelled(run_id: str) -> Result:
    return Result(id=run_id, status="cancelled", error=RunError(type="Cancelled", message="It was cancelled."))


def _with_note(error: RunError | None, kind: str, note: str) -> RunError:
    error = error or RunError(type=kind)
    return error.model_copy(update={"message": f"{error.message} {note}".strip()})


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _stopped(
    cause: StopCause | None, code: int | None, timeout: float, limits: Mapping[str, str]
) -> tuple[str, RunError] | None:
    match cause:
        case "timeout":
            return "timeout", RunError(type="Timeout", message=f"It ran past its timeout of {timeout:g} s.")
        case "cancel":
            return "cancelled", RunError(type="Cancelled", message="It was cancelled.")
        case "memory":
            message = f"It used more than the sandbox's memory limit of {limits.get('memory')}."
            return "out_of_memory", RunError(type="OutOfMemory", message=message)
        case "disk":
            message = f"The sandbox's files passed its disk limit of {limits.get('disk')}."
            return "error", RunError(type="DiskFull", message=message)
    if code is not None and code < 0:
        name = signal.Signals(-code).name if -code in set(signal.Signals) else f"signal {-code}"
        return "killed", RunError(type="Killed", message=f"It was ended by {name}.")
    return None


def _read_report(head: bytes, value: bytes) -> tuple[Report, Any]:
    """A report that is missing or cut short means that the code did not finish."""
    try:
        check_complexity(head)
        if len(value) > LARGE_BYTES:
            return parse_document(Report, head), unparsed(value)
        check_complexity(value)
        return parse_document(Report, head), pydantic_core.from_json(value, allow_inf_nan=False)
    except TooComplex as why:
        error = PythonError(type="ResultTooLarge", message=f"result cannot be read: {why}. Write it to a file instead.")
        return Report(error=error), None
    except (ValueError, Malformed):
        return Report(), None
