"""Shell sessions. Each command gets a new bash, which is given the last one's state and hands back its own.

So no command can wedge a session: `exit`, an unclosed quote or a timeout ends only that bash.
"""

from __future__ import annotations

import asyncio
import base64
import errno
import os
import shlex
import string
from collections import deque
from collections.abc import Coroutine
from typing import Any, NamedTuple

from sandlot_guest.files import paths, patterns
from sandlot_guest.image import accounts
from sandlot_guest.processes import process_tree
from sandlot_guest.processes.children import Child, Exit
from sandlot_guest.runs.launcher import Launcher
from sandlot_guest.runs.run import Run
from sandlot_protocol.errors import Refusal
from sandlot_protocol.framing import Frame
from sandlot_protocol.messages.runs import RunSpec, SessionEntry, SessionOutcome, StopCause
from sandlot_protocol.tasks import spawn

MAX_SESSIONS = 64
_MAX_STATE_BYTES = 1024 * 1024
_REMEMBERED_TAGS = 1000

# One line, so that errors give the command's own line numbers. The pipes' numbers are $1 and $2.
_MAIN = (
    'read -r -N 2000000000 __sandlot_order <&"$1"; eval "exec $1<&- {__sandlot_fd}>&$2 $2>&-"; set --; '
    'eval "$__sandlot_order"; eval "$__sandlot_script"; { __sandlot_save; } 2>/dev/null'
)
_NAMES = " ".join(f'"${{!{letter}@}}"' for letter in f"{string.ascii_letters}_")
_SHELLS_OWN = (
    "__sandlot_*|_|BASH|BASHOPTS|BASHPID|BASH_ALIASES|BASH_ARG*|BASH_CMDS|BASH_COMMAND|BASH_EXECUTION_STRING|"
    "BASH_LINENO|BASH_SOURCE|BASH_SUBSHELL|BASH_VERS*|BASH_MONOSECONDS|DIRSTACK|EPOCH*SECONDS|EPOCHREALTIME|EUID|"
    "FUNCNAME|GROUPS|HISTCMD|LINENO|PIPESTATUS|PPID|PWD|RANDOM|SECONDS|SHELLOPTS|SHLVL|SRANDOM|UID"
)
# It is called both after the command and on exit, because the command may exit, or set an exit trap of its own.
_SAVE = f"""
__sandlot_save() {{
  builtin local __sandlot_status="$?" __sandlot_options="$SHELLOPTS" __sandlot_name
  builtin set +aeuvx
  [[ $__sandlot_unbuffered ]] && builtin unset PYTHONUNBUFFERED
  [[ $__sandlot_fd ]] && {{
    builtin printf '%s\\0' "$PWD"
    builtin shopt -p
    for __sandlot_name in {_NAMES}; do
      case $__sandlot_name in {_SHELLS_OWN}) ;; *) builtin declare -p "$__sandlot_name";; esac
    done
    builtin unset -f __sandlot_save
    builtin declare -f
    builtin alias -p
    builtin umask -p
    builtin printf '\\0builtin set -o %s\\0' "${{__sandlot_options//:/ -o }}"
  }} >&"$__sandlot_fd"
  __sandlot_fd=
  builtin return "$__sandlot_status"
}}
trap '{{ [[ $__sandlot_fd ]] && __sandlot_save; }} 2>/dev/null' EXIT
shopt -s expand_aliases
"""
# For one background command, and not for the session's later ones.
_UNBUFFERED = "[[ -v PYTHONUNBUFFERED ]] || { export PYTHONUNBUFFERED=1; __sandlot_unbuffered=1; }"


def script_of(spec: RunSpec) -> str:
    return shlex.join(spec.command) if spec.command else spec.shell or ""


class _Setup(NamedTuple):
    """What a spec resolved to when its command was queued."""

    cwd: str | None
    env: dict[str, str]
    venv: str | None


class Command(Run):
    def __init__(self, fingerprint: str | None, spec: RunSpec) -> None:
        super().__init__(fingerprint, spec.output_limit, spec.timeout, background=spec.background)
        self.turn = asyncio.Event()  # Also set when it is stopped while it waits.
        self.began = asyncio.Event()

    def stop(self, cause: StopCause) -> None:
        if not self.began.is_set():
            self.cause = self.cause or cause
            self.turn.set()
        super().stop(cause)

    async def feed(self, data: bytes, *, close: bool = False) -> bool:
        await self.began.wait()
        return await super().feed(data, close=close)


