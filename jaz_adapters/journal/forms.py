"""Types whose values are not held in attributes: how each is taken apart, and put together again."""

from __future__ import annotations

import base64
import datetime
import re
import struct
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

from ..history import History
from .responses import httpx_parts, httpx_response, requests_parts, requests_response


class Form(NamedTuple):
    parts: Callable[[Any], Sequence[Any]]
    build: Callable[..., Any]


def form_name(kind: type) -> str:
    return f"{kind.__module__.partition('.')[0]}.{kind.__name__}"


def _made_by(module: str, name: str) -> Callable[..., Any]:
    return lambda *parts: getattr(import_module(module), name)(*parts)


def _text(value: object) -> list[str]:
    return [str(value)]


def _base64(value: Any) -> list[str]:
    return [base64.b64encode(value).decode()]


def _moment(kind: Any) -> Form:
    return Form(
        lambda value: [value.replace(tzinfo=None).isoformat(), value.tzinfo, value.fold],
        lambda text, zone, fold: kind.fromisoformat(text).replace(tzinfo=zone, fold=fold),
    )


def _ndarray_parts(array: Any) -> list[Any]:
    from numpy.lib.format import dtype_to_descr

    cells = array.ravel().tolist() if array.dtype.hasobject else array.tobytes()
    return [dtype_to_descr(array.dtype), array.shape, cells]


def _ndarray(description: Any, shape: tuple[int, ...], cells: Any) -> Any:
    import numpy

    dtype = numpy.lib.format.descr_to_dtype(description)
    if isinstance(cells, bytes):
        return numpy.frombuffer(cells, dtype).reshape(shape).copy()
    return numpy.fromiter(cells, dtype, len(cells)).reshape(shape)


def _column_parts(column: Any) -> list[Any]:
    """The cells of a Series or an Index."""
    import numpy

    dtype = column.dtype
    if isinstance(dtype, numpy.dtype):
        return [None, column.to_numpy()]
    if dtype.name == "category":
        return ["category", (column.array.codes, dtype.categories, dtype.ordered)]
    return [str(dtype), column.tolist()]


def _column(dtype: str | None, cells: Any) -> Any:
    import pandas  # type: ignore[import-untyped, unused-ignore]

    if dtype == "category":
        return pandas.Categorical.from_codes(*cells)
    return cells if dtype is None else pandas.array(cells, dtype=dtype)


def _index(column: list[Any], name: Any, frequency: str | None) -> Any:
    cells = _column(*column)
    index = import_module("pandas").Index(cells, dtype=cells.dtype, name=name)
    return type(index)(index, freq=frequency) if frequency else index


def _series(column: list[Any], index: Any = None, name: Any = None) -> Any:
    cells = _column(*column)
    return import_module("pandas").Series(cells, index=index, dtype=cells.dtype, name=name)


def _frame(columns: list[Any], names: Any, index: Any) -> Any:
    series = {number: _series(column) for number, column in enumerate(columns)}
    frame = import_module("pandas").DataFrame(series, index=range(len(index)))
    frame.columns, frame.index = names, index
    return frame


def _timestamp(moment: Any, zone: Any) -> Any:
    timestamp = import_module("pandas").Timestamp(moment)
    return timestamp if zone is None else timestamp.tz_localize("UTC").tz_convert(zone)


def _row(names: list[str], cells: tuple[Any, ...]) -> Any:
    import sqlite3

    columns = ", ".join('NULL AS "{}"'.format(name.replace('"', '""')) for name in names)
    with closing(sqlite3.connect(":memory:")) as connection:
        return sqlite3.Row(connection.execute(f"SELECT {columns}"), cells)


_INDEX = Form(lambda index: [_column_parts(index), index.name, getattr(index, "freqstr", None)], _index)
INHERITED = ("numpy.generic", "pandas.ExtensionArray")
"""The forms that serve for subclasses too."""

