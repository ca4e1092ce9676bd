"""Give a shared sandbox cores of its own. A CPU limit alone lets a neighbour's many processes take turns on them."""

import math
import os
import random
from collections.abc import Iterable
from decimal import Decimal

from sandlot.models.fields import amount
from sandlot_core.resources.causes import Cause
from sandlot_core.resources.objects import Object
from sandlot_operator.statuses import ReconcileError


def free_cores(cpu: str, others: Iterable[Object]) -> list[int]:
    """`others` are the specs of the machines. Sandboxes that each need a part of a core can share one."""
    taken = dict.fromkeys(os.sched_getaffinity(0), Decimal(0))
    for spec in others:
        for core in taken.keys() & spec.get("cores", ()):
            taken[core] += amount(spec["limits"]["cpu"]) / len(spec["cores"])
    count = math.ceil(amount(cpu))
    # At random, so that two gateways on a large machine seldom choose the same.
    cores = sorted(taken, key=lambda core: (taken[core], random.random()))[:count]
    if len(cores) < count or taken[cores[-1]] + amount(cpu) / count > 1:
        raise ReconcileError(Cause.NO_ROOM, f"other shared sandboxes have this machine's {len(taken)} cores.")
    return cores
