"""Every size that refuses input or chooses a path, so that a test can shrink them all.

They are read on the driver. Code that runs on an executor is handed the values that it needs, because the executor
has its own ``LIMITS``. A kernel's own constants only tile its loops.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace


@dataclass
class Limits:
    # Input past one of these is refused.
    classes: int = 1_000
    """Distinct labels."""
    cohorts: int = 50_000
    """Combinations of a class and a stratum."""
    feature_columns: int = 10_000
    vector_width: int = 2**24
    generated_rows: int = 10**11
    exact_search_values: int = 2**26
    """Reference rows times features that an exact search holds in one task."""
    distinct_weights: int = 1_000_000
    """Distinct weights of a synthesiser's parents, counted in each cohort."""
    member_values: int = 250_000_000
    """Rows times features in the subset of one member, which one task holds."""
    histogram_features_times_classes: int = 40_000
    confusion_cells: int = 200_000
    """Distinct pairs of an actual and a predicted class."""
    tuned_segments: int = 1_000
    """Distinct values of a tuner's ``byCols``."""
    input_columns: int = 20_000
    """Columns of a job's input, with the fields inside them. Spark takes minutes to plan a query over more."""
    input_depth: int = 50
    """Levels of nesting in a job's input. Arrow stops at 64."""
    actions: int = 100
    """Values of a column of actions that is measured."""
    cooldown_periods: int = 100_000
    cooldown_candidates: int = 5_000_000
    """Rows in all periods, of 41 bytes each, among which the driver spends a budget that has a cooldown."""
    monitor_periods: int = 1_000
    """The driver holds a histogram of every feature for each."""
    csv_line_characters: int = 2**24
    json_line_characters: int = 2**26
    """More than for CSV, because a whole table is often saved as one array on one line."""

    # Work in one process. Past one of these, a table stays in Spark.
    held_rows: int = 200_000
    held_bytes: int = 48 * 2**20
    """They pass through the driver's JVM, which has 1 GB by default. No row may take more than its equal share."""
    held_sample_bytes: int = 2**28
    """Of what a sampler makes of a held table. A larger result is made in Spark."""
    held_fold_rows: int = 1_000_000
    """Rows times folds of a comparison, each of whose folds holds a copy."""
    held_work: int = 2**26
    """Members times the rows and features of each. A fit of more is worth the cluster's cores."""

    # Moving data. Past one of these, the work takes a path that holds at any size.
    driver_rows: int = 1_000_000
    """Rows of a search's results, or of other lookups, that are brought to the driver."""
    driver_numbers: int = 6_000_000
    """Keys or scores in all that are brought there as plain columns, which is far quicker than a pass in Python."""
    rows_in_plan: int = 20_000
    """Rows of a lookup table that are written into a query's plan."""
    copies_at_once: int = 10_000
    """Copies of one row that are made without a shuffle."""
    partitions: int = 20_000
    many_partitions: int = 64
    values_in_tiny_partition: int = 2**16
    """So many partitions, of no more rows times features, are not each worth a Python task."""
    small_rows: int = 200_000
    """Up to here, a shuffle of every row costs less than the extra scan that avoids it."""
    columns_hashed_whole: int = 8
    """In a wider table that is not small, a few columns are tried as the rows' identity before all of them."""
    small_columns: int = 500
    """A table of more columns is never small for that: Spark takes seconds to compile a hash of them all."""
    numbered_copies: int = 1_000_000
    """More copies of one row than this are counted and made again, not numbered in one task."""
    keys_in_task: int = 2_000_000
    sample_rows: int = 20_000
    """A class of no more rows is wholly in the sample that the driver holds."""
    sample_values: int = 4_000_000
    """Rows times features in that sample."""
    widest_dense: int = 1024
    """A wider vector that is mostly zeros stays sparse."""
    cohorts_in_lookup: int = 256
    """More cohorts are numbered by a join, not by an expression."""
    boundaries_unrolled: int = 4
    """More boundaries in a cohort are searched as an array."""
    draws_unrolled: int = 100
    """The most draws whose shortlists are tested in SQL."""
    fan_in: int = 16
    """States that one process adds up."""
    state_bytes_on_driver: int = 2**25
    """The JVM makes about ten copies of a state that it collects, and a driver has 1 GB by default."""
    state_bytes_in_task: int = 2**28
    cached_updates: int = 5
    """Caches that are nested in one plan."""
    viewed_rows_in_task: int = 1_000_000

    # The neighbour search.
    cheap_pairs: int = 10**9
    cheap_references: int = 20_000
    """With no more pairs, or no more references, than these, "auto" searches exactly."""
    search_values_in_task: int = 2**23
    """Of a task's queries. It holds twice as many of references."""
    pairs_in_task: int = 3 * 10**8
    new_values_in_task: int = 2**24
    pairs_for_copy: int = 10_000
    """Pairs for each reference that repay sending the references to one more task."""
    copies_of_references: int = 6
    """Work for more tasks than this is divided into regions, which shuffles about as many copies."""
    streamed_neighbours: int = 2**20
    """Queries times k up to which a search is streamed. Each of its tasks returns that many."""
    few_ratio: int = 4
    """One side of a search is few if the other has at least this many times its rows."""
    fewest_streams: int = 8
    sample_for_region: int = 40
    """Sampled rows that place one region."""
    flat_centres: int = 1_024
    """More centres of regions than this are themselves searched in cells."""
    centre_values: int = 2**23
    """In the centres of one search's regions, which the driver holds. Past it, regions grow and borrow less."""
    checked_queries: int = 400
    """The queries from which a search's recall is estimated."""
    forecast_queries: int = 1_000
    """The sampled queries from which the driver foresees how many neighbours a search's regions would lose."""
    svm_rows: int = 10_000
    """Rows that SVM-SMOTE fits its machine on, in a time that grows with their square."""
    rows_for_centre: int = 100
    """A class with more rows than this for each of its centroids is thinned before it is clustered."""

    # Training and evaluation.
    cascade_values_in_task: int = 2**25
    """Rows times features up to which all the rounds of a cascade run in one task."""
    binned_values_in_task: int = 2**26
    """Rows times features up to which a table is binned in parallel and then learned in one task."""
    forest_bytes: int = 10**8
    """The trees of a forest stop growing here, so that it fits a driver and one of Connect's messages."""
    task_bytes: int = 2**31
    """The memory of a Python task, where Spark's settings do not say."""
    candidate_rows: int = 500_000
    """A class of no more rows is wholly scored by the pilot. A larger one may be thinned at random first."""
    rate_values: int = 5_000_000
    """Values times folds times classes in all the tables of rates. Rarer values count as unseen."""
    fits_at_once: int = 4
    """Independent fits that run side by side. Each holds its own sample on the driver."""
    values_in_partition: int = 2**21
    """Rows times features up to which the folds of a comparison are one partition, which needs no shuffle."""
    profile_rows: int = 20_000
    """Of the table, and of each class, the rows that a profile counts."""
    profiled_features: int = 1_000
    driver_scores: int = 500_000
    """The most scores of positive rows, or of any rows, that become thresholds on the driver."""
    rows_in_window: int = 2_000_000
    """Scores that one task sorts."""
    windows: int = 512
    budget_shards: int = 256
    """The shards among which a period's rows are ranked for a budget of alerts."""

    cached_input_values: int = 2**33
    """Rows times columns in use up to which ``train`` caches them, and so reads its input at most three times."""

    # History.
    history_columns: int = 2_000
    """More are refused."""
    history_task_rows: int = 250_000
    """Events that one task takes. An entity of over half as many is cut into ranges of time."""
    history_unplanned_rows: int = 1_000_000
    """Up to here any entity fits one task, so no pass looks for busy ones."""
    history_rows_for_one_core: int = 30_000
    """More repay the cost of a second task."""
    store_page_tiles: int = 64
    """In one page of a history store. Larger pages make a shallower tree, but each write rewrites them."""
    store_rows_at_once: int = 100
    """Rows in one transaction, for which other writers wait."""
    store_round: int = 100
    """Later events that it takes to move a store's present, and so to expire old ones."""
    store_fill_rows: int = 200_000
    """Entries in one partition of a fill, which is as much as the driver holds at once."""

    # The audit.
    audit_bins: int = 8_192
    """Values of a column that are counted apart. More share bins."""
    audit_counts: int = 4_000_000
    """Columns times bins times classes. Past it, each column has fewer bins."""
    audit_values_in_task: int = 2**24

    @contextmanager
    def changed(self, **sizes: int) -> Iterator[None]:
        """Other sizes, for the length of a ``with`` block."""
        before = dict(vars(self))
        vars(self).update(vars(replace(self, **sizes)))
        try:
            yield
        finally:
            vars(self).update(before)


LIMITS = Limits()
