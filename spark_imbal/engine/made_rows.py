"""Telling a sampler's output from other tables, and the rows that it made from real ones.

A made row is a copy or a blend of real rows, so it must never judge a model that learned from them. A sampler's output
has exactly the columns of its input, so the facts travel beside the columns, in two ways that Spark's API offers:

- The table has an alias, which its columns keep through filters, projections and caches.
- Beneath the alias lies a flag for each row. It is dropped, but a filter can still name a dropped column. It cannot
  reach through a join, a union or a checkpoint, after which the made rows are known to be there but cannot be found.

A held table has a field for each.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from weakref import WeakSet

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_imbal.core.errors import ImbalError
from spark_imbal.core.held import Held
from spark_imbal.core.schema import require_columns
from spark_imbal.engine.frames import is_cached, keep_cached
from spark_imbal.engine.queries import put_column, read_column

MADE = "spark_imbal_made"
"""The flag: a boolean column that is true on made rows."""

_GROWN = "spark_imbal_grown"
"""The alias of a table to which a sampler added rows."""
_THINNED = "spark_imbal_thinned"
"""The alias of any other output of a sampler."""
_SCORABLE = "spark_imbal_scorable"
"""The alias of a sampler's output that holds no made row, and that the user has chosen to split or measure."""

_training_tables: "WeakSet[DataFrame]" = WeakSet()


def unite_with_made(rows: DataFrame, made: DataFrame) -> DataFrame:
    """Both tables' rows, which have the same columns, with the flag. ``rows`` keep the flag that they may have."""
    if MADE not in rows.columns:
        rows = put_column(rows, MADE, False)
    return rows.union(put_column(made, MADE, True))


def mark_as_sampled(sample: DataFrame) -> DataFrame:
    """A sampler's result as users see it: under its alias, and with any flag dropped."""
    if MADE not in sample.columns:
        return sample.alias(_THINNED)
    if isinstance(sample, Held):
        sample = replace(sample, made=read_column(sample, MADE))
    return sample.alias(_GROWN).drop(MADE)


def sample_and_mark(sample: Callable[[DataFrame], DataFrame], df: DataFrame) -> DataFrame:
    """Run a sampler, so that its output also knows the rows that an earlier sampler made."""
    if not _has_alias(df, _GROWN):
        return mark_as_sampled(sample(df))
    flagged = _try_to_flag(df)
    if flagged is None:
        return sample(df).drop(MADE).alias(_GROWN)
    # The flag lies beneath the user's cache, which therefore does not serve the flagged rows.
    cache = keep_cached(flagged) if is_cached(df) else nullcontext()
    with cache:
        return mark_as_sampled(sample(flagged))


@contextmanager
def cache_sample(sample: DataFrame) -> Iterator[DataFrame]:
    """A sampler's output, cached for the length of a block with its flag, so that finding made rows costs no search."""
    flagged = _try_to_flag(sample) if _has_alias(sample, _GROWN) else None
    if flagged is None:
        with keep_cached(sample):
            yield sample
    else:
        with keep_cached(flagged):
            yield mark_as_sampled(flagged)


def transform_training_rows(transform: Callable[[DataFrame], DataFrame], df: DataFrame) -> DataFrame:
    """Apply a step that stands between a sampler and a learner, so that the learner still knows the made rows."""
    if not is_sampled(df):
        return transform(df)
    note_training_table(df)
    changed = transform(df)
    if not _has_alias(df, _GROWN):
        return changed if is_sampled(changed) else changed.alias(_THINNED)
    if _has_alias(changed, _GROWN) and _try_to_flag(changed) is not None:
        return changed
    # The step hides what lies beneath it, as a query does, so the flag goes through it as a column.
    flagged = _try_to_flag(df)
    if flagged is not None:
        note_training_table(flagged)
        changed = transform(flagged)
    return changed.alias(_GROWN).drop(MADE)


def is_sampled(df: DataFrame) -> bool:
    """Whether the table comes from a sampler, so that its classes are not as common as in real life."""
    return _has_alias(df, _GROWN, _THINNED, _SCORABLE)


def holds_made_rows(df: DataFrame) -> bool:
    """Whether any row was made by a sampler. Where the flag is out of reach, some may have been."""
    if not _has_alias(df, _GROWN):
        return False
    flagged = _try_to_flag(df)
    return flagged is None or not flagged.where(read_column(flagged, MADE)).isEmpty()


def flag_made_rows(df: DataFrame, who: str) -> DataFrame:
    """For a learner that validates itself: the table with the flag, or as it is if no sampler added rows to it."""
    if not _has_alias(df, _GROWN):
        return df
    flagged = _try_to_flag(df)
    if flagged is None:
        raise ImbalError(
            f"{who} validates itself on real rows, but a join, a union, a checkpoint or a query after the sampler has"
            " hidden which rows the sampler made. Do that step before the sampler."
        )
    return flagged


def require_real_rows(df: DataFrame, who: str) -> DataFrame:
    """Refuse a table that holds made rows. Any other is returned as one that a model may score."""
    if not _has_alias(df, _GROWN, _THINNED):
        return df
    if holds_made_rows(df):
        raise ImbalError(
            f"{who} was given rows that a sampler made. They are copies or blends of real rows, so a model would be"
            " judged on what it had learned from. Split the table first and sample only the training part, or make"
            " the sampler a stage of spark_imbal.Pipeline."
        )
    return df.alias(_SCORABLE)


def note_training_table(df: DataFrame) -> None:
    """Let models score this very DataFrame, on which one is being fitted, even if a sampler gave it."""
    _training_tables.add(df)


def require_unsampled(df: DataFrame, who: str) -> None:
    """Refuse to score a sampler's output. This is all that a model can see of a sampler in its ``PipelineModel``."""
    if df not in _training_tables and _has_alias(df, _GROWN, _THINNED):
        raise ImbalError(
            f"{who} was given a sampler's output to score, in which rows are missing or made up. A sampler is for"
            " the training rows alone: take it out of the PipelineModel, or split the table before sampling it."
            " spark_imbal.Pipeline does both."
        )


def _try_to_flag(df: DataFrame) -> DataFrame | None:
    """A grown table with the flag as its last column, or None if the flag is out of reach."""
    if isinstance(df, Held):
        return None if df.made is None else df.with_column(MADE, df.made)
    try:
        real = df.where(~F.col(MADE)).withColumn(MADE, F.lit(False))
        return unite_with_made(real, df.where(F.col(MADE)))
    except AnalysisException:
        return None


def _has_alias(df: DataFrame, *aliases: str) -> bool:
    """Whether any column has one of these aliases. A pattern, unlike a name, may match nothing without an error."""
    require_columns(df, [], "a table")
    if isinstance(df, Held):
        return df.origin in aliases
    return bool(df.select(*[df.colRegex(f"{alias}.`.*`") for alias in aliases]).columns)
