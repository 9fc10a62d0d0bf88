"""Running a fitted stage on a table. Only the columns that it reads go through Python."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_type

from spark_imbal.core.cost_columns import guard_amounts
from spark_imbal.core.held import Held
from spark_imbal.core.inputs import Amount, Input, Score, select_score
from spark_imbal.core.label_columns import class_tag, pick, tagged_classes, write_tag
from spark_imbal.core.labels import Label, list_predictions
from spark_imbal.core.platform import warn_if_unsupported
from spark_imbal.core.schema import column, is_vector_type, require_columns, require_free
from spark_imbal.core.servable import Arithmetic, Formula, Output, Servable, Settings
from spark_imbal.engine.delivery import deliver, read_inputs, to_scores
from spark_imbal.engine.workers import lighten_worker
from spark_imbal.kernels import arrays

Compute = Callable[[list[pa.Array]], np.ndarray]
"""From a batch of some columns to a row of numbers for each of its rows."""

Result = Column | list[Column]
"""One of the results of a stage's ``apply``. A matrix is a list, with a column for each class."""

_MATRIX_KINDS = ("probabilities", "raw", "score")


def apply_stage(df: DataFrame, stage: Servable, settings: Settings, role: str = "the model's features") -> DataFrame:
    """The table with the stage's outputs added or replaced. ``role`` says what its inputs are, if one is absent."""
    inputs = stage.inputs()
    outputs = stage.outputs(settings)
    if isinstance(df, Held):
        return _apply_to_held(df, stage, outputs, role)
    delivery = deliver(df, inputs, role)
    guard = _check_values(df, inputs)
    sent = [guard(delivery.columns[0]), *delivery.columns[1:]]
    if isinstance(stage, Formula) and stage.runs_in_jvm:
        # NaN would pass every threshold, because Spark takes it to be above all numbers.
        values = [F.nanvl(value, F.lit(None).cast("double")) for value in sent]
        return write_outputs(df, outputs, dict(enumerate(stage.compute(values, make_arithmetic()))))

    read = delivery.read
    layout = _lay_out(outputs)

    def start() -> Callable[[list[pa.Array]], pd.DataFrame]:
        return lambda batch: _to_frame(stage.apply(read(batch)), layout)

    if any(isinstance(each, Score) for each in inputs):
        df = fence_off(df)
    held = free_name(df, "imbal_result")
    schema = ", ".join(f"{name} {kind}" for fields in layout.values() for name, kind in fields.items())
    called = _call_python(df, held, sent, start, schema)
    results: dict[int, Result] = {}
    for output in outputs:
        parts = [column(held)[name] for name in layout[output.result]]
        results[output.result] = parts if output.kind in _MATRIX_KINDS else parts[0]
    return write_outputs(called, outputs, results).drop(held)


def _apply_to_held(held: Held, stage: Servable, outputs: Sequence[Output], role: str) -> Held:
    inputs = stage.inputs()
    values = read_inputs(held, inputs, role)
    for wanted, value in zip(inputs, values, strict=True):
        if isinstance(wanted, Amount):
            wanted.check(value)
        elif isinstance(wanted, Score) and wanted.checks_range and (faults := np.sum((value < 0) | (value > 1))):
            raise wanted.make_range_error(f"{faults:,} rows")
    results = stage.apply(values)
    for output in outputs:
        written = _to_array(output, results[output.result])
        kind = VectorUDT() if pa.types.is_struct(written.type) else from_arrow_type(written.type)
        metadata = write_tag(output.tag) if output.tag else None
        held = held.with_column(T.StructField(output.column, kind, metadata=metadata), written)
    return held


def _to_array(output: Output, result: Any) -> pa.Array:
    """What ``_to_column`` gives, of a result in this process."""
    if output.kind == "category":
        return result
    result = np.asarray(result, dtype=np.float64)
    if output.kind == "number":
        return pa.array(result, from_pandas=True)
    assert output.tag is not None
    if output.kind == "decision":
        places = pa.array(result, from_pandas=True).cast(pa.int32())
        return pa.array(list_predictions(output.tag.classes)).take(places)
    if output.kind == "score" and output.tag.positive is not None:
        return pa.array(result[:, output.tag.positive], from_pandas=True)
    is_sparse = np.zeros(len(result), dtype=bool)
    return arrays.vectors(result, is_sparse, np.isnan(result[:, 0]), to_arrow_type(VectorUDT.sqlType()))


