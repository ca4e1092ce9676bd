"""The value codec, given trees in which parts of good values have changed places."""

import dataclasses
import datetime as dt
import decimal
import enum
import fractions
import json
import pathlib
import uuid
from collections import Counter, defaultdict, deque

import numpy as np
import pandas as pd
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandlot import ResultError
from sandlot.functions import replies
from sandlot_protocol.values.encoder import Encoder
from support.fuzzing import ANY_JSON, fuzz
from support.mocks.guest import replaced


@dataclasses.dataclass
class Point:
    x: object


class Access(enum.Flag):
    READ = 1


class Order(pydantic.BaseModel, extra="allow"):
    item: str


CLASSES = dict(enumerate([Point, Access, Order]))


class Numbering(Encoder):
    def name_class(self, cls):
        return [cls.__module__, cls.__qualname__, list(CLASSES.values()).index(cls)]


DAYS = pd.date_range("2020-01-01", periods=2, tz="Europe/Oslo")
VALUES = [
    *(Point(b"x"), Access.READ, Order(item="a"), {1: {2}}, deque([1j], 2), Counter("a"), defaultdict(list), range(3)),
    *(dt.datetime(2020, 1, 1, tzinfo=dt.UTC), decimal.Decimal(1), fractions.Fraction(1, 2), uuid.UUID(int=1)),
    *(pathlib.Path("a"), np.int8(1), np.ma.array([1]), np.zeros(1, "i1,U1"), np.array([None]), pd.Period("2020")),
    *(pd.DataFrame({"a": pd.array([1, None]), "b": pd.Categorical(["a", "b"])}, DAYS), DAYS[0], pd.Interval(1, 2)),
    *(pd.interval_range(0, 2), pd.MultiIndex.from_tuples([(1, "a")]), pd.Series(["a"], dtype="string")),
]
ENCODER = Numbering()
ACCOUNT = {
    "classes": [["builtins", "OSError", None]],
    "message": "m",
    "args": [1],
    "attributes": {"a": 1},
    "members": [],
}
TREES = json.loads(json.dumps([{"value": ENCODER.encode(value)} for value in VALUES]))
TREES.append({"exception": ACCOUNT, "traceback": ""})


def places(tree, path=()):
    yield path, tree
    if isinstance(tree, dict | list):
        for step, part in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from places(part, (*path, step))


def read(tree):
    return replies.read(b"".join(ENCODER.packet.pieces(tree)), CLASSES)


SPOTS = [(tree, path) for tree in TREES for path, _ in places(tree)]
PARTS = [part for tree in TREES for _, part in places(tree) if isinstance(part, list)]


def test_the_trees_are_good_before_they_are_changed():
    assert [type(read(tree).value) for tree in TREES[:-1]] == list(map(type, VALUES))


@fuzz
@given(st.sampled_from(SPOTS), st.sampled_from(PARTS) | ANY_JSON)
def test_a_tree_with_a_foreign_part_is_a_value_or_a_clean_error(spot, part):
    try:
        outcome = read(replaced(*spot, part))
    except ResultError as error:
        outcome = error
    assert isinstance(outcome, replies.Reply) or str(outcome).isprintable()


# A few bytes each, which stand for far more if they are ever listed or converted.
RANGE = ["range", 0, 100_000, 1]
INDEX = ["pandas", "range", {"bounds": RANGE, "name": None}]
MODEL = {"item": "a", "<extra>": None, "<private>": None}


@pytest.mark.parametrize(
    "tree",
    [
        ["numpy", "masked", RANGE, False],
        ["numpy", "fields", [100_000], {"a": INDEX}, {}],
        ["pandas", "intervals", {"left": INDEX, "right": INDEX, "closed": "left"}],
        ["record", "model", ["", "", 2], {**MODEL, "<set>": RANGE}],
        ["record", "enum", ["", "", 1], {"value": ["decimal", "1e0"]}],
    ],
    ids=["masked array", "array's field", "intervals", "model's fields", "flag as a power of ten"],
)
def test_a_short_description_is_never_expanded(tree):
    with pytest.raises(ResultError):
        read({"value": tree})