FORMS: dict[str, Form] = {
    "builtins.int": Form(lambda number: [hex(number)], lambda text: int(text, 16)),
    # JSON has one NaN, and an array's digest tells them apart.
    "builtins.float": Form(lambda nan: [struct.pack("<d", nan)], lambda bits: struct.unpack("<d", bits)[0]),
    "builtins.complex": Form(lambda number: [number.real, number.imag], complex),
    "builtins.bytes": Form(_base64, base64.b64decode),
    "builtins.bytearray": Form(_base64, lambda text: bytearray(base64.b64decode(text))),
    "builtins.range": Form(lambda span: [span.start, span.stop, span.step], range),
    "builtins.slice": Form(lambda span: [span.start, span.stop, span.step], slice),
    "builtins.ellipsis": Form(lambda _: [], lambda: ...),
    "datetime.datetime": _moment(datetime.datetime),
    "datetime.time": _moment(datetime.time),
    "datetime.date": Form(_text, datetime.date.fromisoformat),
    "datetime.timedelta": Form(lambda span: [span.days, span.seconds, span.microseconds], datetime.timedelta),
    "datetime.timezone": Form(lambda zone: zone.__getinitargs__(), datetime.timezone),
    "pydantic_core.TzInfo": Form(
        lambda zone: [zone.utcoffset(None).total_seconds()], _made_by("pydantic_core", "TzInfo")
    ),
    "zoneinfo.ZoneInfo": Form(lambda zone: [zone.key], _made_by("zoneinfo", "ZoneInfo")),
    **{f"dateutil.{name}": Form(lambda _: [], _made_by("dateutil.tz", name)) for name in ("tzutc", "tzlocal")},
    "dateutil.tzoffset": Form(
        lambda zone: [zone.tzname(None), zone.utcoffset(None)], _made_by("dateutil.tz", "tzoffset")
    ),
    "pytz.UTC": Form(lambda _: ["UTC"], _made_by("pytz", "timezone")),
    **{
        f"{module}.{name}": Form(lambda fields: fields.__reduce__()[1], _made_by(module, name))
        for module, name in (("time", "struct_time"), ("os", "stat_result"))
    },
    "decimal.Decimal": Form(_text, _made_by("decimal", "Decimal")),
    "fractions.Fraction": Form(lambda ratio: ratio.as_integer_ratio(), _made_by("fractions", "Fraction")),
    "uuid.UUID": Form(_text, _made_by("uuid", "UUID")),
    "re.Pattern": Form(lambda pattern: [pattern.pattern, pattern.flags], re.compile),
    "array.array": Form(lambda array: [array.typecode, array.tolist()], _made_by("array", "array")),
    "pydantic_core.Url": Form(_text, _made_by("pydantic_core", "Url")),
    **{
        f"pathlib.{name}": Form(_text, _made_by("pathlib", name))
        for name in ("PosixPath", "WindowsPath", "PurePosixPath", "PureWindowsPath")
    },
    "sqlite3.Row": Form(lambda row: [row.keys(), tuple(row)], _row),
    **{f"{name}.Response": Form(httpx_parts, partial(httpx_response, name)) for name in ("httpx", "httpx2")},
    "requests.Response": Form(requests_parts, requests_response),
    "jaz_adapters.History": Form(lambda history: [list(history)], History),
    "numpy.ndarray": Form(_ndarray_parts, _ndarray),
    "numpy.generic": Form(lambda scalar: [import_module("numpy").asarray(scalar)], lambda array: array[()]),
    "pandas.DataFrame": Form(
        lambda frame: [[_column_parts(column) for _, column in frame.items()], frame.columns, frame.index], _frame
    ),
    "pandas.ExtensionArray": Form(
        lambda cells: _column_parts(import_module("pandas").Series(cells)),
        lambda *column: _series(list(column)).array,
    ),
    "pandas.Series": Form(lambda series: [_column_parts(series), series.index, series.name], _series),
    **{f"pandas.{name}Index": _INDEX for name in ("", "Datetime", "Timedelta", "Categorical", "Period", "Interval")},
    "pandas.RangeIndex": Form(
        lambda index: [index.start, index.stop, index.step, index.name],
        lambda *span: import_module("pandas").RangeIndex(*span[:3], name=span[3]),
    ),
    "pandas.MultiIndex": Form(
        lambda index: [list(index.levels), list(index.codes), None, list(index.names)], _made_by("pandas", "MultiIndex")
    ),
    "pandas.Timestamp": Form(lambda moment: [moment.to_datetime64(), moment.tzinfo], _timestamp),
    "pandas.Timedelta": Form(lambda span: [span.to_timedelta64()], _made_by("pandas", "Timedelta")),
    "pandas.Period": Form(lambda period: [str(period), period.freqstr], _made_by("pandas", "Period")),
    "pandas.Interval": Form(lambda span: [span.left, span.right, span.closed], _made_by("pandas", "Interval")),
    "pandas.NAType": Form(lambda _: [], lambda: import_module("pandas").NA),
    "pandas.NaTType": Form(lambda _: [], lambda: import_module("pandas").NaT),
}
