"""What the guest remembers of a run that has ended. It keeps thousands, so each is packed small."""

from __future__ import annotations

import marshal

from sandlot_guest.runs.output import Output
from sandlot_guest.runs.run import Run
from sandlot_protocol.decoding import decode
from sandlot_protocol.messages.runs import Outcome


class EndedRun:
    __slots__ = ("_facts", "_origin", "_streams", "_truncated")

    def __init__(self, run: Run) -> None:
        outcome = run.outcome.result().to_json()
        self._facts = marshal.dumps((run.fingerprint, run.timeout, run.is_python, run.pid, outcome))
        self._origin = run.origin
        self._streams = run.output.streams()
        self._truncated = run.output.truncated

    @property
    def output_size(self) -> int:
        return sum(len(stream.kept) for stream in self._streams)

    def forget_output(self) -> None:
        """Only the streams' lengths stay. Callers that are being sent the output still get it all."""
        self._truncated |= self.output_size > 0
        self._streams = tuple(stream._replace(kept=bytearray(), first=0) for stream in self._streams)

    def as_run(self) -> Run:
        fingerprint, timeout, is_python, pid, outcome = marshal.loads(self._facts)
        run = Run(fingerprint, 0, timeout, background=self._origin is not None)
        run.is_python, run.pid, run.origin = is_python, pid, self._origin
        run.output = Output.of(self._streams, self._truncated)
        run.outcome.set_result(decode(Outcome, {**outcome, "truncated": self._truncated}))
        return run
