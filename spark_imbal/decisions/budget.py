"""A fixed number of alerts in each period."""

from pyspark.ml import Transformer
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_imbal.core.errors import ImbalError, listed
from spark_imbal.core.label_columns import pick, tagged_classes
from spark_imbal.core.labels import Label
from spark_imbal.core.persistence import Stage
from spark_imbal.core.schema import column, is_vector_type, require_columns
from spark_imbal.core.settings import DECISIONS, NAME, Setting
from spark_imbal.core.streams import require_batch
from spark_imbal.engine.cooldown import with_group_ranks
from spark_imbal.engine.scoring import classifier_output, free_name, score_values, with_tagged
from spark_imbal.engine.selection import (
    BUDGET,
    Budget,
    group_key,
    priority_of,
    read_cooldown,
    with_best_groups,
    with_best_rows,
)
from spark_imbal.engine.ties import hash_rows, with_tie_key

_TWO_CLASSES = "AlertBudget ranks by the score of one class against another"
_OWN_SCORE = "Put the score to rank by in a column of its own, and name it in scoreCol."


class AlertBudget(Stage, Transformer):
    """Predict the positive class for exactly the best ``alerts`` rows, or whole groups, of each period.

    A period with fewer has them all as alerts. A group ranks by its best row in the period, and all its rows in that
    period become alerts. Among tied scores every row has the same chance, whatever its label or the partitioning.

    A row whose score or value is null or NaN uses none of the budget, and its prediction is null unless its group is
    chosen. Null is a period like any other. A row without a group is a group of its own.

    With ``cooldown``, the periods are served in order of time. A group's rows are passed over until that long after its
    last alerted row, and the next best groups take its place. The stage remembers nothing from one call to the next, so
    ``lastAlertCol`` tells it of the alerts of earlier runs.

    It needs all the rows of a period, so on a stream it can run only inside ``foreachBatch``.

    Returns
    -------
    DataFrame
        From ``transform``: the same rows, in another order, with ``prediction`` added or replaced. It holds the
        classifier's own labels, or 0.0 and 1.0 after a classifier that is not ours.

    Examples
    --------
    >>> scored = spark.range(10).selectExpr("id", "id % 2 as day", "id / 10 as score")
    >>> decided = si.AlertBudget(alerts=2, perCols=["day"]).transform(scored)
    >>> decided.where("prediction = 1").orderBy("day", "id").show()
    +---+---+-----+----------+
    | id|day|score|prediction|
    +---+---+-----+----------+
    |  6|  0|  0.6|       1.0|
    |  8|  0|  0.8|       1.0|
    |  7|  1|  0.7|       1.0|
    |  9|  1|  0.9|       1.0|
    +---+---+-----+----------+
    <BLANKLINE>
    """

    settings = {
        "alerts": BUDGET["alerts"],
        "perCols": BUDGET["perCols"],
        "groupCol": BUDGET["groupCol"],
        "scoreCol": Setting("score", "A number, or a Vector of two classes; else probability is read.", NAME),
        "valueCol": BUDGET["valueCol"],
        "cooldown": BUDGET["cooldown"],
        "timeCol": BUDGET["timeCol"],
        "lastAlertCol": BUDGET["lastAlertCol"],
        "predictionCol": DECISIONS["predictionCol"],
    }

    def _budget(self) -> Budget:
        if self.getAlerts() is None:
            raise ImbalError("AlertBudget needs the number of alerts in each period, such as alerts=100.")
        cooldown = read_cooldown(self.getCooldown(), self.getTimeCol(), self.getLastAlertCol())
        if self.getTimeCol() and not cooldown:
            raise ImbalError("AlertBudget reads timeCol only for a cooldown.", fix="Name the periods in perCols.")
        return Budget(self.getAlerts(), self.getPerCols() or [], self.getGroupCol(), self.getValueCol(), cooldown)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        budget = self._budget()
        output = self.getPredictionCol()
        if self.isSet("scoreCol"):
            require_columns(dataset, [self.getScoreCol()], "scoreCol")
        require_batch(dataset, "AlertBudget")
        name = classifier_output(dataset, self.getScoreCol(), "probability", self.isSet("scoreCol"))
        budget.check(dataset, name)
        read = [name, budget.groupCol, budget.valueCol, *budget.perCols, self.getTimeCol(), self.getLastAlertCol()]
        if output in read:
            raise ImbalError(f"predictionCol would replace {output!r}, which AlertBudget reads. Choose another name.")
        score, classes, positive = _read_positive_score(dataset, name)
        worth = column(budget.valueCol) if budget.valueCol else None
        priority = priority_of(score, worth)

        chosen = free_name(dataset, "imbal_chosen")
        rows = _with_chosen(dataset, budget, priority, output, chosen)
        index = classes.index(positive)
        decision = F.when(F.col(chosen), index).when(priority.isNotNull(), 1 - index)
        return with_tagged(rows, {output: pick(decision, classes)}, classes, positive).drop(chosen)


def _with_chosen(df: DataFrame, budget: Budget, priority: Column, prediction: str, chosen: str) -> DataFrame:
    """Add the boolean column ``chosen``, which is true on the rows that the budget is spent on."""
    period = [column(name) for name in budget.perCols]
    tie = free_name(df, "imbal_tie")
    rows = with_tie_key(df, tie, hash_rows(df, prediction), [*period, priority])
    if not budget.groupCol:
        return with_best_rows(rows, budget.alerts, period, priority, F.col(tie), chosen).drop(tie)
    group = group_key(rows, budget.groupCol, priority, F.col(tie))
    if not budget.cooldown:
        return with_best_groups(rows, budget.alerts, period, group, priority, chosen).drop(tie)
    rows, _ = with_group_ranks(rows, budget, budget.read_times(df), period, group, priority, chosen)
    return rows.withColumn(chosen, F.col(chosen).isNotNull()).drop(tie)


def _read_positive_score(df: DataFrame, name: str) -> tuple[Column, list[Label], Label]:
    """The positive class's score, the two classes, and the positive one."""
    values = score_values(df, name)
    field = df.schema[name]
    classes, positive = tagged_classes(df, name)
    if classes is None:
        # Spark ML numbers its classes, and notes how many there are.
        classes = list(range(field.metadata.get("ml_attr", {}).get("num_attrs", 2)))
        positive = 1
    if len(classes) != 2:
        raise ImbalError(f"{_TWO_CLASSES}, but {name!r} scores the classes {listed(classes)}. {_OWN_SCORE}")
    if is_vector_type(field.dataType):
        # A schema need not say how long its vectors are.
        refusal = F.raise_error(f"{_TWO_CLASSES}, but a vector in {name!r} does not have two scores. {_OWN_SCORE}")
        values = F.when(F.array_size(values) != 2, refusal).otherwise(values[classes.index(positive)])
    return values, classes, positive
