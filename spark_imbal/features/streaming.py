"""Adding history to a stream, through a store.

A micro-batch is first written to the store, and then each of its rows reads its past. So its rows see each other as
they do in a table. An event's id makes the writing safe to repeat, so Spark has no state to keep.
"""

from collections.abc import Mapping
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from spark_imbal.core.errors import ImbalError
from spark_imbal.core.platform import is_connect, read_setting
from spark_imbal.core.schema import require_columns
from spark_imbal.core.stages.history import HistoryColumn
from spark_imbal.core.values import is_missing
from spark_imbal.engine.frames import Batches, map_batches
from spark_imbal.engine.naming import inner_names, rename_columns
from spark_imbal.engine.portable import cast_to, find_stand_ins
from spark_imbal.features.attaching import make_field
from spark_imbal.features.history import require_free_names
from spark_imbal.features.log import list_event_columns, read_events
from spark_imbal.serving.history.database import is_url
from spark_imbal.serving.history.live import LivePast
from spark_imbal.serving.history.plan import HistoryPlan
from spark_imbal.serving.history.store import Store
from spark_imbal.serving.rows import Request

_TASKS_ON_CONNECT = 8
"""Connect does not say how many cores it has. Spark's usual 200 tasks would make every micro-batch take seconds."""


def attach_stored_history(stream: DataFrame, plan: HistoryPlan, store: Store) -> DataFrame:
    """The stream with its history. The stages before the ``History`` have been applied to it."""
    history = plan.history
    id_column = _require_id(stream, plan)
    read_events(stream, history)  # This refuses columns that are absent, or of the wrong type.
    require_free_names(stream, history.columns)
    _require_reachable(stream.sparkSession, store)
    columns = LivePast(plan, store).columns

    own = stream.columns
    read = {*list_event_columns(history), *(each.column for step in plan.makers for each in step.inputs)}
    places = {name: place for place, name in enumerate(own) if name in read}
    names = [*own, *(each.name for each in columns)]
    inner = inner_names(names)
    added = dict(zip(inner[len(own) :], columns))

    frame = rename_columns(stream, inner[: len(own)])
    stand_ins = find_stand_ins(frame.schema.fields)
    originals = {name: frame.schema[name].dataType for name in stand_ins}
    frame = cast_to(frame, stand_ins)
    fields = [*frame.schema, *(make_field(name, each, history) for name, each in added.items())]

    # No task after a shuffle starts until all those before it have ended. Nor does Spark move a later filter ahead of
    # mapInArrow, as it would ahead of a UDF, so a row that is filtered out still counts as an event.
    written = map_batches(frame, partial(_write_events, plan, store, places, id_column), frame.schema)
    written = written.repartition(_count_tasks(stream.sparkSession))
    measured = map_batches(written, partial(_add_columns, plan, store, places, added), T.StructType(fields))
    return rename_columns(cast_to(measured, originals), names)


def _write_events(plan: HistoryPlan, store: Store, places: dict[str, int], id_column: str, batches: Batches) -> Batches:
    """Give the rows to the store, and pass them on. ``places`` says where a batch has the columns that are read."""
    past = LivePast(plan, store)
    for batch in batches:
        request = _to_request(batch, places)
        if any(is_missing(each) or not str(each).strip() for each in request.get_column(id_column)):
            raise ImbalError(
                f"Column {id_column!r} is null or blank in a row of the stream, which would count twice if its"
                " micro-batch ran again. Give each row an id, or filter such rows out."
            )
        past.observe(request, key=None)
        yield batch


def _add_columns(
    plan: HistoryPlan, store: Store, places: dict[str, int], added: dict[str, HistoryColumn], batches: Batches
) -> Batches:
    """The rows with the ``added`` columns, from their past in the store."""
    past = LivePast(plan, store)
    for batch in batches:
        request = _to_request(batch, places)
        past.run(request)
        found = past.collect_columns(request)
        table = pa.Table.from_batches([batch])
        for name, each in added.items():
            table = table.append_column(name, pa.array(found[each.name], from_pandas=True))
        yield from table.to_batches()


def _to_request(batch: pa.RecordBatch, places: Mapping[str, int]) -> Request:
    """As Python's values, because pandas would round a long code that has a null beside it."""
    read = pa.RecordBatch.from_arrays([batch.column(place) for place in places.values()], names=list(places))
    return Request(read.to_pylist())


def _require_id(stream: DataFrame, plan: HistoryPlan) -> str:
    name = plan.history.idCol
    if not name:
        raise ImbalError(
            "Spark runs a micro-batch again after a failure, and its events would then count twice, because the"
            " model's History has no idCol.",
            fix="Fit it with idCol, or with --id on the command line.",
        )
    require_columns(stream, [name], "idCol")
    return name


def _require_reachable(spark: SparkSession, store: Store) -> None:
    # A platform that hides its master is a cluster.
    if not is_url(store._database.address) and not read_setting(spark, "spark.master").startswith("local"):
        raise ImbalError(
            f"The history store {store._database.name} is a file on this machine, which executors on others cannot"
            " share, even through a network file system.",
            fix="Fill a store at redis://host:port, or run Spark with a local master.",
        )


def _count_tasks(spark: SparkSession) -> int:
    if is_connect(spark):
        return int(read_setting(spark, "spark.default.parallelism", str(_TASKS_ON_CONNECT)))
    return spark.sparkContext.defaultParallelism
