"""One Python value as a number, a category or a time, read as the SQL of classifiers/features.py reads it."""

import math
import re
from datetime import date, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import cache
from numbers import Integral, Real
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd

from spark_imbal.core.errors import ImbalError

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_OFFSET = re.compile(r"(?:Z|UTC?|GMT)?(?:([+-])(\d\d?):?(\d\d)?:?(\d\d)?)?")
_EPOCH = datetime(1970, 1, 1)


class Unreadable(Exception):
    """Holds a value that is not of the wanted kind."""


def is_missing(value: Any) -> bool:
    if isinstance(value, (float, np.floating, Decimal, np.datetime64)):
        return bool(value != value)
    return value is None or value is pd.NA or value is pd.NaT


def number(value: Any) -> float:
    if type(value) is float:
        return value
    if isinstance(value, (int, Decimal, Real)) and not isinstance(value, (bool, np.timedelta64)):
        try:
            return float(value)
        except OverflowError:
            return -math.inf if value < 0 else math.inf
    if is_missing(value):
        return math.nan
    raise Unreadable(value)


def word(value: Any, zone: tzinfo | None = None) -> str | None:
    """A value as Spark casts it to text, but with 7.0 as 7. An aware time is told in ``zone``, or else its own."""
    if isinstance(value, str):
        return value
    if is_missing(value):
        return None
    if isinstance(value, (bool, np.bool_)):
        return "true" if value else "false"
    if isinstance(value, (date, np.datetime64)):
        return _time_word(pd.Timestamp(value) if isinstance(value, np.datetime64) else value, zone)
    double = number(value)
    if isinstance(value, Integral) or abs(double) < 2**63 and value == int(value):
        return str(int(value))
    return _java_text(double)


def _time_word(value: date, zone: tzinfo | None) -> str:
    if not isinstance(value, datetime):
        return value.isoformat()
    clock = value.astimezone(zone) if value.tzinfo and zone else value
    return clock.replace(tzinfo=None).isoformat(" ", "microseconds").rstrip("0").rstrip(".")


def _java_text(double: float) -> str:
    if math.isinf(double):
        return "Infinity" if double > 0 else "-Infinity"
    if 1e-3 <= abs(double) < 1e7:
        return repr(double)
    digits, _, power = np.format_float_scientific(double, trim="0").partition("e")
    return f"{digits}E{int(power)}"


def seconds(value: Any, zone: str | None = None) -> float:
    """Since 1970, on a wall clock in ``zone`` if there is one. A time without a zone is on that clock already."""
    if is_missing(value):
        return math.nan
    time = _time(value)
    if not time.tzinfo:
        return float(math.trunc((time - _EPOCH).total_seconds()))
    if zone is None:
        return (time - _EPOCH.replace(tzinfo=timezone.utc)).total_seconds()
    return float(math.floor((time.astimezone(zone_named(zone)).replace(tzinfo=None) - _EPOCH).total_seconds()))


@cache
def zone_named(name: str) -> tzinfo:
    """From a value of ``spark.sql.session.timeZone``: a region, or an offset such as +05:30 or GMT-8."""
    if offset := _OFFSET.fullmatch(name):
        hours, minutes, rest = (int(part or 0) for part in offset.groups()[1:])
        return timezone(timedelta(hours=hours, minutes=minutes, seconds=rest) * (-1 if offset[1] == "-" else 1))
    try:
        return ZoneInfo(name)
    except ZoneInfoNotFoundError:
        raise ImbalError(
            f"The model tells times in the zone {name!r}, which Python does not know. Give times without a zone, as"
            " its clocks show them, or train with spark.sql.session.timeZone set to a region such as America/Chicago."
        ) from None


def _time(value: Any) -> datetime:
    if isinstance(value, str) and _ISO_DATE.match(value):
        try:
            return datetime.fromisoformat(value)
        except ValueError:  # Python 3.10 reads only the forms that it writes.
            value = value if pd.isna(time := pd.to_datetime(value, format="ISO8601", errors="coerce")) else time
    if isinstance(value, (pd.Timestamp, np.datetime64)):
        return pd.Timestamp(value).to_pydatetime(warn=False)
    if isinstance(value, datetime):
        return value
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day)
    raise Unreadable(value)


class Vector(NamedTuple):
    size: int | None
    indices: np.ndarray | None
    """None when it is dense."""
    values: np.ndarray | None


def vector(value: Any) -> Vector:
    """From a list, a Spark Vector, or the dict that pandas makes of a Vector in a Parquet file."""
    if isinstance(value, (list, tuple, np.ndarray)):
        return Vector(len(value), None, _doubles(value))
    if is_missing(value):
        return Vector(None, None, None)
    parts = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    stored, size = parts.get("values", parts.get("array")), parts.get("size")
    if not isinstance(stored, (list, tuple, np.ndarray)):
        raise Unreadable(value)
    if parts.get("indices") is None:
        return vector(stored)
    indices, size = np.asarray(parts["indices"]), number(size)
    is_whole = size.is_integer() and (indices.dtype.kind in "iu" or not indices.size)
    if not is_whole or indices.shape != (len(stored),) or (np.diff([-1, *indices, size]) <= 0).any():
        raise Unreadable(value)
    return Vector(int(size), indices.astype(np.int32), _doubles(stored))


def _doubles(values: Any) -> np.ndarray:
    if isinstance(values, np.ndarray) and values.dtype.kind in "iuf" and values.ndim == 1:
        return values.astype(np.float64, copy=False)
    return np.array([number(each) for each in values], dtype=np.float64)
