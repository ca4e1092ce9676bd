"""Turn a run's Result into SandboxFusion's reply."""

import signal

from pydantic import BaseModel, Field, ValidationError

from sandlot.models.results import Result
from sandlot.models.work import DEFAULT_OUTPUT_BYTES
from sandlot_core import large_json
from sandlot_gateway.compat.fusion.bodies import CommandResult, RunCodeReply
from sandlot_protocol.json_limits import TooComplex, check_complexity

# A Python exception is in stderr already.
_LIMITS = ("OutOfMemory", "DiskFull", "ProcessLimit")
_CUT = f"Output was cut at {DEFAULT_OUTPUT_BYTES >> 20} MiB."


class _Report(BaseModel):
    """The driver's. The program can forge it."""

    compile_result: CommandResult | None = None
    run_result: CommandResult | None = None
    files: dict[str, str] = Field(default_factory=dict)
    problem: str = ""


def no_verdict(message: str) -> RunCodeReply:
    return RunCodeReply(status="SandboxError", message=message)


def reply_for(result: Result, *, has_driver: bool) -> RunCodeReply:
    if result.status in ("lost", "cancelled"):
        return no_verdict(result.error.message if result.error else f"The run was {result.status}.")
    report = _report_of(result) if has_driver and result.ok else _Report(run_result=_ending(result))
    if not report:
        return no_verdict("The sandbox did not say how the program ended.")
    if run := report.run_result:
        run.stdout, run.stderr = result.stdout, result.stderr
    notes = [report.problem, result.error.message if result.error and result.error.type in _LIMITS else ""]
    reply = RunCodeReply(
        status="SandboxError" if report.problem else "Success" if run and run.has_succeeded else "Failed",
        message=" ".join(filter(None, [*notes, _CUT * result.truncated])),
        compile_result=report.compile_result,
        run_result=run,
        files=report.files,
    )
    # Callers judge by stdout, and its start could be the expected answer.
    if run and run.has_succeeded and result.truncated and len(result.stdout_bytes) >= DEFAULT_OUTPUT_BYTES:
        reply.status, run.status = "SandboxError", "Error"
    return reply


def _ending(result: Result) -> CommandResult:
    if result.status == "timeout":
        return CommandResult(status="TimeLimitExceeded", execution_time=result.duration_seconds)
    code = 0 if result.ok else result.exit_code or 1
    if result.status in ("killed", "out_of_memory"):
        code = 128 - code if code > 128 else -signal.SIGKILL
    return CommandResult(status="Finished", execution_time=result.duration_seconds, return_code=min(code, 255))


def _report_of(result: Result) -> _Report | None:
    data = large_json.encode(result.result)
    try:
        check_complexity(data)
        report = _Report.model_validate_json(data)
    except (ValidationError, TooComplex):
        return None
    return report if report.problem or report.compile_result or report.run_result else None
