"""Why each row scored as it did."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.ml import Transformer
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_imbal.classifiers.features import encoder_inputs
from spark_imbal.core.errors import ImbalError
from spark_imbal.core.fitted import FittedClassifier
from spark_imbal.core.label_columns import class_index
from spark_imbal.core.schema import column, require_columns, require_free
from spark_imbal.core.settings import NAME, OUTPUTS
from spark_imbal.engine.scoring import free_name
from spark_imbal.kernels.arrays import lists_of
from spark_imbal.serving.reasons import BASE_SUFFIX, FIELDS, Reasoner, checked_top, require_explainable
from spark_imbal.serving.stages import flattened

_PARTS = "feature array<string>, value array<string>, contribution array<double>, base double"


def explain(model: Transformer, df: DataFrame, top: int | None = 3, reasonsCol: str = "reasons") -> DataFrame:
    """Give each row the features that pushed it most toward the positive class.

    With more than two classes, the push is toward the row's predicted class. XGBoost's trees are explained by its own
    TreeSHAP, and other trees by the change in the expected output at each split on the row's path.

    Parameters
    ----------
    model : Model or PipelineModel
        A fitted classifier of ours, or a fitted pipeline that holds one.
    df : DataFrame
        A table or a stream. If the model has already scored it, its scores and predictions are kept as they are.
    top : int or None
        How many reasons each row gets. None gives one for every feature, and adds the base value as ``reasonsBase``.
        Together they add up to the classifier's own output, before any calibration: the log odds of the score for
        ``RareEventClassifier``, and the score itself for the others.
    reasonsCol : str
        The output column.

    Returns
    -------
    DataFrame
        The scored table, with an array of ``(feature, value, contribution)``, the largest contribution first.

    References
    ----------
    Lundberg, Erion and Lee (2018), "Consistent Individualized Feature Attribution for Tree Ensembles".

    Examples
    --------
    >>> payments = spark.range(100).selectExpr("id * 10 as amount", "id % 7 as day", "int(id >= 90) as label")
    >>> model = si.CostSensitiveTreeClassifier(inputCols=["amount", "day"]).fit(payments)
    >>> (reason,) = si.explain(model, payments.where("amount = 950"), top=1).first().reasons
    >>> reason.feature, reason.value, round(reason.contribution, 2)
    ('amount', '950', 0.9)
    """
    top = checked_top(top)
    NAME.check("reasonsCol", reasonsCol)
    stages = list(flattened(model))
    states = [stage._state() if hasattr(stage, "_public_name") else None for stage in stages]
    _refuse_foreign_classifier(stages, states)
    classifier = stages[require_explainable(states)]
    state: FittedClassifier = classifier._state()
    require_columns(df, [], "explain")
    written = [classifier._get(name) for name in OUTPUTS if name != "scoreCol" or state.positive is not None]
    scored = df if set(written) & set(df.columns) else model.transform(df)
    require_columns(scored, state.encoder.columns, "the model's features")
    base = reasonsCol + BASE_SUFFIX if top is None else None
    for name in (reasonsCol, base):
        require_free(scored, {"reasonsCol": name})

    if state.positive is None:
        require_columns(scored, [classifier.getPredictionCol()], "the predicted class, which the reasons explain")
        toward = class_index(column(classifier.getPredictionCol()), state.classes)
    else:
        toward = F.lit(state.positive)
    held = free_name(scored, f"{reasonsCol}Parts")
    parts = column(held)
    reasons = F.arrays_zip(*[parts[name].alias(name) for name in FIELDS])
    added = {reasonsCol: reasons} | ({base: parts["base"]} if base else {})
    # A row whose prediction is none of the classes has nothing to explain.
    outputs = [F.when(toward.isNotNull(), value).alias(name) for name, value in added.items()]
    return scored.withColumn(held, _parts(scored, state, toward, top)).select("*", *outputs).drop(held)


def _refuse_foreign_classifier(stages: list[Any], states: list[Any]) -> None:
    if not any(isinstance(state, FittedClassifier) for state in states):
        for stage in stages:
            if isinstance(stage, Transformer) and stage.hasParam("rawPredictionCol"):
                raise ImbalError(f"{type(stage).__name__} cannot be explained. Train a classifier of spark_imbal's.")


def _parts(df: DataFrame, state: FittedClassifier, toward: Column, top: int | None) -> Column:
    encoder = state.encoder
    inputs = encoder_inputs(df, encoder, encoder.columns)
    # What the encoder reads of a number or a time may be rounded, so those are sent again to be shown.
    again = {
        index: column(name).cast("string" if index in encoder.times else "double")
        for index, name in enumerate(encoder.columns)
        if not encoder.is_vector and index not in encoder.vocabularies
    }
    count, places = len(inputs), list(again)

    def imbal_explain(batches: Iterator[tuple[pd.Series, ...]]) -> Iterator[pd.DataFrame]:
        reasoner = Reasoner(state)
        for *batch, classes in batches:
            columns = [pa.Array.from_pandas(part) for part in batch]
            shown = dict(enumerate(columns[:count])) | dict(zip(places, columns[count:]))
            reasons = reasoner(columns[:count], list(shown.values()), classes.to_numpy(np.intp), top)
            lengths = np.full(len(classes), reasons.each)
            lists = [lists_of(part, lengths, pa.list_(part.type)).to_pandas() for part in reasons.fields]
            yield pd.DataFrame({**dict(zip(FIELDS, lists)), "base": reasons.base})

    function = F.pandas_udf(imbal_explain, _PARTS)  # type: ignore[call-overload]
    return function(*inputs, *again.values(), F.coalesce(toward, F.lit(0)))
