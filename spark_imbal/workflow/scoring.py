"""Scoring rows whose past is in another table, or in a store."""

import os
import re

from pyspark import ml
from pyspark.sql import DataFrame

from spark_imbal.core.errors import ImbalError
from spark_imbal.core.facts import open_stages
from spark_imbal.core.persistence import FittedStage
from spark_imbal.core.schema import require_columns
from spark_imbal.features.history import HistoryModel
from spark_imbal.features.streaming import attach_stored_history
from spark_imbal.serving.history.plan import HistoryPlan
from spark_imbal.serving.history.store import Store
from spark_imbal.serving.stages import flatten_stages, record_stages
from spark_imbal.serving.steps import plan_steps


def score(
    model: ml.Transformer,
    df: DataFrame,
    events: DataFrame | None = None,
    history: str | os.PathLike[str] | Store | None = None,
) -> DataFrame:
    """Score a table with its history from a log, or a stream with its history from a store.

    Parameters
    ----------
    model : Transformer
        A fitted pipeline, or any one fitted stage.
    df : DataFrame
        The rows to score.
    events : DataFrame, optional
        The log, with its labels where they are known. It may hold the rows of ``df`` or stop before them: rows of
        ``df`` that are later than all of it count as events too. Only as much of it is read as the windows need.
        Without it, ``df`` must be the whole log.
    history : str, path or HistoryStore, optional
        For a stream, in place of ``events``: the store that was filled for the model. Each row is added to it, and
        counts once however often Spark runs its micro-batch.

    Returns
    -------
    DataFrame
        The rows of ``df``, with the columns that the model adds.

    Examples
    --------
    >>> log = spark.range(10).selectExpr("id as step", "'a' as card")
    >>> model = si.History(entityCols=["card"], timeCol="step", windows=[3]).fit(log)
    >>> si.score(model, log.where("step = 9"), events=log).first().card_count_3
    3
    """
    stages = list_stages(model)
    require_columns(df, [], "the rows to score")
    if history is not None:
        return _score_stream(model, df, events, history)
    histories = [place for place, stage in enumerate(stages) if isinstance(stage, HistoryModel)]
    # A model without history ignores the events, so that one loop can score both kinds.
    if events is None or not histories:
        return model.transform(df)

    require_columns(events, [], "events")
    last = histories[-1]
    for place, stage in enumerate(stages):
        if not isinstance(stage, HistoryModel):
            df = stage.transform(df)
            if place < last:
                # It may make the time, an entity or a value.
                events = stage.transform(events)
            continue
        df = stage._transform_with(df, events, _find_columns_read(stage.outputCols, stages[place + 1 :]))
        if place < last and _find_columns_read(stage.outputCols, stages[place + 1 : last + 1]) != []:
            events = stage.transform(events)
    return df


def _score_stream(
    model: ml.Transformer, stream: DataFrame, events: DataFrame | None, address: str | os.PathLike[str] | Store
) -> DataFrame:
    if events is not None:
        raise ImbalError("Give events for a table, or history for a stream, but not both.")
    if not stream.isStreaming:
        raise ImbalError(
            "history is for a stream, whose rows it adds to the store, and this is a table.",
            fix="Give the log as events.",
        )
    plan = HistoryPlan.find(plan_steps(record_stages(model)))
    if plan is None:
        raise ImbalError("The model has no History, so it has no use for a store.", fix="Leave out history.")
    stages = list_stages(model)
    place = len(plan.before)
    for stage in stages[:place]:
        stream = stage.transform(stream)
    store = address if isinstance(address, Store) else Store(address)
    stream = attach_stored_history(stream, plan, store)
    for stage in stages[place + 1 :]:
        stream = stage.transform(stream)
    return stream


def list_stages(model: ml.Transformer) -> list[ml.Transformer]:
    """A fitted model's stages in order, with each nested pipeline or search replaced by its own."""
    if not isinstance(model, ml.Transformer):
        raise ImbalError(f"Expected a fitted model, but got a {type(model).__name__}.", fix="Call its fit first.")
    return list(flatten_stages(model))


def _find_columns_read(names: list[str], stages: list[ml.Transformer]) -> list[str] | None:
    """Those of the names that these stages read. None if there is no stage, or one that may read any."""
    if not stages:
        return None
    read: set[str] = set()
    for stage in open_stages(stages):
        if isinstance(stage, FittedStage):
            read |= {each.column for each in stage._learned.inputs()}
        elif type(stage).__module__.startswith(("spark_imbal.", "pyspark.ml.")) and not stage.hasParam("formula"):
            # Their Params name the columns, alone, in a list, in costs or in SQL.
            said = " ".join(map(str, stage.extractParamMap().values()))
            read |= {name for name in names if re.search(rf"(?i)(?<!\w){re.escape(name)}(?!\w)", said)}
        else:
            return None
    return [name for name in names if name in read]
