"""A shipped function does what it would have done here."""

import abc
import collections
import contextlib
import dataclasses
import enum
import functools
import logging
import os.path
import re
import threading
import typing
import xml.etree.ElementTree
from math import sqrt as sq
from random import Random, randint
from urllib.parse import urlparse

import numpy as np
import pydantic
import pytest

from sandlot import ResultError, ShippingError, sandboxed
from support import shapes
from support.shapes import area

RATE = 2
NOTHING = None
WORD = re.compile(r"\w+", re.ASCII)
LOCK = threading.Lock()
LOG = logging.getLogger("example")
SEEN = []
shadowed = "global"
T = typing.TypeVar("T")


@pytest.fixture(scope="module")
def remote(local_gateway):
    """Nothing here depends on the fleet; test_calls.py runs on both."""
    with local_gateway.create() as box:
        yield sandboxed(sandbox=box)


def doubled(function):
    @functools.wraps(function)
    def wrapper(*args):
        return RATE * function(*args)

    return wrapper


@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@contextlib.contextmanager
def noting(name):
    SEEN.append(name)
    yield
    SEEN.append("done")


def is_even(n):
    return n == 0 or is_odd(n - 1)


def is_odd(n):
    return n != 0 and is_even(n - 1)


class Size(enum.IntEnum):
    SMALL = 1
    LARGE = 2


@dataclasses.dataclass
class Item:
    name: str
    size: Size = Size.SMALL
    tags: list[str] = dataclasses.field(default_factory=list)
    made: typing.ClassVar[int] = 0

    def price(self):
        return RATE * self.size + DISCOUNT.size


DISCOUNT = Item("discount", Size.LARGE)


class Shape(abc.ABC, typing.Generic[T]):
    limit = 1

    @abc.abstractmethod
    def sides(self): ...

    @classmethod
    def square(cls):
        return Square(4)

    class Options:
        depth = 3


class Square(Shape[int]):
    def __init__(self, sides):
        super().__init__()
        self.__sides = sides

    def sides(self):
        return self.__sides


class Line(pydantic.BaseModel):
    count: int

    @pydantic.field_validator("count")
    @classmethod
    def scale(cls, count):
        return count * RATE


class Invoice(pydantic.BaseModel):
    lines: list[Line]


Span = collections.namedtuple("Span", "start end", defaults=[9])


def uses_imports():
    tag = xml.etree.ElementTree.fromstring("<a/>").tag
    return sq(9), urlparse("http://h/p").path, os.path.join("a", "b"), tag, randint(1, 1), int(np.arange(4).sum())


def uses_odd_globals():
    return NOTHING, WORD.findall("a é b"), LOG.name


def uses_defaults_and_annotations(scale: Size = RATE, *, item: "Item" = DISCOUNT, lock: LOCK = None) -> Item:
    return Item(item.name * scale)


def uses_helpers():
    with noting("block"):
        return fibonacci(80), fibonacci.cache_info().currsize > 0, is_even(10), SEEN[-1:]


def uses_classes():
    return Item("a").price(), Shape.square().sides(), Shape.Options.depth, Span(1), dataclasses.asdict(DISCOUNT)


def uses_own_modules():
    from support.shapes import perimeter

    return area(2), shapes.UNIT, perimeter(2)


def imports_inside_try():
    try:
        import no_such_module
    except ImportError:
        no_such_module = "absent"
    return no_such_module


def has_odd_text():
    text = """
  kept é
as it is"""
    return text, [lambda: 1, lambda: RATE][1]()


@pytest.mark.parametrize(
    "function",
    [
        uses_imports,
        uses_odd_globals,
        uses_defaults_and_annotations,
        uses_helpers,
        uses_classes,
        uses_own_modules,
        imports_inside_try,
        has_odd_text,
        *(lambda: RATE + 1, lambda: (lambda: RATE * 5)()),
        functools.partial(fibonacci, 10),
        Square(5).sides,
        doubled(doubled(lambda: 1)),
    ],
)
def test_it_returns_what_it_returns_here(remote, function):
    there = remote(function)()
    assert there == function()
    assert repr(there) == repr(function())


def test_decorators_apply_below_and_above(remote):
    @doubled
    @remote
    @doubled
    def stacked(n):
        return n

    assert stacked(1) == 4
    assert remote(lambda: stacked(1))() == 4


def test_a_library_decorator_applies(local_gateway, remote):
    size = 7

    @functools.lru_cache(maxsize=size)
    def cached():
        return cached.cache_info().maxsize

    assert remote(cached)() == 7


