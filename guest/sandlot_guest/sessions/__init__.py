"""Named sessions: `bash` for the shell, and the rest for Python.

`registry`, `session` and `interpreter` run in the guest, and the other Python modules in a session's worker.
A worker reads one line of JSON for each cell, and answers with `HEADER` and a report. An empty report comes first,
to say that it is ready.
"""

import struct

# The cell's exit code, its CPU seconds, the worker's peak memory, and the length of the report.
HEADER = struct.Struct("!BdQI")
