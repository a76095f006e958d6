"""NumPy arrays, pandas tables and images as plain parts. No pickle, and no dtype that holds a pointer."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from math import inf
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .values import Encoder, Tree

_PLAIN_DTYPE = re.compile(r"[<>|][biufcSUMm]\d+(\[\d*[a-zA-Z]{1,2}\])?")
_EXTENSION_DTYPE = re.compile(r"str|string|boolean|U?Int\d+|Float\d+|period\[[\w-]+\]")


def encode(value: Any, encoder: Encoder) -> Tree | None:
    """None for anything else of those packages, such as a function or a plot."""
    for package, take_apart in (("numpy", _numpy_parts), ("pandas", _pandas_parts), ("PIL.Image", _image_parts)):
        if package in sys.modules and (parts := take_apart(value, sys.modules[package], encoder)):
            room = encoder.room
            if package == "PIL.Image":  # A model may be shown an image, so the host needs it whatever its size.
                encoder.room = inf
            tree = ["array", parts[0], *encoder.each(parts[1:])]
            encoder.room = room if package == "PIL.Image" else encoder.room
            return tree
    return None


def _numpy_parts(value: Any, numpy: Any, encoder: Encoder) -> list[Any] | None:
    if isinstance(value, numpy.generic):
        return ["scalar", numpy.asarray(value)]
    if not isinstance(value, numpy.ndarray):
        return None
    if hasattr(value, "recordmask"):
        return ["masked", value.data, numpy.ma.getmaskarray(value)]
    if value.nbytes > encoder.room:  # Before the copy is made.
        encoder.spend(value.nbytes)
    if names := value.dtype.names:
        return ["records", value.shape, {name: numpy.asarray(value[name]) for name in names}]
    if _PLAIN_DTYPE.fullmatch(value.dtype.str):
        return ["plain", value.shape, value.dtype.str, value.tobytes()]
    return ["objects", value.shape, value.ravel().tolist()]


def _pandas_parts(value: Any, pandas: Any, encoder: Encoder) -> list[Any] | None:
    if value is pandas.NA or value is pandas.NaT:
        return ["missing", value is pandas.NA]
    if isinstance(value, pandas.DataFrame):
        return ["frame", value.index, value.columns, [_cells(column) for _, column in value.items()]]
    if isinstance(value, pandas.Series):
        return ["series", value.index, value.name, _cells(value)]
    if isinstance(value, pandas.RangeIndex):
        return ["index", range(value.start, value.stop, value.step), value.name, None]
    if isinstance(value, pandas.MultiIndex):
        return ["levels", [value.get_level_values(level) for level in range(value.nlevels)]]
    if isinstance(value, pandas.Index):
        return ["index", _cells(value), value.name, getattr(value, "freqstr", None)]
    if isinstance(value, pandas.Timestamp):
        return ["timestamp", value.to_datetime64(), _zone(value.tz)]
    if isinstance(value, pandas.Timedelta):
        return ["timedelta", value.to_timedelta64()]
    if isinstance(value, pandas.Period):
        return ["period", value.ordinal, value.freqstr]
    if isinstance(value, pandas.Interval):
        return ["interval", value.left, value.right, value.closed]
    if isinstance(value, pandas.Categorical):
        return ["categorical", value.codes, value.categories, value.ordered]
    if not isinstance(value, pandas.api.extensions.ExtensionArray):
        return None
    if isinstance(value.dtype, pandas.DatetimeTZDtype):
        return ["zoned", value.tz_convert(None).to_numpy(), _zone(value.tz)]
    if len(value) > encoder.room:
        encoder.spend(len(value))
    return ["extension", value.tolist(), name if _EXTENSION_DTYPE.fullmatch(name := str(value.dtype)) else None]


def _cells(column: Any) -> Any:
    return column.to_numpy() if isinstance(column.dtype, sys.modules["numpy"].dtype) else column.array


def _zone(zone: Any) -> Any:
    """A zone of the standard library for one of pytz."""
    from zoneinfo import ZoneInfo

    return ZoneInfo(name) if (name := getattr(zone, "zone", None)) else zone


def _image_parts(value: Any, module: Any, encoder: Encoder) -> list[Any] | None:
    if not isinstance(value, module.Image):
        return None
    image = value.to_raw() if hasattr(value, "to_raw") else value  # An agent framework's wrapper holds no pixels.
    image = image.convert("RGBA") if image.mode in ("P", "PA") else image
    return ["image", image.mode, image.size, image.tobytes()]


def _numpy() -> Any:
    import numpy

    return numpy


def _pandas() -> Any:
    import pandas  # type: ignore[import-untyped,unused-ignore]

    return pandas


def _plain(shape: tuple[int, ...], dtype: str, data: bytes) -> Any:
    if not _PLAIN_DTYPE.fullmatch(dtype):
        raise ValueError(f"{dtype!r} is not a plain dtype")
    return _numpy().frombuffer(data, dtype).reshape(shape).copy()


def _objects(shape: tuple[int, ...], items: list[Any]) -> Any:
    return _numpy().fromiter(_sized(items), object, len(items)).reshape(shape)


def _records(shape: tuple[int, ...], columns: dict[str, Any]) -> Any:
    if not columns or any(column.shape[: len(shape)] != shape for column in columns.values()):
        raise ValueError("the fields do not have the array's shape")
    array = _numpy().empty(
        shape, [(name, column.dtype, column.shape[len(shape) :]) for name, column in columns.items()]
    )
    for name, column in columns.items():
        array[name] = column
    return array


def _sized(cells: Any) -> Any:
    """Cells that were really sent. pandas would spread a scalar or a range over any amount of memory."""
    kinds = (list, _numpy().ndarray, _pandas().api.extensions.ExtensionArray) if type(cells) is not list else list
    if not isinstance(cells, kinds) or getattr(cells, "ndim", 1) != 1:
        raise ValueError(f"a {type(cells).__name__} is not a column")
    return cells


def _labels(index: Any) -> Any:
    if not isinstance(index, _pandas().Index):
        raise ValueError(f"a {type(index).__name__} is not an index")
    return index


def _series(index: Any, name: Any, cells: Any) -> Any:
    return _pandas().Series(_sized(cells), _labels(index), cells.dtype, name, copy=False)


def _frame(index: Any, names: Any, columns: list[Any]) -> Any:
    rows = _pandas().RangeIndex(len(_labels(index)))
    frame = _pandas().DataFrame({number: _series(rows, None, cells) for number, cells in enumerate(columns)}, rows)
    frame.index, frame.columns = index, _labels(names)
    return frame


def _index(cells: Any, name: Any, frequency: str | None) -> Any:
    if isinstance(cells, range):
        return _pandas().RangeIndex(cells, name=name)
    index = _pandas().Index(_sized(cells), cells.dtype, name=name, tupleize_cols=False)
    return type(index)(index, freq=frequency) if frequency and index.dtype.kind in "mM" else index


def _levels(levels: list[Any]) -> Any:
    for level in levels:
        _stored(level)
    return _pandas().MultiIndex.from_arrays(levels)


def _stored(index: Any) -> Any:
    if isinstance(_labels(index), _pandas().RangeIndex) and len(index) > 10_000_000:
        raise ValueError("the range is too long")
    return index


def _in_zone(moments: Any, zone: Any) -> Any:
    from datetime import tzinfo

    if not isinstance(zone, tzinfo | None):  # pandas would take a name, and read the file of that name.
        raise ValueError(f"a {type(zone).__name__} is not a time zone")
    return moments if zone is None else moments.tz_localize("UTC").tz_convert(zone)


def _extension(items: list[Any], dtype: str | None) -> Any:
    if dtype is not None and not _EXTENSION_DTYPE.fullmatch(dtype):
        raise ValueError(f"{dtype!r} is not a known dtype")
    return _pandas().array(_sized(items), dtype)


def _image(mode: str, size: tuple[int, int], data: bytes) -> Any:
    from PIL import Image

    if not 0 <= max(size[0], 1) * max(size[1], 1) <= 8 * len(data) + 8:
        raise ValueError("the image has too few pixels for its size")
    return Image.frombytes(mode, size, data)


MAKERS: dict[str, Callable[..., Any]] = {
    "plain": _plain,
    "objects": _objects,
    "records": _records,
    "scalar": lambda array: _numpy().ndarray.__getitem__(array, ()),
    "masked": lambda data, mask: _numpy().ma.array(_numpy().ndarray.view(data), mask=_numpy().ndarray.view(mask)),
    "missing": lambda is_na: _pandas().NA if is_na else _pandas().NaT,
    "frame": _frame,
    "series": _series,
    "index": _index,
    "levels": _levels,
    "timestamp": lambda moment, zone: _in_zone(_pandas().Timestamp(moment), zone),
    "timedelta": lambda span: _pandas().Timedelta(span),
    "period": lambda ordinal, frequency: _pandas().Period(ordinal=ordinal, freq=frequency),
    "interval": lambda left, right, closed: _pandas().Interval(left, right, closed),
    "categorical": lambda codes, names, ordered: _pandas().Categorical.from_codes(
        _sized(codes), _stored(names), ordered
    ),
    "zoned": lambda moments, zone: _in_zone(_pandas().array(_sized(moments)), zone),
    "extension": _extension,
    "image": _image,
}
