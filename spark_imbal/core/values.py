"""One Python value as a number, a category's word, a time or a vector."""

import math
import re
import reprlib
from collections.abc import Callable, Iterable
from datetime import date, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import cache
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd

from spark_imbal.core.errors import ImbalError

Value = TypeVar("Value")

MISSING_MARKERS = ["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None"]
"""What R, pandas, spreadsheets and databases write for a missing value."""

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_OFFSET = re.compile(r"(?:Z|UTC?|GMT)?(?:([+-])(\d\d?):?(\d\d)?:?(\d\d)?)?")
_EPOCH = datetime(1970, 1, 1)
_SECOND = timedelta(seconds=1)
_PAST_EVERY_LONG = 2**63


class Unreadable(ValueError):
    """A value is not of the wanted kind."""


def read_each(read: Callable[[Any], Value], column: Iterable[Any], name: str, wanted: str) -> list[Value]:
    """Apply one of this module's readers to a column, and name the first value that it cannot read."""
    results = []
    for value in column:
        try:
            results.append(read(value))
        except ImbalError:
            raise
        except (ValueError, ArithmeticError):
            # Beside Unreadable, these are Python's errors for text that is not Unicode and for times past its range.
            raise ImbalError(
                f"Column {name!r} must be {wanted}, but holds the {type(value).__name__} {show(value)}. Convert it."
            ) from None
    return results


def show(value: Any) -> str:
    """A short text of any value, for a message."""
    try:
        return reprlib.repr(value)
    except ValueError:
        # Python will not write a whole number of thousands of digits.
        return "that is too long to show"


def is_missing(value: Any) -> bool:
    if isinstance(value, (float, np.floating, np.datetime64)):
        return bool(value != value)
    if isinstance(value, Decimal):
        return value.is_nan()
    return value is None or value is pd.NA or value is pd.NaT


def find_type(value: Any) -> str:
    """The type of a category's value: text, boolean, whole, float, double, date or time."""
    if isinstance(value, str) or value is None:
        return "text"
    if isinstance(value, (bool, np.bool_)):
        return "boolean"
    if isinstance(value, (datetime, np.datetime64)):
        return "time"
    if isinstance(value, date):
        return "date"
    if isinstance(value, np.float32):
        return "float"
    # A Decimal is never rounded, so it is as exact as a whole number.
    if isinstance(value, (Integral, Decimal)):
        return "whole"
    return "double"


def read_number(value: Any) -> float:
    """NaN for what is missing. Text and booleans are no numbers."""
    if type(value) is float:
        return value
    if is_missing(value):
        return math.nan
    if not isinstance(value, (int, Decimal, Real)) or isinstance(value, (bool, np.timedelta64)):
        raise Unreadable
    try:
        return float(value)
    except OverflowError:
        return -math.inf if value < 0 else math.inf


def read_word(value: Any, zone: str | None = None) -> str | None:
    """A value as Spark casts it to text, but with 7.0 as 7. A time with a zone is told in ``zone``."""
    if isinstance(value, str):
        # This fails for half of a surrogate pair, which JSON can hold and Arrow cannot.
        value.encode()
        return value
    if is_missing(value):
        return None
    if isinstance(value, (bool, np.bool_)):
        return "true" if value else "false"
    if isinstance(value, (datetime, np.datetime64)):
        clock = _read_clock(read_time(value), zone)
        return clock.isoformat(" ", "microseconds").rstrip("0").rstrip(".")
    if isinstance(value, date):
        return value.isoformat()
    double = read_number(value)
    if isinstance(value, Integral) or (abs(double) <= _PAST_EVERY_LONG and _is_long(value)):
        return str(int(value))
    return _write_as_java(double)


def _is_long(number: Any) -> bool:
    return bool(number == int(number)) and abs(int(number)) < _PAST_EVERY_LONG


def _write_as_java(double: float) -> str:
    """Java, and so Spark, writes a double with an exponent unless it is from 0.001 up to ten million."""
    if math.isinf(double):
        return "Infinity" if double > 0 else "-Infinity"
    if 1e-3 <= abs(double) < 1e7:
        return repr(double)
    digits, _, power = np.format_float_scientific(double, trim="0").partition("e")
    return f"{digits}E{int(power)}"


