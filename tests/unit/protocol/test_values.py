"""The value codec alone: what goes in comes out, and a hostile packet gets a clean error."""

import collections
import dataclasses
import datetime as dt
import decimal
import enum
import fractions
import http
import json
import pathlib
import struct
import subprocess
import sys
import typing
import zoneinfo

import numpy as np
import pandas as pd
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from sandlot import FunctionError, ResultError, SandlotError
from sandlot.functions import replies
from sandlot_protocol.values.encoder import Encoder
from sandlot_protocol.values.packet import Unencodable

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)


@dataclasses.dataclass(frozen=True, slots=True)
class Point:
    x: typing.Any
    y: typing.Any = 0


class Colour(enum.Enum):
    RED = 1
    GREEN = (2, 3)


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Pair(typing.NamedTuple):
    left: typing.Any
    right: typing.Any


class Order(pydantic.BaseModel, extra="allow"):
    item: str = pydantic.Field(alias="Item")
    count: int = 1
    _note: str = "none"


CLASSES = dict(enumerate([Point, Colour, Access, Pair, Order]))


class Numbering(Encoder):
    def name_class(self, cls):
        return [cls.__module__, cls.__qualname__, next((n for n, known in CLASSES.items() if known is cls), None)]


def packed(value):
    encoder = Numbering()
    return b"".join(encoder.packet.pieces({"value": encoder.encode(value)}))


def round_trip(value):
    return replies.read(packed(value), CLASSES).unwrap()


def raw(tree, blobs=b""):
    text = (tree if isinstance(tree, str) else json.dumps(tree)).encode()
    return struct.pack("!3sBQ", b"SLV", 1, len(text)) + text + blobs


def described(value):
    """Types and values all the way down, such that NaN equals itself and 1 differs from True."""
    if isinstance(value, dict):
        return type(value), [(described(key), described(item)) for key, item in value.items()]
    if isinstance(value, set | frozenset):
        return type(value), sorted(repr(described(item)) for item in value)
    if isinstance(value, list | tuple | collections.deque):
        return type(value), [described(item) for item in value]
    if isinstance(value, Point):
        return Point, described(value.x), described(value.y)
    return type(value), hex(value) if type(value) is int else repr(value)


zones = st.sampled_from([None, dt.UTC, dt.timezone(dt.timedelta(minutes=-90)), zoneinfo.ZoneInfo("Europe/Oslo")])
hashables = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.integers(-(10**400), 10**400),
    st.floats(),
    st.text(st.characters()),
    st.binary(),
    st.complex_numbers(),
    st.decimals(allow_nan=False),
    st.fractions(),
    st.uuids(),
    st.dates(),
    st.times(timezones=zones),
    st.datetimes(timezones=zones),
    st.timedeltas(),
    st.sampled_from([*Colour, Access.READ | Access.WRITE, http.HTTPStatus.OK, pathlib.Path("a/b"), range(1, 9, 2)]),
)
values = st.recursive(
    hashables,
    lambda inner: st.one_of(
        st.lists(inner),
        st.lists(inner).map(tuple),
        st.lists(inner).map(collections.deque),
        st.sets(hashables),
        st.frozensets(hashables),
        st.dictionaries(hashables | st.tuples(hashables), inner),
        st.builds(Point, inner, inner),
        st.builds(Pair, inner, inner),
    ),
    max_leaves=12,
)


@seeded
@given(values)
def test_values_keep_their_types(value):
    assert described(round_trip(value)) == described(value)


@pytest.mark.parametrize(
    "value",
    [
        pytest.param(7**20_000, id="huge integer"),
        pytest.param("\ud83d\ude00é" * 40_000, id="long text"),
        "\ud83d\ude00",
        decimal.Decimal("NaN"),
        fractions.Fraction(1, 3),
        bytearray(b"\0"),
        pathlib.PureWindowsPath("C:/a"),
        collections.OrderedDict(b=1, a=2),
        collections.Counter("aab"),
        ["tuple", [1]],
    ],
    ids=ascii,
)
def test_awkward_values_keep_their_types(value):
    assert described(round_trip(value)) == described(value)


def test_a_model_keeps_its_extras_and_knows_what_was_set():
    order = Order(Item="tea", gift=True)
    order._note = "hot"
    back = round_trip(order)
    assert back == order
    assert (back._note, back.gift, back.model_fields_set) == ("hot", True, order.model_fields_set)


@seeded
@given(
    arrays.arrays(
        arrays.scalar_dtypes() | arrays.unicode_string_dtypes() | arrays.array_dtypes(max_size=2),
        arrays.array_shapes(min_dims=0, min_side=0, max_side=3),
    )
)
def test_arrays_keep_their_type_shape_and_bytes(array):
    for given_array in (array, array.T):
        back = round_trip(given_array)
        assert (back.dtype, back.shape, back.tobytes()) == (array.dtype, given_array.shape, given_array.tobytes())
        assert back.flags.writeable


@pytest.mark.parametrize(
    "value",
    [
        np.int64(3),
        np.float32(0.1),
        np.True_,
        np.str_("é"),
        np.datetime64("2020-01-02"),
        pd.NA,
        pd.NaT,
        pd.Timestamp("2020-01-02 03:04:05.000000006", tz="Europe/Oslo"),
        pd.Timedelta(5),
        pd.Period("2020-01"),
        pd.Interval(1, 2),
        np.array([[1], "a", None], object),
        np.ma.array([1, 2], mask=[True, False]),
    ],
    ids=repr,
)
def test_numpy_and_pandas_scalars_keep_their_types(value):
    assert described(round_trip(value)) == described(value)


