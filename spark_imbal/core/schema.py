"""Reading a DataFrame's schema: names, kinds of column, and what counts as a feature."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_imbal.core.errors import ImbalError, hint, listed
from spark_imbal.core.limits import LIMITS

TEXT = (T.StringType, T.CharType, T.VarcharType)
TIMES = (T.DateType, T.TimestampType, T.TimestampNTZType)


def quote_name(name: str) -> str:
    """A name between backticks. In the text of an expression, use ``sql_for_column``."""
    return "`" + name.replace("`", "``") + "`"


def sql_for_column(name: str) -> str:
    """A column in the text of an SQL expression."""
    if "${" not in name:
        return quote_name(name)
    # Spark replaces ${env:HOME} and its like before it parses, even between backticks. Bytes hide the name from that.
    return f"identifier(string(x'{quote_name(name).encode().hex()}'))"


def column(name: str) -> Column:
    return F.col(quote_name(name))


def fields_of(df: DataFrame, names: Iterable[str]) -> list[T.StructField]:
    """The fields of these names. For many, this is quicker than ``df.schema[name]``, which searches from the start."""
    fields = {field.name: field for field in df.schema}
    return [fields[name] for name in names]


def require_columns(df: DataFrame, names: Iterable[str | None], role: str) -> None:
    if not hasattr(df, "sparkSession"):
        raise ImbalError(f"Expected a Spark DataFrame, but got {type(df).__name__}. Use spark.createDataFrame first.")
    columns = Counter(df.columns)
    for name in names:
        if name is not None and name not in columns:
            raise ImbalError(
                f"There is no column {name!r} for {role}.{hint(name, columns)} The table has {listed(df.columns, 30)}."
            )
        if name is not None and columns[name] > 1:
            raise ImbalError(f"The table has several columns named {name!r}. Rename or drop all but one.")


def require_numeric(df: DataFrame, names: Iterable[str | None], role: str) -> None:
    for name in filter(None, names):
        require_columns(df, [name], role)
        kind = df.schema[name].dataType
        if not isinstance(kind, T.NumericType):
            raise ImbalError(f"Column {name!r} for {role} must be numeric, but is {kind.simpleString()}. Cast it.")


def require_free(df: DataFrame, outputs: dict[str, str | None]) -> None:
    """``outputs`` maps each setting to the column that it would write."""
    taken = {name.lower() for name in df.columns}
    for setting, name in outputs.items():
        if name and name.lower() in taken:
            raise ImbalError(
                f"The output column {name!r} already exists. Rename it, or set {setting} to another name.",
                setting=setting,
            )
        taken.add((name or "").lower())


def is_vector_type(kind: T.DataType) -> bool:
    # Every worker imports this file, and would spend half a second compiling pyspark.ml from Spark's archive.
    from pyspark.ml.linalg import VectorUDT

    return isinstance(kind, VectorUDT) or (
        isinstance(kind, T.ArrayType) and isinstance(kind.elementType, T.NumericType)
    )


def vector_parts(vector: Column, kind: T.DataType) -> tuple[Column, Column, Column]:
    """The length of a Vector or array, its indices (null when it is dense) and its stored values."""
    if isinstance(kind, T.ArrayType):
        return F.array_size(vector), F.lit(None).cast("array<int>"), vector.cast("array<double>")
    parts = F.unwrap_udt(vector)
    is_sparse = parts["type"] == 0
    size = F.when(is_sparse, parts["size"]).otherwise(F.array_size(parts["values"]))
    return size, F.when(is_sparse, parts["indices"]), parts["values"]


def is_plain_type(kind: T.DataType) -> bool:
    return isinstance(kind, (T.NumericType, T.BooleanType, *TEXT, *TIMES))


def is_feature_type(kind: T.DataType) -> bool:
    return is_plain_type(kind) or is_vector_type(kind)


@dataclass(frozen=True)
class FeatureColumns:
    """The features under the user's names, as far as the schema tells."""

    numeric: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    order: tuple[str, ...] = ()
    vector: str | None = None
    slot_names: tuple[tuple[int, str], ...] = ()
    slot_values: tuple[tuple[int, list[str]], ...] = ()
    nominal_slots: tuple[int, ...] = ()
    binary_slots: tuple[int, ...] = ()


def feature_columns(
    df: DataFrame, inputs: list[str] | None, vector: str, categorical: list[str] | None, label: str, key: str | None
) -> FeatureColumns:
    """The features that inputCols, or else featuresCol, names. The id column ``key`` is never one."""
    if inputs is None and vector not in df.columns:
        raise ImbalError(
            f"There is no column {vector!r} for featuresCol.{hint(vector, df.columns)} Name the feature columns"
            f" with inputCols, or a Vector column with featuresCol. The table has {listed(df.columns, 30)}."
        )
    if inputs is None:
        inputs = [vector]
    categorical = categorical or []
    names = [name for name in inputs if name != key]
    require_columns(df, names, "inputCols")
    if label in names:
        raise ImbalError(f"The label {label!r} is among the features. Take it out of inputCols.")
    if not 0 < len(names) <= LIMITS.feature_columns:
        raise ImbalError(f"inputCols names {len(names):,} features; give from 1 to {LIMITS.feature_columns:,}.")
    fields = fields_of(df, names)
    if len(fields) == 1 and is_vector_type(fields[0].dataType):
        return _read_slots(fields[0], categorical)
    for field in fields:
        _require_plain_feature(field)
    _require_among(categorical, names)
    categories = [
        field.name
        for field in fields
        if isinstance(field.dataType, (T.BooleanType, *TEXT))
        or field.name in categorical
        or field.metadata.get("ml_attr", {}).get("type") in ("nominal", "binary")
    ]
    return FeatureColumns(tuple(name for name in names if name not in categories), tuple(categories), tuple(names))


def _require_plain_feature(field: T.StructField) -> None:
    if is_plain_type(field.dataType):
        return
    found = f"Column {field.name!r} is {field.dataType.simpleString()}, and cannot be one of inputCols."
    if is_vector_type(field.dataType):
        raise ImbalError(f"{found} Join the features with VectorAssembler.")
    raise ImbalError(f"{found} Leave it out.")


def _read_slots(field: T.StructField, categorical: list[str]) -> FeatureColumns:
    """The features of one vector, from what MLlib's transformers record about its slots."""
    attributes = field.metadata.get("ml_attr", {}).get("attrs", {})
    names = {slot["idx"]: slot["name"] for slots in attributes.values() for slot in slots if "name" in slot}
    _require_among(categorical, list(names.values()))
    nominal = {slot["idx"] for slot in attributes.get("nominal", [])}
    nominal |= {slot for slot, name in names.items() if name in categorical}
    binary = {slot["idx"] for slot in attributes.get("binary", [])} - nominal
    return FeatureColumns(
        order=(field.name,),
        vector=field.name,
        slot_names=tuple(names.items()),
        slot_values=tuple((slot["idx"], slot.get("vals", [])) for slot in attributes.get("nominal", [])),
        nominal_slots=tuple(sorted(nominal)),
        binary_slots=tuple(sorted(binary)),
    )


def _require_among(categorical: list[str], features: list[str]) -> None:
    for name in categorical:
        if name not in features:
            raise ImbalError(f"categoricalCols names {name!r}, which is not a feature.{hint(name, features)}")