class _Session:
    def __init__(self, launcher: Launcher) -> None:
        self.cwd = paths.workdir()
        self.commands: list[Command] = []
        self._launcher = launcher
        self._state = self._options = ""
        self._saves = 0
        self._tags: deque[int] = deque(maxlen=_REMEMBERED_TAGS)
        self._ended = False

    def enqueue(self, command: Command) -> None:
        self.commands.append(command)
        self._start_next()

    async def perform(self, command: Command, spec: RunSpec, setup: _Setup) -> Exit | None:
        """Its timeout covers the wait. None means that it never began."""
        timer = asyncio.get_running_loop().call_later(command.timeout, command.stop, "timeout")
        fresh = False
        try:
            if not command.background:
                await command.turn.wait()
            if command.cause:
                return None
            fresh, saves = not self._state, self._saves
            child = self._launch(spec, setup)
            self._tags.append(child.tag)
            command.adopt(child)
            # Queued on the pipe ahead of whatever is fed to it.
            spawn("stdin", child.stdin.write(base64.b64decode(spec.stdin), close=not spec.keep_stdin_open))
            command.began.set()
            ending = await command.supervise(child)
            # A background command that ends late must not undo what later commands did.
            if saves == self._saves or not command.background:
                self._keep(command)
            return ending
        finally:
            timer.cancel()
            command.began.set()
            command.session = SessionOutcome(fresh=fresh, alive=not self._ended)
            self.commands.remove(command)
            self._start_next()

    def end(self) -> None:
        self._ended = True
        for command in self.commands:
            command.stop("cancel")
        for tag in {process.tag for process in process_tree.living()}.intersection(self._tags):
            process_tree.kill(tag)

    def _start_next(self) -> None:
        if first := next((command for command in self.commands if not command.background), None):
            first.turn.set()

    def _launch(self, spec: RunSpec, setup: _Setup) -> Child:
        cwd = setup.cwd or self.cwd
        if not os.path.isdir(cwd):
            self.cwd = paths.workdir()
            # In another folder than was meant, the command might do harm.
            raise OSError(errno.ENOTDIR, f"It is gone, so nothing ran. The session is now in {self.cwd}.", cwd)
        lines = [f"__sandlot_script={shlex.quote(script_of(spec))}", self._state, _SAVE]
        if self._state:
            lines += [f"export {shlex.quote(f'{name}={value}')}" for name, value in spec.env.items()]
            if venv := setup.venv:
                lines.append(f"[[ $PATH == {venv}/bin:* ]] || PATH={venv}/bin:$PATH; export VIRTUAL_ENV={venv}")
        if spec.background:
            lines.append(_UNBUFFERED)
        # The state holds every variable, so that one that was unset stays so.
        env = {**({} if self._state else setup.env), "PWD": cwd}
        return self._launcher.start_bash(_MAIN, env, cwd, "\n".join([*lines, self._options]), accounts.acting_as(None))

    def _keep(self, command: Command) -> None:
        report = command.output.take_report()
        if len(report) > _MAX_STATE_BYTES:
            command.output.add(Frame.STDERR, b"The session's variables and functions pass 1 MiB, and were not kept.\n")
        elif len(parts := report.decode(errors="surrogateescape").split("\0")) == 4:
            cwd, self._state, self._options, _ = parts
            self.cwd = cwd or self.cwd
            self._saves += 1


class BashSessions:
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._by_name: dict[str, _Session] = {}

    def submit(self, name: str, command: Command, spec: RunSpec) -> Coroutine[Any, Any, Exit | None]:
        """Queue the command or raise a `Refusal`, at once. Await the result to run it."""
        env, venv = self._launcher.environment(spec.env, spec.venv)
        cwd = spec.cwd and paths.normalize(paths.folder(spec.cwd))
        # Put back last, so that the order is that of last use.
        self._by_name[name] = self._by_name.pop(name) if name in self._by_name else self._new_session()
        self._by_name[name].enqueue(command)
        return self._by_name[name].perform(command, spec, _Setup(cwd, env, venv))

    def _new_session(self) -> _Session:
        """A name that starts with _ lets an idle session be forgotten to make room. Its processes go on."""
        if len(self._by_name) >= MAX_SESSIONS:
            spare = [name for name, each in self._by_name.items() if name.startswith("_") and not each.commands]
            if not spare:
                raise Refusal("too_many_sessions", f"A sandbox has at most {MAX_SESSIONS} shell sessions. End one.")
            del self._by_name[spare[0]]
        return _Session(self._launcher)

    def end(self, name: str) -> bool:
        if found := name in self._by_name:
            self._by_name.pop(name).end()
        return found

    def describe(self) -> list[SessionEntry]:
        return [
            SessionEntry(name=name, kind="shell", busy=bool(session.commands), cwd=patterns.as_text(session.cwd))
            for name, session in self._by_name.items()
        ]
