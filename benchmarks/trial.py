"""One row's measuring: the contestants take turns, and every answer is checked."""

import random
import reprlib
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack
from typing import Self, TypeVar

from benchmarks.environment import Environment
from benchmarks.waiting import wait_for_quiet

T = TypeVar("T")
Python = Callable[[str], str]
"""Runs code and gives what it printed. It raises if the code fails."""
Attempt = Callable[[], float]
"""Does the work once, checks its answer, and gives the seconds that count."""


class WrongAnswer(Exception):
    pass


class Trial:
    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.answers = 0
        self.noisy_turns = 0
        self._counting = threading.Lock()
        self._kept = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._kept.close()

    def keep(self, resource: AbstractContextManager[T]) -> T:
        """Until the row ends."""
        return self._kept.enter_context(resource)

    def size(self, full: T, short: T) -> T:
        return short if self.environment.short else full

    def check(self, answer: object, expected: object, what: str = "The answer") -> None:
        if answer != expected:
            raise WrongAnswer(f"{what} is {reprlib.repr(answer)}, and should be {reprlib.repr(expected)}.")
        with self._counting:
            self.answers += 1

    def settle(self, patience: float = 6) -> None:
        """So that no contestant pays for what the last one left running."""
        if not self.environment.short:
            self.environment.wait_for_pods()
            self.noisy_turns += not wait_for_quiet(patience)

    def take_turns(
        self,
        contestants: Mapping[str, Attempt],
        *,
        rounds: int,
        calls: int = 1,
        pause: float = 0,
        lead_in: bool = False,
    ) -> dict[str, list[float]]:
        """Each one's times in milliseconds. A turn is `calls` attempts, `pause` seconds apart.

        With `lead_in`, a turn opens with an attempt that is not counted, so that none that is counted follows a
        longer rest than `pause`.
        """
        if self.environment.short:
            rounds, calls, pause, lead_in = 1, 1, 0, False
        names = list(contestants)
        times: dict[str, list[float]] = {name: [] for name in names}
        for number in range(rounds):
            first = number % len(names)
            for name in names[first:] + names[:first]:
                self.settle()
                if lead_in:
                    contestants[name]()
                for _ in range(calls):
                    time.sleep(pause)
                    times[name].append(1000 * contestants[name]())
        return times

    def call(self, python: Python, code: str = "print({a} * {b})") -> Attempt:
        """`code` prints the product of two numbers, which differ each time."""

        def attempt() -> float:
            a, b = factors()
            seconds, printed = timed(lambda: python(code.format(a=a, b=b)))
            self.check(printed, f"{a * b}\n")
            return seconds

        return attempt

    def first_result(self, start: Callable[[], AbstractContextManager[Python]]) -> Attempt:
        """From asking for a sandbox to its first answer. Deleting it is not counted."""

        def attempt() -> float:
            began = time.perf_counter()
            with start() as python:
                self.call(python)()
                return time.perf_counter() - began

        return attempt


def factors() -> tuple[int, int]:
    return random.randrange(2, 10**6), random.randrange(2, 10**6)


def timed(work: Callable[[], T]) -> tuple[float, T]:
    began = time.perf_counter()
    outcome = work()
    return time.perf_counter() - began, outcome
