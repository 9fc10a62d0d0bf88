"""The metrics of every segment of a table, at once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_imbal.core.costs import Costs
from spark_imbal.core.errors import ImbalError
from spark_imbal.core.labels import Label
from spark_imbal.core.schema import column, require_columns
from spark_imbal.core.settings import BETA, NAMES
from spark_imbal.engine.scoring import with_computed
from spark_imbal.engine.selection import read_cooldown, require_comparable
from spark_imbal.evaluation.caught import join_caught, measure_caught_by_segment, read_budget
from spark_imbal.evaluation.narrow import ScoreColumns, allows_unlabelled, select_narrow
from spark_imbal.evaluation.ranking import pair_with_classes, sum_ranked
from spark_imbal.evaluation.scored import Scored, count_scores
from spark_imbal.kernels import arrays
from spark_imbal.kernels.metrics.outcomes import LOSS_METRICS, Outcomes, cost_metrics, over_classes, ratio


def evaluate_by(
    df: DataFrame,
    by: str | Column | Sequence[str | Column],
    labelCol: str = "label",
    scoreCol: str | None = "score",
    predictionCol: str | None = "prediction",
    positiveLabel: Label | None = None,
    weightCol: str | None = None,
    costs: Costs | None = None,
    beta: float = 1.0,
    alerts: int | None = None,
    perCols: Sequence[str] | None = None,
    groupCol: str | None = None,
    valueCol: str | None = None,
    amountCol: str | None = None,
    handleInvalid: str = "error",
    timeCol: str | None = None,
    cooldown: str | float | timedelta | None = None,
    lastAlertCol: str | None = None,
) -> DataFrame:
    """The metrics of ``evaluate`` for each segment of a table, such as each month or each shop.

    The classes and the positive one are those of the whole table. The number of passes over the table does not grow
    with the number of segments.

    Parameters
    ----------
    df : DataFrame
        Real rows that the model has scored and did not train on. Rows that a sampler made are refused.
    by : str, Column, or a list of them
        The columns or expressions whose values make a segment. Null is a value like any other.
    labelCol : str, default "label"
        The true classes.
    scoreCol : str or None, default "score"
        The positive class's score, or a Vector with one for each class. Without a column ``score``, ``probability``
        is read. None leaves out the metrics of scores.
    predictionCol : str or None, default "prediction"
        The predicted classes. None leaves out the metrics of predictions.
    positiveLabel : label, optional
        The class of interest. Default: the model's own, else 1 or true, else the class that is predicted at the higher
        scores, else the rarer class.
    weightCol : str, optional
        Non-negative row weights.
    costs : Costs, optional
        What each outcome costs. It adds ``cost`` and ``savings``.
    beta : float, default 1.0
        How many times more recall counts than precision in ``fMeasure``.
    alerts : int, optional
        A budget of alerts for each period of each segment.
        It adds ``precisionAtBudget`` and ``recallAtBudget``, of the rows that ``AlertBudget`` would choose.
    perCols : list of str, optional
        The columns whose values make a period. Default: one period.
    groupCol : str, optional
        Also spend the budget on whole groups, which adds ``groupPrecisionAtBudget`` and ``groupRecallAtBudget``. A
        group is positive in a period if any of its rows there is.
    valueCol : str, optional
        Spend the budget by the score times this column. The scores must be true probabilities.
    amountCol : str, optional
        What each row is worth. Default: ``valueCol``. It adds the share of the positive rows' amount that is caught by
        the predictions (``amountShare``) and by the budget (``amountShareAtBudget``, ``groupAmountShareAtBudget``).
    handleInvalid : str, default "error"
        "skip" leaves out the rows whose label is null or NaN, as ``evaluate`` does. If there are any, the column
        ``unlabelledRows`` counts them. A segment with no label at all has no row.
    timeCol : str, optional
        Each row's time, for the cooldown. Default: the date or time in ``perCols``.
    cooldown : duration, optional
        How long after an alert its group is not alerted again, as in ``AlertBudget``. The metrics of rows are then
        those of the alerted groups' rows. Each segment has cooldowns of its own.
    lastAlertCol : str, optional
        The time of the group's last alert before these rows, or null.

    Returns
    -------
    DataFrame
        A row for each segment: the ``by`` columns, ``rows``, and a column for each metric, NaN where it is undefined.

    Examples
    --------
    >>> scored = spark.range(100).selectExpr("id % 2 as shop", "id >= 92 as label", "id >= 95 as prediction")
    >>> si.evaluate_by(scored, "shop").select("shop", "rows", "recall").orderBy("shop").show()
    +----+----+------+
    |shop|rows|recall|
    +----+----+------+
    |   0|  50|   0.5|
    |   1|  50|  0.75|
    +----+----+------+
    <BLANKLINE>
    """
    segment = _read_segment(df, by)
    beta = BETA["beta"].check("beta", beta)
    rest = read_cooldown(cooldown, timeCol, lastAlertCol)
    if timeCol and not rest:
        raise ImbalError("evaluate_by reads timeCol only for a cooldown.", fix="Name the periods in by.")
    budget, amount = read_budget(alerts, perCols, groupCol, valueCol, amountCol, rest)
    columns = ScoreColumns(labelCol, scoreCol, predictionCol, weightCol, costs, amount, budget, list(segment.values()))
    columns = replace(columns, allows_unlabelled=allows_unlabelled(handleInvalid))
    scored = count_scores(select_narrow(df, columns), positiveLabel)
    keys = columns.segment_names

    sums, sum_names = _sum_by_segment(scored)
    formulas = _SegmentMetrics(sum_names, len(scored.classes), scored.positive_index, beta)
    metrics = formulas.list_names()
    tables = measure_caught_by_segment(scored, beta)
    caught = [name for table in tables for name in table.columns[len(keys) :] if name not in metrics]
    outputs = ["rows", *metrics, *caught]
    if taken := {name.lower() for name in segment} & {name.lower() for name in outputs}:
        raise ImbalError(f"The segment column {taken.pop()!r} has the name of an output. Rename it.")

    measured = with_computed(sums, "metrics", [F.col("sums")], lambda: formulas, len(metrics))
    # NaN comes back from Python as null.
    values = [f"coalesce(metrics[{index}], double('nan')) as {name}" for index, name in enumerate(metrics)]
    joined = join_caught(measured.selectExpr(*keys, "size as rows", *values), tables, keys)
    return joined.select(*keys, *outputs).toDF(*segment, *outputs)


def _read_segment(df: DataFrame, by: str | Column | Sequence[str | Column]) -> dict[str, Column]:
    """The columns that make a segment, by their names in the result."""
    keys: list[Any] = [by]
    if isinstance(by, Iterable) and not isinstance(by, str) and not _is_column(by):
        keys = list(by)
    if not all(isinstance(key, str) or _is_column(key) for key in keys):
        raise ImbalError(f"by must be a column name, a Column or a list of them, but is {by!r}.")
    require_columns(df, [key for key in keys if isinstance(key, str)], "the segments")
    columns = list(map(_to_column, keys))
    try:
        fields = df.select(*columns).schema.fields
    except AnalysisException as error:
        raise ImbalError(f"by cannot be computed from this table: {str(error).splitlines()[0]}") from error
    if len(fields) != len(columns):
        raise ImbalError(f"Each Column in by must give one column, but {len(columns)} give {len(fields)}. List them.")
    for field in fields:
        require_comparable(field, "the segments")
    return dict(zip(NAMES.check("by", [field.name for field in fields]), columns))


def _to_column(key: str | Column) -> Column:
    return column(key) if isinstance(key, str) else key


def _is_column(value: object) -> bool:
    # In PySpark 3.5, Connect's Column is not a subclass of the classic one.
    return any(cls.__name__ == "Column" for cls in type(value).__mro__)


def _sum_by_segment(scored: Scored) -> tuple[DataFrame, list[str]]:
    """A row for each segment, with its ``size`` and an array ``sums``; and the names of one class's sums in that."""
    keys = scored.columns.segment_names
    terms = _list_terms(scored)
    rows = pair_with_classes(scored, every_class=True).withColumns(terms)
    by_class = sum_ranked(rows, [*keys, "class"], scored.rows * len(scored.slots), *terms)
    names = ["positives", "negatives", *terms]
    if scored.score:
        names += ["ordered", "precise"]
    in_order = f"array_sort(collect_list(struct(class, array({', '.join(names)}) as sums)))"
    sums = by_class.groupBy(keys).agg(F.expr(f"flatten({in_order}.sums) as sums"), F.expr("bigint(max(size)) as size"))
    return sums, names