def test_values_are_copied_at_each_call(remote, monkeypatch):
    extra = 1
    read = remote(lambda: (RATE, extra, Shape.limit))
    assert read() == (2, 1, 1)
    monkeypatch.setitem(globals(), "RATE", 5)
    monkeypatch.setattr(Shape, "limit", 8)
    extra = 3
    assert read() == (5, 3, 8)


def read_shadowed():
    return shadowed


def test_a_closure_variable_beats_a_global_of_its_name(remote):
    shadowed = "closure"
    assert remote(lambda: (shadowed, read_shadowed()))() == ("closure", "global")


def test_nonlocal_is_shared_there_and_unchanged_here(remote):
    count = 0

    def bump():
        nonlocal count
        count += 1

    @remote
    def twice():
        bump()
        bump()
        assert count == 2
        return count

    assert (twice(), count) == (2, 0)


def test_local_classes_go_and_come_back(remote):
    start = 10

    class Kind(enum.Enum):
        A = start

    @dataclasses.dataclass
    class Box:
        kind: Kind
        size: int = start

        def grown(self):
            return Box(self.kind, self.size + start)

    assert remote(lambda box: [box.grown()])(Box(Kind.A)) == [Box(Kind.A, 20)]


def test_a_method_can_be_sandboxed(local_gateway):
    class Grader:
        def __init__(self, bonus):
            self.bonus = bonus

        @sandboxed(**local_gateway.access)
        def grade(self, score):
            return score + self.bonus

    assert Grader(1).grade(2) == 3


def test_models_are_validated_once(remote):
    invoice = Invoice(lines=[Line(count=1)])
    back = remote(lambda given: Invoice(lines=[*given.lines, Line(count=5)]))(invoice)
    assert [line.count for line in back.lines] == [2, 10]
    assert type(back.lines[0]) is Line


def test_objects_and_functions_can_be_arguments(remote):
    assert remote(lambda shape, key, dice: key(shape.sides(), dice.random()))(Square(3), max, Random(1)) == 3


def test_a_library_that_the_sandbox_lacks_fails_only_when_used(remote):
    @remote
    def maybe(use):
        return pytest.approx(1) if use else "unused"

    assert maybe(False) == "unused"
    with pytest.raises(ModuleNotFoundError, match="pytest"):
        maybe(True)


def guarded():
    with LOCK:
        return 1


def test_what_cannot_be_shipped_is_refused_by_name_before_sending():
    nowhere = sandboxed(url="http://127.0.0.1:1", api_key="unused")
    with pytest.raises(ShippingError, match=r"guarded -> LOCK is of type _thread\.lock"):
        nowhere(lambda: guarded())()
    with open(__file__) as file, pytest.raises(ShippingError, match=r"argument 1\['log'\] is of type _io"):
        nowhere(len)({"log": file})
    with pytest.raises(ShippingError, match="has no source"):
        nowhere(eval("lambda: 1"))()
    with pytest.raises(ShippingError, match="generator"):
        nowhere(noting.__wrapped__)("a")


def test_a_result_that_cannot_come_back_is_named(remote):
    with pytest.raises(ResultError, match=r"result\['shape'\] is of type .*Square"):
        remote(lambda: {"shape": Square(1)})()


class Outer:
    class Inner:
        value = 7


class Box(pydantic.BaseModel, typing.Generic[T]):
    item: T


class Words(list):
    pass


Level = enum.Enum("Level", {"LOW": 1, "HIGH": 2})


def square(number):
    return number * number


cached_square = functools.lru_cache(maxsize=3)(square)


def test_nested_generic_and_made_classes_are_sent(remote):
    @remote
    def use(inner, box, level, words):
        return inner.value, box.item, type(box).__name__, level is Level.HIGH, type(words).__name__, words[0]

    assert use(Outer.Inner(), Box[int](item=1), Level.HIGH, Words(["a"])) == (7, 1, "Box[int]", True, "Words", "a")


def test_a_function_that_was_cached_after_its_definition_is_cached_there_too(remote):
    assert remote(lambda: (cached_square(3), cached_square(3), tuple(cached_square.cache_info())))() == (
        9,
        9,
        (1, 1, 3, 1),
    )


def test_a_library_that_the_sandbox_lacks_is_false_until_it_is_used(remote):
    assert remote(lambda: bool(pytest))() is False
    with pytest.raises(ModuleNotFoundError, match="pytest"):
        remote(lambda: pytest.approx(1))()


def test_an_exception_keeps_its_notes(remote):
    @remote
    def fail():
        error = ValueError("no")
        error.add_note("a note")
        raise error

    with pytest.raises(ValueError, match="no") as raised:
        fail()
    assert "a note" in raised.value.__notes__
