"""TEST_TINY_LIMITS=1 shrinks the sizes that choose a path, so that the tests' small tables take the large paths."""

import os

import pytest

IS_TINY = os.environ.get("TEST_TINY_LIMITS") == "1"
at_real_limits = pytest.mark.skipif(IS_TINY, reason="it checks the path, or the approximation, that real limits give")
TINY_LIMITS = {
    # A task costs more here than its rows do, so they share two partitions.
    "partitions": 2,
    "fewest_streams": 2,
    "held_rows": 0,
    "driver_rows": 12,
    "driver_numbers": 12,
    "rows_in_plan": 5,
    "copies_at_once": 3,
    "small_rows": 50,
    "columns_hashed_whole": 7,
    "numbered_copies": 40,
    "keys_in_task": 50,
    "sample_rows": 100,
    "cohorts_in_lookup": 2,
    "boundaries_unrolled": 1,
    "draws_unrolled": 1,
    "cached_updates": 2,
    "viewed_rows_in_task": 100,
    "cheap_pairs": 0,
    "cheap_references": 0,
    "search_values_in_task": 2048,
    "pairs_in_task": 2000,
    "pairs_for_copy": 100,
    "new_values_in_task": 512,
    "streamed_neighbours": 200,
    "flat_centres": 3,
    "svm_rows": 80,
    "rows_for_centre": 3,
    "cascade_values_in_task": 0,
    "binned_values_in_task": 0,
    "driver_scores": 10,
    "rows_in_window": 50,
    "windows": 4,
    "history_task_rows": 150,
    "history_unplanned_rows": 50,
}