def _list_terms(scored: Scored) -> dict[str, Column]:
    """What each row adds to the sums of each class."""
    terms = {"size": F.lit(1.0)}
    if scored.columns.prediction:
        is_predicted = scored.said() == F.col("class")
        terms["hits"] = F.when(is_predicted, F.col("positives")).otherwise(0.0)
        terms["predicted"] = F.when(is_predicted, scored.weight()).otherwise(0.0)
        if scored.grid:
            terms["constant"] = scored.weight() * F.array(*scored.decision_costs())[F.col("class")]
            terms["paid"] = F.when(is_predicted, terms["constant"]).otherwise(0.0)
    if scored.are_probabilities:
        terms |= {name: F.col("positives") * loss for name, loss in zip(LOSS_METRICS, scored.losses(), strict=True)}
    return terms


@dataclass(frozen=True)
class _SegmentMetrics:
    """From each segment's sums, class after class, to its metrics. It runs on the executors."""

    sum_names: list[str]
    classes: int
    positive: int | None
    beta: float

    def __call__(self, columns: list[pa.Array]) -> np.ndarray:
        rows = arrays.matrix(columns[0], len(self.sum_names) * self.classes, sparse=False)
        return np.column_stack(list(self._compute(rows).values()))

    def list_names(self) -> list[str]:
        """The metrics that these sums give, in the order of the result's columns."""
        return list(self._compute(np.ones((1, len(self.sum_names) * self.classes))))

    def _compute(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        by_segment = rows.reshape(len(rows), self.classes, len(self.sum_names))
        sums = {name: by_segment[:, :, place] for place, name in enumerate(self.sum_names)}
        actual = sums["positives"]
        metrics: dict[str, np.ndarray] = {}
        if "hits" in sums:
            metrics |= Outcomes(sums["hits"], actual, sums["predicted"]).metrics(self.positive, self.beta)
        if "ordered" in sums:
            ranked = slice(None) if self.positive is None else [self.positive]
            metrics["areaUnderROC"] = over_classes(ratio(sums["ordered"], actual * sums["negatives"])[:, ranked])
            metrics["averagePrecision"] = over_classes(ratio(sums["precise"], actual)[:, ranked])
        for name in LOSS_METRICS:
            if name in sums:
                metrics[name] = ratio(sums[name].sum(axis=1), actual.sum(axis=1))
        if "paid" in sums:
            metrics |= cost_metrics(sums["paid"].sum(axis=1), sums["constant"])
        return metrics