def fence_off(df: DataFrame) -> DataFrame:
    """The same table, behind a step that the optimiser does not merge with others. Filters still pass it.

    Spark 4 writes one Python call out again at each mention of its result in the next. After a classifier, a calibrator
    and a decision among three classes, that made tens of thousands of copies, and took minutes to plan.
    """
    name = free_name(df, "imbal_fence")
    return df.select("*", F.explode(F.array(F.lit(0))).alias(name)).drop(name)


def make_arithmetic() -> Arithmetic:
    """For Spark's columns, in which what is missing is null."""

    def where(condition: Column, then: Any, otherwise: Any) -> Column:
        return F.when(condition, then).otherwise(otherwise)

    def place_of_least(columns: list[Column]) -> Column:
        return F.array_position(F.array(*columns), F.least(*columns)) - 1

    return Arithmetic(F.lit(None), F.isnull, where, place_of_least)


def write_outputs(df: DataFrame, outputs: Sequence[Output], results: Mapping[int, Result]) -> DataFrame:
    """Add or replace each output's column. ``results`` are keyed by their places in what ``apply`` returns."""
    written = {}
    for output in outputs:
        value = _to_column(output, results[output.result])
        if output.tag is None:
            written[output.column] = value.alias(output.column)
        else:
            written[output.column] = value.alias(output.column, metadata=write_tag(output.tag))
    return _put_columns(df, written)


def _to_column(output: Output, result: Result) -> Column:
    if isinstance(result, list):
        assert output.tag is not None
        if output.kind == "score" and output.tag.positive is not None:
            return result[output.tag.positive]
        return F.when(result[0].isNotNull(), array_to_vector(F.array(*result)))
    if output.kind == "decision":
        assert output.tag is not None
        return pick(result.cast("int"), output.tag.classes)
    return result


def _check_values(df: DataFrame, inputs: Sequence[Input]) -> Callable[[Column], Column]:
    """Check a table's costs and foreign scores at once. The function that is returned checks a stream's rows."""
    amounts = [each.column for each in inputs if isinstance(each, Amount)]
    scores = {each.column: each for each in inputs if isinstance(each, Score) and each.checks_range}
    refusals = []
    for name, score in scores.items():
        # Spark ML's vectors of probabilities are in range, and to check them would be to score the table twice.
        if is_vector_type(df.schema[name].dataType):
            continue
        is_outside = ~column(name).between(0, 1) & ~F.isnan(column(name).cast("double"))
        if df.isStreaming:
            refusals.append((is_outside, str(score.make_range_error("a row of the stream"))))
        elif faults := df.where(is_outside).count():
            raise score.make_range_error(f"{faults:,} rows")

    def guard(value: Column) -> Column:
        for is_refused, message in refusals:
            value = F.when(is_refused, F.raise_error(message)).otherwise(value)
        return guard_amounts(df, amounts, "costs", value)

    return guard


def _lay_out(outputs: Sequence[Output]) -> dict[int, dict[str, str]]:
    """For each result, the names and types of the fields that bring it back from Python.

    A matrix gets a field for each class, because separate columns cross pandas much faster than a list for each row.
    """
    layout = {}
    for output in outputs:
        if output.kind in _MATRIX_KINDS:
            assert output.tag is not None
            places = range(len(output.tag.classes))
            layout[output.result] = {f"r{output.result}_{place}": "double" for place in places}
        elif output.kind == "category":
            layout[output.result] = {f"r{output.result}": "string"}
        else:
            layout[output.result] = {f"r{output.result}": "double"}
    return layout


