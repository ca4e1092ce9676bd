"""The labels by which a framework's sandboxes are found."""

import re
import socket

STARTED_BY, HOST = "started-by", "host"


def labels_for(framework: str, **facts: object) -> dict[str, str]:
    named = {STARTED_BY: framework, HOST: socket.gethostname(), **facts}
    return {key: _as_value(str(fact)) for key, fact in named.items()}


def _as_value(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.]+", "-", text)[:63].strip("-_.")
