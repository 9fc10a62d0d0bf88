"""From the class counts that a table has to the counts that it should have."""

import math
from collections.abc import Mapping
from fractions import Fraction

from spark_imbal.core.errors import ImbalError
from spark_imbal.core.labels import Label, find_label

MAX_GENERATED_ROWS = 10**11


def _nearest_row(rows: Fraction) -> int:
    return math.floor(rows + Fraction(1, 2))


def final_counts(
    found: Mapping[Label, int], grow: bool, ratio: float, counts: Mapping[Label, int] | None = None
) -> dict[Label, int]:
    """``ratio`` is the smallest class over the largest, after sampling; ``counts`` overrides it."""
    # As written, not as stored: 0.29 times 100 is 28.999... in binary.
    exact = Fraction(repr(ratio))
    if counts is not None:
        final = dict(found) | {find_label(label, found, "counts"): count for label, count in counts.items()}
    elif grow:
        final = {label: max(rows, _nearest_row(exact * max(found.values()))) for label, rows in found.items()}
    else:
        final = {label: min(rows, _nearest_row(min(found.values()) / exact)) for label, rows in found.items()}
    for label, rows in found.items():
        if final[label] != rows and (final[label] > rows) != grow:
            does, other = ("adds", "an under-sampler") if grow else ("removes", "an over-sampler")
            raise ImbalError(
                f"counts asks for {final[label]:,} rows of class {label!r}, which has {rows:,}, but this sampler only"
                f" {does} rows. Change the count, or use {other}."
            )
    added = sum(final.values()) - sum(found.values())
    if added > MAX_GENERATED_ROWS:
        raise ImbalError(f"That would add {added:,} rows; the limit is {MAX_GENERATED_ROWS:,}. Ask for fewer.")
    return final
