"""How Sandlot fares as Sandboxes and finished Executions pile up, on the development cluster."""

import asyncio
from typing import Any

from benchmarks.growth.experiment import measure
from benchmarks.growth.plan import FULL, SHORT
from benchmarks.growth.table import render

__all__ = ["render", "run"]


def run(short: bool) -> dict[str, Any]:
    """Raises on a wrong answer. The full form restarts Sandlot's own pods, so nothing else may use the cluster."""
    return asyncio.run(measure(SHORT if short else FULL))
