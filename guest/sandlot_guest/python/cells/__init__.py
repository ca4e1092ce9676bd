"""The worker process of a Python session: IPython, and the rich values that a cell shows.

It reads one line of JSON for each cell, and answers with `HEADER` and a report. An empty report comes first,
to say that it is ready.
"""

import struct

# The cell's exit code, its CPU seconds, the worker's peak memory, and the length of the report.
HEADER = struct.Struct("!BdQI")
