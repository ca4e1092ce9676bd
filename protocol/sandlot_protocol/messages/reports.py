"""What a Python worker says about its code. A report's lines are a `Report`, `result`, and a cell's outputs."""

from sandlot_protocol.messages.base import Message


class PythonError(Message):
    type: str
    message: str = ""
    traceback: str = ""


class Report(Message):
    finished: bool = False
    """Whether the code ran to its end."""
    error: PythonError | None = None
    truncated: bool = False
    """Whether some of a cell's outputs were left out."""