def _to_frame(results: list[Any], layout: dict[int, dict[str, str]]) -> pd.DataFrame:
    columns: dict[str, np.ndarray] = {}
    for place, fields in layout.items():
        result = results[place]
        if isinstance(result, pa.Array):
            parts = [result.to_numpy(zero_copy_only=False)]
        else:
            parts = list(np.asarray(result, dtype=np.float64).reshape(len(result), len(fields)).T)
        columns.update(zip(fields, parts))
    return pd.DataFrame(columns)


def _call_python(
    df: DataFrame,
    name: str,
    inputs: Sequence[Column],
    start: Callable[[], Callable[[list[pa.Array]], pd.DataFrame]],
    schema: str,
) -> DataFrame:
    """Add a struct with the fields of ``schema``. ``start`` runs once in each task, and makes the batches' function.

    The call gets a column of its own, because Connect would send the model again with each mention of it.
    """
    warn_if_unsupported(df.sparkSession)

    def imbal_compute(batches: Iterator[tuple[pd.Series, ...]]) -> Iterator[pd.DataFrame]:
        lighten_worker()
        compute = start()
        for batch in batches:
            parts = batch if isinstance(batch, tuple) else [batch]
            yield compute([pa.Array.from_pandas(part) for part in parts])

    return df.withColumn(name, F.pandas_udf(imbal_compute, schema)(*inputs))  # type: ignore[call-overload]


def with_computed(
    df: DataFrame, name: str, inputs: Sequence[Column], start: Callable[[], Compute], width: int | None
) -> DataFrame:
    """Add an array of doubles. ``start`` runs once in each task. Give the array's ``width`` if it is short."""

    def start_on_frames() -> Callable[[list[pa.Array]], pd.DataFrame]:
        compute = start()
        if width is None:
            return lambda batch: pd.DataFrame({"v": list(compute(batch).astype(np.float64))})
        return lambda batch: pd.DataFrame(compute(batch)).add_prefix("v")

    if width is None:
        called = _call_python(df, name, inputs, start_on_frames, "v array<double>")
        return called.withColumn(name, column(name)["v"])
    fields = [f"v{place}" for place in range(width)]
    called = _call_python(df, name, inputs, start_on_frames, ", ".join(f"{field} double" for field in fields))
    return called.withColumn(name, F.array(*[column(name)[field] for field in fields]))


def free_name(df: DataFrame, name: str) -> str:
    """``name``, with as many underscores after it as make it differ from all of the table's columns."""
    taken = {each.lower() for each in df.columns}
    while name.lower() in taken:
        name += "_"
    return name


def with_tagged(
    df: DataFrame,
    columns: Mapping[str, Column],
    classes: list[Label],
    positive: Label | None,
    calibrated: bool | None = None,
) -> DataFrame:
    """Add or replace columns, with metadata that tells later stages which class is which."""
    tag = class_tag(classes, positive, calibrated)
    return _put_columns(df, {name: value.alias(name, metadata=tag) for name, value in columns.items()})


def _put_columns(df: DataFrame, columns: Mapping[str, Column]) -> DataFrame:
    """A column that the table has already is replaced in its place. The others come last."""
    present = df.columns
    added = [value for name, value in columns.items() if name not in present]
    if len(added) == len(columns):
        return df.select("*", *added)
    kept = [columns.get(name, column(name)) for name in present]
    return df.select(*kept, *added)


def score_values(df: DataFrame, name: str) -> Column:
    """A column of scores as a double, or as an array of doubles if it holds vectors."""
    require_columns(df, [name], "scoreCol")
    return to_scores(df.schema[name])


def score_at(values: Column, is_vector: bool, slot: int | None) -> Column:
    """One class's score from ``score_values``, as a ``Score`` input reads it."""
    if slot is None:
        return F.lit(0.0)
    return select_score(values, is_vector, slot)


def classifier_output(df: DataFrame, score: str, probability: str, score_is_given: bool) -> str:
    """The column in which an earlier classifier, ours or another, left its scores."""
    classes, _ = tagged_classes(df, score)
    if classes or (score_is_given and score in df.columns):
        return score
    for name in (probability, "rawPrediction"):
        if name in df.columns:
            require_free(df, {"scoreCol": score})
            return name
    require_columns(df, [score], f"scoreCol, nor {probability!r} for probabilityCol")
    return score
