"""Write files, compile, run and read files back, all within one run.

The gateway sends this file's text to the sandbox, so it uses only the standard library of Python 3.10. The program
inherits the run's own stdin, stdout and stderr.
"""

import base64
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

# With the compiler's output, these must fit in a run's `result`.
_FETCHED_BYTES = 10 * 1024 * 1024
_COMPILER_BYTES = 128 * 1024
# SandboxFusion raises this limit too, and contest solutions recurse deeply. gVisor gives no more.
_STACK_BYTES = 128 * 1024 * 1024


def main(job: dict[str, Any]) -> dict[str, Any]:
    report: dict[str, Any] = {}
    try:
        for name, content in job["files"].items():
            _write(Path(name), base64.b64decode(content))
        _write(Path(job["filename"]), job["code"].encode())
        if job["compile"]:
            report["compile_result"] = _compile(job["compile"], job["compile_timeout"])
        if not job["compile"] or report["compile_result"]["return_code"] == 0:
            with suppress(ValueError):
                resource.setrlimit(resource.RLIMIT_STACK, (_STACK_BYTES, resource.getrlimit(resource.RLIMIT_STACK)[1]))
            report["run_result"] = _run(job["run"], job["run_timeout"])
        report["files"] = _fetch(job["fetch_files"])
    except OSError as error:
        report["problem"] = str(error)
    return report


def _write(path: Path, data: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except OSError as error:
        raise OSError(f"Cannot write {path}: {error.strerror}.") from None


def _compile(command: list[str], timeout: float) -> dict[str, Any]:
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        ending = _run(command, timeout, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr)
        return {**ending, "stdout": _start_of(stdout), "stderr": _start_of(stderr)}


def _start_of(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read(_COMPILER_BYTES).decode(errors="replace") + ("\n[The rest was cut.]\n" if file.read(1) else "")


def _run(command: list[str], timeout: float, **streams: Any) -> dict[str, Any]:
    program, began = sys.executable if command[0] == "python" else command[0], time.monotonic()
    try:
        process = subprocess.Popen([program, *command[1:]], start_new_session=True, **streams)
    except FileNotFoundError:
        raise OSError(f"The sandbox has no {program}. Choose a template, image or snapshot that has it.") from None
    try:
        status, code = "Finished", process.wait(timeout)
    except subprocess.TimeoutExpired:
        status, code = "TimeLimitExceeded", None
    seconds = time.monotonic() - began
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    return {"status": status, "execution_time": seconds, "return_code": code}


def _fetch(names: list[str]) -> dict[str, str]:
    files, room = {}, _FETCHED_BYTES
    for name in filter(os.path.isfile, dict.fromkeys(names)):
        with open(name, "rb") as file:
            data = file.read(room + 1)
        if (room := room - len(data)) < 0:
            raise OSError(f"With {name}, fetch_files is past its limit of {_FETCHED_BYTES >> 20} MiB in all.")
        files[name] = base64.b64encode(data).decode()
    return files
