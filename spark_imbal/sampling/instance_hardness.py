"""The instance hardness threshold."""

import numpy as np
from pyspark.sql import DataFrame

from spark_imbal.core.errors import ImbalError
from spark_imbal.core.settings import FEATURES, Setting, whole
from spark_imbal.engine.keys import Keyed
from spark_imbal.engine.table import Table
from spark_imbal.kernels.trees.hardness import OutOfFold
from spark_imbal.neighbours.sample import DriverSample
from spark_imbal.sampling.base import SAMPLER, TARGETS, Sampler, with_lowest

_FEWEST_ROWS_IN_FOLD = 4


class InstanceHardnessThreshold(Sampler):
    """Under-sample by keeping the rows that a model, fitted without them, most surely puts in their own class.

    The models are XGBoost boosters, fitted on a sample of all strata. The counts are exact, where imbalanced-learn's
    cut at a percentile keeps every tie.

    Returns
    -------
    DataFrame
        From ``transform``: the rows that were kept, and the whole of every other class.

    References
    ----------
    Smith, Martinez and Giraud-Carrier (2014), "An Instance Level Analysis of Data Complexity".

    Examples
    --------
    >>> df = spark.range(300).selectExpr("id", "double(id) as x", "id >= 200 and id % 3 != 0 as label")
    >>> sample = si.InstanceHardnessThreshold(inputCols=["x"]).transform(df)
    >>> sample.where("not label").selectExpr("count(*) as kept", "max(x) < 200 as clear").first()
    Row(kept=67, clear=True)
    """

    settings = {
        **SAMPLER,
        **FEATURES,
        **TARGETS,
        "numFolds": Setting(5, "Each row is judged by a model of the other folds.", whole(2, 100)),
    }

    def _check(self, table: Table, final_sizes: np.ndarray) -> None:
        needed = _FEWEST_ROWS_IN_FOLD * self.getNumFolds()
        if table.rows < needed:
            raise ImbalError(
                f"The table has {table.rows:,} rows, but {type(self).__name__} with numFolds={self.getNumFolds()} needs"
                f" {needed}. Use fewer folds, or a random sampler."
            )

    def _resample(self, rows: Keyed, final_sizes: np.ndarray) -> DataFrame:
        sample = DriverSample(rows, standardise=True)
        sureness = OutOfFold(sample.space, sample.table, rows.table.class_of, self.getNumFolds(), rows.salt)
        cut = np.flatnonzero(final_sizes < rows.table.sizes)
        with sample.measure(cut, rank=lambda part: -sureness(part)) as stats:
            kept, _ = with_lowest(rows, stats, final_sizes)
        return kept