DAYS = pd.date_range("2020-01-01", periods=3)
FRAME = pd.DataFrame(
    {
        "int": [1, 2, 3],
        "float": [0.5, np.nan, np.inf],
        "text": ["a", None, "c"],
        "string": pd.array(["a", None, "c"], "string"),
        "object": pd.Series([b"x", (1, 2), decimal.Decimal(1)]),
        "object text": pd.Series(["a", "b", "c"], dtype=object),
        "nullable": pd.array([1, None, 3], "Int64"),
        "flag": pd.array([True, None, False], "boolean"),
        "category": pd.Categorical(["a", "b", None], ordered=True),
        "day": DAYS,
        "zoned": DAYS.tz_localize("Asia/Tokyo"),
        "utc": DAYS.tz_localize("UTC"),
        "span": DAYS - DAYS[0],
        "period": DAYS.to_period("D"),
        "bins": pd.cut([1, 5, 9], 2),
    }
)


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.iloc[:0],
        FRAME[[]],
        FRAME[["int", "int"]].set_index(DAYS),
        FRAME.set_index(["text", "int"]),
        FRAME.groupby("text")[["int", "float"]].agg(["sum", "max"]),
        pd.DataFrame(),
    ],
    ids=["every type", "no rows", "no columns", "repeated names", "two levels", "group-by", "empty"],
)
def test_frames_and_series_come_back_equal(frame):
    pd.testing.assert_frame_equal(round_trip(frame), frame)
    for _, series in frame.items():
        pd.testing.assert_series_equal(round_trip(series), series)


def test_a_caller_without_numpy_gets_plain_numbers():
    program = (
        "import sys; sys.modules['numpy'] = None; from sandlot.functions import replies;"
        "print(repr(replies.read(sys.stdin.buffer.read(), {}).unwrap()))"
    )
    data = packed({"a": np.int64(3), "b": np.float64(0.5)})
    assert subprocess.check_output([sys.executable, "-c", program], input=data) == b"{'a': 3, 'b': 0.5}\n"


def test_what_cannot_be_encoded_is_named_by_its_path():
    loop = []
    loop.append(loop)
    with pytest.raises(Unencodable, match=r"\['a'\]\[1\]\.x is of type object"):
        packed({"a": [0, Point(object())]})
    with pytest.raises(Unencodable, match="holds itself"):
        packed(loop)


HUGE_RANGE = ["pandas", "range", {"bounds": ["range", 0, 10**12, 1], "name": None}]
HOSTILE = {
    "empty": b"",
    "pickle": b"\x80\x04\x95\x00\x00\x00\x00\x00\x00\x00\x00cos\nsystem\n.",
    "cut short": packed([b"x" * 100])[:-50],
    "deep JSON": raw("[" * 200_000),
    "deep lists": raw('{"value":' + '["list",[' * 400 + "]]" * 400 + "}"),
    "unknown tag": raw({"value": ["import", "os", "system"]}),
    "call": raw({"value": ["call", ["import", "os", "getpid"]]}),
    "unloaded class": raw({"value": ["record", "dataclass", ["this", "X", None], {}]}),
    "library class": raw({"value": ["record", "dataclass", ["subprocess", "Popen", None], {}]}),
    "library dataclass": raw({"value": ["record", "dataclass", ["sandlot.endpoint", "Endpoint", None], {}]}),
    "false kind": raw({"value": ["record", "model", ["", "", 0], {}]}),
    "method replaced": raw({"value": ["record", "dataclass", ["", "", 0], {"__eq__": 1}]}),
    "bytes reused": raw({"value": ["list", [["bytes", [0, 1000]]] * 1000]}, bytes(1000)),
    "huge array": raw({"value": ["numpy", "plain", [10**12], "<f8", [0, 8]]}, bytes(8)),
    "array of pointers": raw({"value": ["numpy", "plain", [1], "|O", [0, 8]]}, b"A" * 8),
    "huge series": raw({"value": ["pandas", "series", {"index": HUGE_RANGE, "name": None, "data": 0}]}),
    "huge fraction": raw({"value": ["fraction", "1e999999999"]}),
    "zone as a path": raw({"value": ["zone", "../../etc/passwd"]}),
    "colliding keys": raw({"value": ["set", [["int", hex(n * (2**61 - 1))] for n in range(5000)]]}),
    "no account": raw({"exception": {}}),
}


@pytest.mark.parametrize("data", HOSTILE.values(), ids=HOSTILE)
def test_a_hostile_reply_is_a_clean_error(data):
    with pytest.raises(ResultError, match="cannot be read"):
        replies.read(data, CLASSES)
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    "name", [["builtins", "SystemExit"], ["os", "system"], ["sandlot.errors", "AuthenticationError"], ["this", "X"]]
)
def test_a_false_exception_name_cannot_end_or_fool_the_caller(name):
    account = {"classes": [[*name, None]], "message": "m", "args": [], "attributes": {}, "members": []}
    assert type(replies.read(raw({"exception": account, "traceback": ""}), {}).error) is FunctionError


@seeded
@given(st.data())
def test_a_damaged_reply_is_a_value_or_a_clean_error(data):
    damaged = bytearray(packed([FRAME.iloc[:1], Point({1: b"x"}, dt.date.min), Order(Item="a")]))
    for _ in range(data.draw(st.integers(1, 3))):
        damaged[data.draw(st.integers(0, len(damaged) - 1))] = data.draw(st.sampled_from(b'019a",[]-'))
    try:
        outcome = replies.read(damaged, CLASSES)
    except SandlotError as error:
        outcome = error
    assert isinstance(outcome, replies.Reply | ResultError)
