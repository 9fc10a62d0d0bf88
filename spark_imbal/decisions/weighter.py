"""Row weights from class sizes or from costs."""

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_imbal.core.cost_columns import cost_value, require_amounts
from spark_imbal.core.costs import COSTS, Cost, grid_or_balanced
from spark_imbal.core.errors import ImbalError
from spark_imbal.core.held import Held
from spark_imbal.core.label_columns import (
    REBALANCED_KEY,
    class_counts,
    class_index,
    label_value,
    labelled_rows,
    number_labels,
)
from spark_imbal.core.labels import Label, positive_label
from spark_imbal.core.schema import require_free
from spark_imbal.core.settings import LABEL_COL, NAME, POSITIVE, UNLABELLED, Setting
from spark_imbal.core.streams import require_batch
from spark_imbal.core.train_only import TrainOnly
from spark_imbal.kernels.metrics.terms import compute_costs


class ClassWeighter(TrainOnly):
    """Add a weight column that MLlib's classifiers and ours take as ``weightCol``.

    Without costs, a row weighs ``rows / (classes * rows in its class)``. With costs, it weighs what the worst decision
    would cost over the right one.

    Returns
    -------
    DataFrame
        From ``transform``: the table with ``weightCol``. In a ``Pipeline``, it runs only while fitting.

    Examples
    --------
    >>> table = spark.range(100).selectExpr("if(id < 20, 'bad', 'good') as label")
    >>> sorted(si.ClassWeighter().transform(table).distinct().collect())
    [Row(label='bad', weight=2.5), Row(label='good', weight=0.625)]
    """

    settings = {
        **LABEL_COL,
        **POSITIVE,
        "costs": Setting(None, "What each outcome costs. Default: weights that balance the classes.", COSTS),
        "weightCol": Setting("weight", "The output column.", NAME),
        **UNLABELLED,
    }

    def _transform(self, dataset: DataFrame) -> DataFrame:
        require_batch(dataset, "ClassWeighter")
        label = self.getLabelCol()
        dataset = labelled_rows(dataset, label, self.getHandleInvalid())
        counts = class_counts(dataset, label, known=[self.getPositiveLabel()])
        require_free(dataset, {"weightCol": self.getWeightCol()})
        grid = self._make_grid(dataset, counts)
        metadata = {REBALANCED_KEY: True}
        if isinstance(dataset, Held):
            field = T.StructField(self.getWeightCol(), T.DoubleType(), metadata=metadata)
            return dataset.with_column(field, _weigh_held(dataset, number_labels(dataset, label, list(counts)), grid))
        weights = []
        for actual, costs in enumerate(grid):
            # The 0 is there because greatest takes two columns at least.
            worst = F.greatest(F.lit(0.0), *map(cost_value, set(costs)))
            weights.append(worst - cost_value(costs[actual]))
        actual_class = class_index(label_value(dataset, label, known=counts), list(counts))
        weight = F.array(*weights)[actual_class]
        return dataset.select("*", weight.alias(self.getWeightCol(), metadata=metadata))

    def _make_grid(self, df: DataFrame, counts: dict[Label, int]) -> list[list[Cost]]:
        """The costs by actual and then predicted class, once they are checked."""
        costs = self.getCosts()
        if costs is None:
            return grid_or_balanced(None, counts, None)
        grid = grid_or_balanced(costs, counts, positive_label(counts, self.getPositiveLabel()))
        if not costs._columns() and all(max(row) == row[actual] for actual, row in enumerate(grid)):
            raise ImbalError(f"Under {costs} no mistake costs more than the right answer, so every weight would be 0.")
        require_amounts(df, costs._columns(), "costs")
        return grid


def _weigh_held(held: Held, actual: np.ndarray, grid: list[list[Cost]]) -> np.ndarray:
    amounts = {cost: held.read_numbers(cost) for row in grid for cost in row if isinstance(cost, str)}
    costs = np.array(compute_costs(grid, actual, amounts))
    return costs.max(axis=0, initial=0) - costs[actual, np.arange(len(actual))]
