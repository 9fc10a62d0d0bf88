"""Random under- and over-sampling."""

import numpy as np
from pyspark.sql import DataFrame

from spark_imbal.core.errors import ImbalError, warn_of_unused
from spark_imbal.core.settings import FEATURES, FLAG, Setting, number
from spark_imbal.engine.draws import draw_rows
from spark_imbal.engine.keys import Keyed
from spark_imbal.engine.made_rows import unite_with_made
from spark_imbal.engine.naming import pick_columns
from spark_imbal.engine.queries import read_column
from spark_imbal.engine.table import Table
from spark_imbal.sampling.base import ADDS_ROWS, SAMPLER, TARGETS, Sampler
from spark_imbal.sampling.smoothing import smooth_copies


class RandomUnderSampler(Sampler):
    """Keep a uniform draw of each large class, of exactly the target size.

    Returns
    -------
    DataFrame
        From ``transform``: the rows that were drawn, and the whole of every other class.

    Examples
    --------
    >>> df = spark.range(100).selectExpr("id", "id >= 90 as label")
    >>> sample = si.RandomUnderSampler(ratio=0.25).transform(df)
    >>> sample.groupBy("label").count().orderBy("label").collect()
    [Row(label=False, count=40), Row(label=True, count=10)]
    """

    settings = {**SAMPLER, **TARGETS, "replacement": Setting(False, "Whether a row can be drawn twice.", FLAG)}

    def _resample(self, rows: Keyed, final_sizes: np.ndarray) -> DataFrame:
        table = rows.table
        with_replacement = np.zeros(len(final_sizes), dtype=bool)
        if self.getReplacement():
            # In every stratum of a class that shrinks, even one that happens to keep its size.
            with_replacement = np.isin(table.class_of, table.class_of[final_sizes < table.sizes])
        drawn = draw_rows(rows, final_sizes.tolist(), with_replacement.tolist())
        if "copy" not in drawn.columns:
            return table.restore(drawn)
        # A row's second draw is a copy of its first.
        copy = read_column(drawn, "copy")
        copies = pick_columns(drawn.where(copy > 0), table.columns)
        return unite_with_made(table.restore(drawn.where(copy == 0)), copies)


class RandomOverSampler(Sampler):
    """Keep every row, and add uniform draws from each small class.

    With ``shrinkage`` this is the smoothed bootstrap: a copy's numeric features get normal noise, in proportion to
    their standard deviations in its class, and its id is null.

    Returns
    -------
    DataFrame
        From ``transform``: the original rows and the copies.

    References
    ----------
    Menardi and Torelli (2014), "Training and Assessing Classification Rules with Imbalanced Data".

    Examples
    --------
    >>> df = spark.range(100).selectExpr("id", "id >= 90 as label")
    >>> sample = si.RandomOverSampler(counts={True: 30}).transform(df)
    >>> sample.groupBy("label").count().orderBy("label").collect()
    [Row(label=False, count=90), Row(label=True, count=30)]
    """

    settings = {
        **SAMPLER,
        **TARGETS,
        **ADDS_ROWS,
        **FEATURES,
        "shrinkage": Setting(
            0.0, "The width of the noise on a copy's numeric features. 0 reads no features.", number(0)
        ),
    }
    _grows = True

    def _reads_features(self) -> bool:
        return self.getShrinkage() > 0

    def _check(self, table: Table, final_sizes: np.ndarray) -> None:
        features = table.features
        if not self._reads_features():
            for name in self._given(FEATURES):
                warn_of_unused(name, "without shrinkage the copies are exact")
        elif features.sparse:
            raise ImbalError("shrinkage would fill every slot of these sparse vectors. Leave it out, or use SMOTE.")
        elif not features.numeric and features.width == len(features.nominal_slots):
            raise ImbalError("shrinkage moves numeric features, but all of these are categories. Leave it out.")

    def _resample(self, rows: Keyed, final_sizes: np.ndarray) -> DataFrame:
        table = rows.table
        added = final_sizes - table.sizes
        if self._reads_features():
            return self._with_added(table, smooth_copies(rows, added, self.getShrinkage()))
        copies = draw_rows(rows, added.tolist(), [True] * len(added))
        # A copy's parent and its neighbour are both the row that it copies.
        own_id = table.names.get(self.getIdCol(), "")
        return self._with_added(table, pick_columns(copies, table.columns), ends=[own_id, own_id])
