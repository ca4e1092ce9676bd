"""pandas' frames, series, indexes and scalars, column by column, so that the two sides may differ in version."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from sandlot_protocol.values.arrays import load
from sandlot_protocol.values.interfaces import ValueDecoder, ValueEncoder
from sandlot_protocol.values.packet import Tree, Undecodable

_NULLABLE = r"U?Int(8|16|32|64)|Float(32|64)|boolean"
_FREQUENCY = r"-?\d{0,9}[A-Za-z]{1,4}(-[A-Z]{3})?"


def encode(encoder: ValueEncoder, value: Any) -> Tree:
    parts = _taken_apart(load("pandas"), encoder, value)
    return parts and ["pandas", parts[0], encoder.attributes(parts[1])]


def _taken_apart(pd: Any, encoder: ValueEncoder, value: Any) -> tuple[str, dict[str, Any]] | None:
    if isinstance(value, pd.DataFrame):
        data = [_values(pd, column) for _, column in value.items()]
        return "frame", {"index": value.index, "columns": value.columns, "data": data}
    if isinstance(value, pd.Series):
        return "series", {"index": value.index, "name": value.name, "data": _values(pd, value)}
    if isinstance(value, pd.RangeIndex):
        return "range", {"bounds": range(value.start, value.stop, value.step), "name": value.name}
    if isinstance(value, pd.MultiIndex):
        return "levels", {"levels": list(value.levels), "codes": list(value.codes), "names": list(value.names)}
    if isinstance(value, pd.Index):
        frequency = value.freqstr if isinstance(value, pd.DatetimeIndex | pd.TimedeltaIndex) else None
        return "index", {"data": _values(pd, value), "name": value.name, "frequency": frequency}
    if isinstance(value, pd.api.extensions.ExtensionArray):
        return _extension(pd, encoder, value)
    if value is pd.NA or value is pd.NaT:
        return "missing", {"is_time": value is pd.NaT}
    if isinstance(value, pd.Timestamp):
        return "timestamp", {"moment": value.to_datetime64(), "zone": _zone(encoder, value.tz)}
    if isinstance(value, pd.Timedelta):
        return "timedelta", {"span": value.to_timedelta64()}
    if isinstance(value, pd.Period):
        return "period", {"ordinal": value.ordinal, "frequency": value.freqstr}
    if isinstance(value, pd.Interval):
        return "interval", {"left": value.left, "right": value.right, "closed": value.closed}
    return None


def _values(pd: Any, column: Any) -> Any:
    return column.array if isinstance(column.dtype, pd.api.extensions.ExtensionDtype) else column.to_numpy()


def _zone(encoder: ValueEncoder, zone: Any) -> Any:
    tree = encoder.zone(zone)
    return tree and (tree[1] if tree[0] == "zone" else zone.utcoffset(None))


def _extension(pd: Any, encoder: ValueEncoder, array: Any) -> tuple[str, dict[str, Any]] | None:
    kind = array.dtype
    if isinstance(kind, pd.CategoricalDtype):
        return "categorical", {"codes": array.codes, "categories": array.categories, "ordered": bool(array.ordered)}
    if isinstance(kind, pd.DatetimeTZDtype):
        return "zoned", {"moments": array.tz_convert(None).to_numpy(), "zone": _zone(encoder, kind.tz)}
    if isinstance(kind, pd.PeriodDtype):
        return "periods", {"ordinals": array.asi8, "frequency": array.freqstr}
    if isinstance(kind, pd.IntervalDtype):
        return "intervals", {"left": array.left, "right": array.right, "closed": array.closed}
    if isinstance(kind, pd.StringDtype):
        return "strings", {"items": array.to_numpy(object, na_value=None), "nullable": kind.na_value is pd.NA}
    if re.fullmatch(_NULLABLE, str(kind)):
        filled = array.to_numpy(kind.numpy_dtype, na_value=kind.numpy_dtype.type(0))
        return "nullable", {"items": filled, "mask": array.isna(), "kind": str(kind)}
    # Arrow's and sparse types arrive as numpy's, or as objects.
    return "dense", {"items": array.to_numpy()}


def decode(decoder: ValueDecoder, form: str, trees: dict[str, Tree]) -> Any:
    return _BUILDERS[form](load("pandas"), **decoder.attributes(trees))


def _checked(pattern: str, text: str) -> str:
    if not re.fullmatch(pattern, text):
        raise Undecodable(f"it holds the unexpected {ascii(text)[:40]}")
    return text


def _column(pd: Any, data: Any, index: Any = None) -> Any:
    """pandas would repeat a scalar, or list a range, to any length that a reply named."""
    is_array = isinstance(data, load("numpy").ndarray | pd.api.extensions.ExtensionArray) and data.ndim == 1
    if not is_array or (index is not None and not (isinstance(index, pd.Index) and len(index) == len(data))):
        raise Undecodable("a column is not an array as long as its index")
    return data


def _index(pd: Any, index: Any) -> Any:
    if not isinstance(index, pd.Index):
        raise Undecodable("an index is of another type")
    return index


def _series(pd: Any, index: Any, name: Any, data: Any) -> Any:
    return pd.Series(_column(pd, data, index), index=index, name=name, dtype=data.dtype, copy=False)


def _frame(pd: Any, index: Any, columns: Any, data: list[Any]) -> Any:
    rows = pd.RangeIndex(len(_index(pd, index)))
    frame = pd.DataFrame(
        {place: _series(pd, rows, None, column) for place, column in enumerate(data)}, rows, copy=False
    )
    frame.index, frame.columns = index, _index(pd, columns)
    return frame


def _plain_index(pd: Any, data: Any, name: Any, frequency: str | None) -> Any:
    index = pd.Index(_column(pd, data), dtype=data.dtype, name=name, tupleize_cols=False)
    if frequency and re.fullmatch(_FREQUENCY, frequency):
        try:
            index.freq = frequency
        except ValueError:
            return index  # The other side's pandas spells it differently.
    return index


def _short(pd: Any, index: Any) -> Any:
    if isinstance(_index(pd, index), pd.RangeIndex) and len(index) > 2**24:
        raise Undecodable("it holds an index that is too long")
    return index


def _listed(pd: Any, index: Any) -> Any:
    if isinstance(_index(pd, index), pd.RangeIndex):
        raise Undecodable("it holds a range in place of an index's values")
    return index


def _localized(moments: Any, zone: Any) -> Any:
    if zone is None:
        return moments
    if isinstance(zone, str):
        zone = _checked(r"(?!dateutil)[A-Za-z0-9_+/-]{1,64}", zone)
    else:
        zone = load("datetime").timezone(zone)
    return moments.tz_localize("UTC").tz_convert(zone)


def _strings(pd: Any, items: Any, nullable: bool) -> Any:
    if nullable or int(pd.__version__.partition(".")[0]) >= 3:
        return pd.array(_column(pd, items), dtype="string" if nullable else "str")
    items[pd.isna(_column(pd, items))] = float("nan")
    return items


def _nullable(pd: Any, items: Any, mask: Any, kind: str) -> Any:
    return pd.api.types.pandas_dtype(_checked(_NULLABLE, kind)).construct_array_type()(items, mask)


_BUILDERS: dict[str, Callable[..., Any]] = {
    "frame": _frame,
    "series": _series,
    "index": _plain_index,
    "range": lambda pd, bounds, name: pd.RangeIndex.from_range(bounds, name=name),
    "levels": lambda pd, levels, codes, names: pd.MultiIndex(
        [_short(pd, level) for level in levels], [_column(pd, part) for part in codes], names=names[: len(levels)]
    ),
    "missing": lambda pd, is_time: pd.NaT if is_time else pd.NA,
    "timestamp": lambda pd, moment, zone: _localized(pd.Timestamp(moment), zone),
    "timedelta": lambda pd, span: pd.Timedelta(span),
    "period": lambda pd, ordinal, frequency: pd.Period(ordinal=ordinal, freq=_checked(_FREQUENCY, frequency)),
    "interval": lambda pd, left, right, closed: pd.Interval(left, right, closed),
    "categorical": lambda pd, codes, categories, ordered: pd.Categorical.from_codes(
        _column(pd, codes), _short(pd, categories), ordered
    ),
    "zoned": lambda pd, moments, zone: _localized(pd.DatetimeIndex(_column(pd, moments)), zone).array,
    "periods": lambda pd, ordinals, frequency: pd.arrays.PeriodArray(
        _column(pd, ordinals), dtype=pd.PeriodDtype(_checked(_FREQUENCY, frequency))
    ),
    "intervals": lambda pd, left, right, closed: pd.arrays.IntervalArray.from_arrays(
        _listed(pd, left), _listed(pd, right), closed
    ),
    "strings": _strings,
    "nullable": _nullable,
    "dense": lambda pd, items: items,
}
