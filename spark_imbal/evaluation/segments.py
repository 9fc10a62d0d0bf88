"""The metrics of every segment of a table, at once."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_imbal.core.costs import Costs
from spark_imbal.core.errors import ImbalError
from spark_imbal.core.labels import Label
from spark_imbal.core.settings import BETA, NAMES
from spark_imbal.engine.scoring import computed
from spark_imbal.evaluation.ranking import one_against_rest, ranked_sums
from spark_imbal.evaluation.scored import Scored
from spark_imbal.kernels import arrays
from spark_imbal.kernels.metrics.outcomes import LOSS_METRICS, Outcomes, cost_metrics, over_classes, ratio


def evaluate_by(
    df: DataFrame,
    by: str | Sequence[str],
    labelCol: str = "label",
    scoreCol: str | None = "score",
    predictionCol: str | None = "prediction",
    positiveLabel: Label | None = None,
    weightCol: str | None = None,
    costs: Costs | None = None,
    beta: float = 1.0,
) -> DataFrame:
    """A row for each value of the ``by`` columns, with its ``rows`` and the metrics of ``evaluate``.

    The work does not grow with the number of segments. A metric that a segment leaves undefined is NaN.

    Examples
    --------
    >>> evaluate_by(model.transform(test), "month", labelCol="status").show()  # doctest: +SKIP
    """
    by, beta = NAMES.check("by", [by] if isinstance(by, str) else by), BETA["beta"].check("beta", beta)
    scored = Scored(df, labelCol, scoreCol, predictionCol, weightCol, costs, by)
    scored.count(positiveLabel)
    keys, terms = [f"by{index}" for index in range(len(by))], _terms(scored)
    rows = one_against_rest(scored, every_class=True).withColumns(terms)
    sums = ranked_sums(rows, [*keys, "class"], scored.rows * len(scored.slots), *terms)

    names = [name for name in sums.columns[len(keys) + 1 :] if scored.score or name not in ("ordered", "precise")]
    by_class = f"array_sort(collect_list(struct(class, array({', '.join(names)}) as sums)))"
    segments = sums.groupBy(keys).agg(F.expr(f"flatten({by_class}.sums) as sums"), F.expr("bigint(max(size)) as size"))
    measure = partial(_metrics, names, len(scored.classes), scored.positive_index, beta)
    metrics = list(measure(np.ones((1, len(names) * len(scored.classes)))))
    if taken := {name.lower() for name in by} & {name.lower() for name in ["rows", *metrics]}:
        raise ImbalError(f"The segment column {taken.pop()!r} has the name of an output. Rename it.")

    def compute(columns: list[pa.Array], width: int = len(names) * len(scored.classes)) -> np.ndarray:
        return np.column_stack(list(measure(arrays.matrix(columns[0], width, sparse=False)).values()))

    measured = segments.withColumn("metrics", computed([F.col("sums")], lambda: compute, len(metrics)))
    values = [f"coalesce(metrics[{index}], double('nan'))" for index in range(len(metrics))]
    return measured.selectExpr(*keys, "size", *values).toDF(*by, "rows", *metrics)


def _terms(scored: Scored) -> dict[str, Column]:
    """What each row adds to the sums of each class."""
    terms = {"size": F.lit(1.0)}
    if scored.prediction:
        chosen = (scored.said() == F.col("class")).cast("double")
        terms |= {"hits": F.col("positives") * chosen, "predicted": scored.weight * chosen}
        if scored.grid:
            cost = scored.weight * F.array(*scored.decision_costs())[F.col("class")]
            terms |= {"constant": cost, "paid": cost * chosen}
    if scored.are_probabilities:
        terms |= {name: F.col("positives") * loss for name, loss in zip(LOSS_METRICS, scored.losses())}
    return terms


def _metrics(
    names: list[str], classes: int, positive: int | None, beta: float, rows: np.ndarray
) -> dict[str, np.ndarray]:
    sums = dict(zip(names, rows.reshape(len(rows), classes, len(names)).transpose(2, 0, 1)))
    actual, scored = sums["positives"], slice(None) if positive is None else [positive]
    metrics = Outcomes(sums["hits"], actual, sums["predicted"]).metrics(positive, beta) if "hits" in sums else {}
    if "ordered" in sums:
        metrics["areaUnderROC"] = over_classes(ratio(sums["ordered"], actual * sums["negatives"])[:, scored])
        metrics["averagePrecision"] = over_classes(ratio(sums["precise"], actual)[:, scored])
    metrics |= {name: ratio(sums[name].sum(axis=1), actual.sum(axis=1)) for name in LOSS_METRICS if name in sums}
    return metrics | (cost_metrics(sums["paid"].sum(axis=1), sums["constant"]) if "paid" in sums else {})
