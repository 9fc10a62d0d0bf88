"""Why each row scored as it did."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.ml import Transformer
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_imbal.core.errors import ImbalError
from spark_imbal.core.fitted import FittedClassifier
from spark_imbal.core.inputs import Number
from spark_imbal.core.label_columns import class_index
from spark_imbal.core.schema import column, require_columns, require_free
from spark_imbal.core.settings import NAME
from spark_imbal.engine.delivery import deliver
from spark_imbal.engine.scoring import fence_off
from spark_imbal.kernels.arrays import lists_of
from spark_imbal.serving.reasons import BASE_SUFFIX, FIELDS, Reasoner, check_top, find_explainable, list_shown_inputs
from spark_imbal.serving.stages import flatten_stages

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
        For a model with ``History``, give any rows of what ``score`` returns.
    top : int or None
        How many reasons each row gets. None gives one for every feature, and adds the base value as ``reasonsBase``.
        Together they add up to the classifier's own output, before any calibration: the log odds of the score for
        ``RareEventClassifier``, and the score itself for the others.
    reasonsCol : str
        The output column.

    Returns
    -------
    DataFrame
        The scored table, with an array of ``(feature, value, contribution)``, the largest contribution first. For a
        column of ``History``, the value is in words, such as "14 rows of this card in the last hour".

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
    return explain_rows(model, df, top, reasonsCol, F.lit(True))


def explain_rows(model: Transformer, df: DataFrame, top: int | None, name: str, is_wanted: Column) -> DataFrame:
    """As ``explain``, but only the rows where ``is_wanted`` holds are worked on. The others get null."""
    top = check_top(top)
    NAME.check("reasonsCol", name)
    stage = _find_classifier(model)
    classifier: FittedClassifier = stage._state()
    require_columns(df, [], "explain")
    written = {output.column for output in classifier.outputs(stage._read_settings())}
    scored = df if written & set(df.columns) else model.transform(df)
    require_free(scored, {"reasonsCol": name})
    if top is None:
        require_free(scored, {"reasonsCol": name + BASE_SUFFIX})

    if classifier.positive is None:
        require_columns(scored, [stage.getPredictionCol()], "the predicted class, which the reasons explain")
        # It is null for a prediction that is none of the classes, which leaves nothing to explain.
        toward = class_index(column(stage.getPredictionCol()), classifier.classes)
    else:
        toward = F.lit(classifier.positive)

    parts = _compute_parts(scored, classifier, F.when(is_wanted, toward), top)
    reasons = F.arrays_zip(*[parts[field].alias(field) for field in FIELDS])
    added = [F.when(parts["base"].isNotNull(), reasons).alias(name)]
    if top is None:
        added.append(parts["base"].alias(name + BASE_SUFFIX))
    # Spark calls Python once for all mentions. In one select, it also moves a limit, such as show's, before the call.
    return fence_off(scored).select("*", *added)


def _find_classifier(model: Transformer) -> Any:
    """The model's one stage that can be explained."""
    stages = list(flatten_stages(model))
    ours = [stage for stage in stages if hasattr(stage, "_public_name")]
    states = [stage._state() for stage in ours]
    if not any(isinstance(state, FittedClassifier) for state in states):
        for stage in stages:
            if isinstance(stage, Transformer) and stage.hasParam("rawPredictionCol"):
                raise ImbalError(f"{type(stage).__name__} cannot be explained. Train a classifier of spark_imbal's.")
    return ours[find_explainable(states)]


def _compute_parts(df: DataFrame, classifier: FittedClassifier, toward: Column, top: int | None) -> Column:
    """A struct of ``_PARTS``. A row whose class ``toward`` is null gets empty lists, and a null base."""
    inputs = list(classifier.inputs())
    for place, each in enumerate(inputs):
        if isinstance(each, Number):  # It is shown too, so it must not be rounded on the way.
            inputs[place] = Number(each.column)
    shown = list_shown_inputs(classifier)
    delivery = deliver(df, [*inputs, *shown.values()])
    read = delivery.read

    def imbal_explain(batches: Iterator[tuple[pd.Series, ...]]) -> Iterator[pd.DataFrame]:
        reasoner = Reasoner(classifier)
        for *batch, classes in batches:
            is_wanted = classes.notna().to_numpy()
            mask = pa.array(is_wanted)
            values = read([pa.Array.from_pandas(part).filter(mask) for part in batch])
            texts = dict(zip(shown, values[len(inputs) :]))
            reasons = reasoner.explain(values[: len(inputs)], texts, classes[is_wanted].to_numpy(np.intp), top)
            lengths = np.where(is_wanted, reasons.each, 0)
            lists = [lists_of(part, lengths, pa.list_(part.type)).to_pandas() for part in reasons.fields]
            base = np.full(len(classes), np.nan)
            base[is_wanted] = reasons.base
            yield pd.DataFrame({**dict(zip(FIELDS, lists)), "base": base})

    function = F.pandas_udf(imbal_explain, _PARTS)  # type: ignore[call-overload]
    return function(*delivery.columns, toward)