def read_seconds(value: Any, zone: str | None) -> float:
    """The whole seconds since 1970 on the clocks of ``zone``. Without one it is UTC, and fractions are kept."""
    if is_missing(value) or (isinstance(value, str) and value.strip() in ("", *MISSING_MARKERS)):
        return math.nan
    time = read_time(value)
    elapsed = time.replace(tzinfo=None) - _EPOCH + _find_shift(time, zone)
    if zone is None and time.tzinfo:
        return elapsed / _SECOND
    return float(elapsed // _SECOND)


def _read_clock(time: datetime, zone: str | None) -> datetime:
    return time.replace(tzinfo=None) + _find_shift(time, zone)


def _find_shift(time: datetime, zone: str | None) -> timedelta:
    """How far the clocks of ``zone`` are ahead of the time's own clock at that moment."""
    own_offset = time.utcoffset()
    if own_offset is None:
        return timedelta()
    # Python cannot convert a time at the very ends of its range, where no zone changes its offset.
    if time.year == datetime.min.year:
        time = datetime(datetime.min.year + 1, 1, 1, tzinfo=timezone.utc)
    elif time.date() >= date.max - timedelta(days=2):
        time -= timedelta(days=3)
    offset = time.astimezone(find_zone(zone or "UTC")).utcoffset()
    assert offset is not None
    return offset - own_offset


@cache
def find_zone(name: str) -> tzinfo:
    """From a value of ``spark.sql.session.timeZone``: a region, or an offset such as +05:30 or GMT-8."""
    if offset := _OFFSET.fullmatch(name):
        sign, hours, minutes, seconds = offset.groups("0")
        size = timedelta(hours=int(hours), minutes=int(minutes), seconds=int(seconds))
        if sign == "-":
            size = -size
        return timezone(size)
    try:
        return ZoneInfo(name)
    except ZoneInfoNotFoundError:
        raise ImbalError(
            f"The model tells times in the zone {name!r}, which Python does not know. Give times without a zone, as"
            " its clocks show them, or train with spark.sql.session.timeZone set to a region such as America/Chicago."
        ) from None


def read_time(value: Any) -> datetime:
    """From a date, a time of Python, NumPy or pandas, or ISO text."""
    if isinstance(value, str) and _ISO_DATE.match(value.strip()):
        try:
            return datetime.fromisoformat(value.replace("Z", "+00:00"))
        except ValueError:
            # Python 3.10 reads only the forms that it writes, which is also why the Z is spelled out.
            value = pd.Timestamp(pd.to_datetime(value.strip(), format="ISO8601"))
    if isinstance(value, (pd.Timestamp, np.datetime64)):
        return pd.Timestamp(value).to_pydatetime(warn=False)
    if isinstance(value, datetime):
        return value
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day)
    raise Unreadable


class VectorParts(NamedTuple):
    """All three are None for a missing vector."""

    size: int | None
    indices: np.ndarray | None
    """None when it is dense."""
    values: np.ndarray | None


def read_vector(value: Any) -> VectorParts:
    """From a list, a Spark Vector, or the dict that pandas makes of a Vector in a Parquet file."""
    if _is_list(value):
        return VectorParts(len(value), None, _read_doubles(value))
    if is_missing(value):
        return VectorParts(None, None, None)
    parts = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    stored: Any = parts.get("values", parts.get("array"))
    if not _is_list(stored):
        raise Unreadable
    if parts.get("indices") is None:
        return read_vector(stored)
    indices = np.asarray(parts["indices"])
    size = read_number(parts.get("size"))
    are_whole = size.is_integer() and (indices.dtype.kind in "iu" or not indices.size)
    if not are_whole or indices.shape != (len(stored),):
        raise Unreadable
    # The indices must rise, from 0 at the least to below the size.
    if (np.diff([-1, *indices, size]) <= 0).any():
        raise Unreadable
    return VectorParts(int(size), indices.astype(np.int32), _read_doubles(stored))


def _is_list(value: Any) -> bool:
    return isinstance(value, (list, tuple)) or (isinstance(value, np.ndarray) and value.ndim == 1)


def _read_doubles(values: Any) -> np.ndarray:
    if isinstance(values, np.ndarray) and values.dtype.kind in "iuf":
        return values.astype(np.float64, copy=False)
    return np.array([read_number(each) for each in values], dtype=np.float64)
