"""What a soak does, worked out from its seed before it starts. No I/O."""

import itertools
import random
from dataclasses import dataclass, field
from enum import StrEnum


class Kind(StrEnum):
    CREATE = "create"
    CALL = "call"
    STREAM = "streamed call"
    EXECUTION = "Execution"
    DELETE = "delete"


class Fault(StrEnum):
    OPERATOR = "operator"
    GATEWAY = "gateway"
    PROXY = "proxy"
    PODS = "sandbox pod"
    API_SERVER = "API server"
    UPGRADE = "helm upgrade"


# The faults of a step are injected together. The next step does not wait for an operator to take over.
Steps = tuple[tuple[Fault, ...], ...]

FULL_OPERATIONS, SHORT_OPERATIONS = 1000, 120
_COMBINED_FAULTS: Steps = ((Fault.OPERATOR, Fault.GATEWAY, Fault.PROXY, Fault.PODS), (Fault.API_SERVER,))
_UPGRADE: Steps = ((Fault.UPGRADE,),)
_OPERATIONS_PER_CYCLE = 500
# About how long each fault has an effect, so that a round's traffic can be spread over it.
_EFFECT_SECONDS = dict.fromkeys(Fault, 6) | {Fault.OPERATOR: 15, Fault.UPGRADE: 15}
_RESIDENTS, _VICTIMS = 3, 2
# Several calls, so that each gateway is likely to carry one.
_HELD = (Kind.CALL, Kind.STREAM, Kind.EXECUTION) * 2
_WARM_UP_SHARE, _STEADY_SHARE, _VISIT_SHARE = 0.2, 0.45, 0.06


@dataclass(frozen=True)
class Run:
    id: str
    kind: Kind
    sandbox: str
    shell: bool
    seconds: float


@dataclass(frozen=True)
class Visit:
    """A sandbox that is created, used and deleted."""

    sandbox: str
    runs: list[Run]


@dataclass(frozen=True)
class Victim:
    """A sandbox whose pod is killed after one run has ended, and while the others are in flight."""

    sandbox: str
    earlier: Run
    doomed: list[Run]


Traffic = list[Run | Visit]


@dataclass
class Round:
    steps: Steps
    # These start before the first fault, and may not end until the cluster has recovered from the last.
    held: list[Run]
    victims: list[Victim]
    traffic: Traffic = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return sum(max(_EFFECT_SECONDS[fault] for fault in step) for step in self.steps)


@dataclass(frozen=True)
class Plan:
    operations: int
    seed: int
    short: bool
    residents: list[str]
    rounds: list[Round]
    warm_up: Traffic
    steady: Traffic


def make_plan(operations: int, seed: int, *, short: bool) -> Plan:
    planner = _Planner(seed)
    cycles = max(1, operations // _OPERATIONS_PER_CYCLE)
    schedule = [_COMBINED_FAULTS, _UPGRADE] if short else [steps for _ in range(cycles) for steps in planner.cycle()]
    rounds = [planner.round(steps) for steps in schedule]
    fixed = 2 * _RESIDENTS + sum(
        len(each.held) + sum(3 + len(victim.doomed) for victim in each.victims) for each in rounds
    )
    if operations < (least := fixed + 12 * len(rounds)):
        raise ValueError(f"this form needs at least {least} operations")
    free = operations - fixed
    warm_up, steady = int(free * _WARM_UP_SHARE), int(free * _STEADY_SHARE)
    share, extra = divmod(free - warm_up - steady, len(rounds))
    for index, each in enumerate(rounds):
        each.traffic = planner.traffic(share + (index < extra))
    return Plan(operations, seed, short, planner.residents, rounds, planner.traffic(warm_up), planner.traffic(steady))


def size_of(traffic: Traffic) -> int:
    return sum(2 + len(item.runs) if isinstance(item, Visit) else 1 for item in traffic)


class _Planner:
    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)
        self._numbers = itertools.count()
        self.residents = [self._name("resident") for _ in range(_RESIDENTS)]

    def cycle(self) -> list[Steps]:
        """The upgrade comes last, because new pods start with no crash back-off."""
        alone: list[Steps] = [((fault,),) for fault in Fault if fault != Fault.UPGRADE]
        self._random.shuffle(alone)
        return [*alone, _COMBINED_FAULTS, _UPGRADE]

    def round(self, steps: Steps) -> Round:
        held = [self._run(self._random.choice(self.residents), kind) for kind in _HELD]
        kills_pods = any(Fault.PODS in step for step in steps)
        return Round(steps, held, [self._victim() for _ in range(_VICTIMS * kills_pods)])

    def traffic(self, operations: int) -> Traffic:
        names = [self._name("visit") for _ in range(max(1, round(operations * _VISIT_SHARE)))]
        items: Traffic = [Visit(name, [self._run(name)]) for name in names]
        items += [self._run(self._random.choice(self.residents)) for _ in range(operations - size_of(items))]
        self._random.shuffle(items)
        return items

    def _victim(self) -> Victim:
        name = self._name("victim")
        doomed = [self._run(name, kind) for kind in (Kind.EXECUTION, Kind.EXECUTION, Kind.STREAM)]
        return Victim(name, self._run(name, Kind.EXECUTION), doomed)

    def _run(self, sandbox: str, kind: Kind | None = None) -> Run:
        kind = kind or self._random.choice((Kind.CALL, Kind.STREAM, Kind.EXECUTION))
        seconds = self._random.choices((0, 0.3, 2), weights=(7, 2, 1))[0]
        return Run(self._name("run"), kind, sandbox, self._random.random() < 0.3, seconds)

    def _name(self, stem: str) -> str:
        return f"{stem}-{next(self._numbers)}"
