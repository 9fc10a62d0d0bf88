"""From the class counts that a table has to the counts that it should have."""

import math
from collections.abc import Mapping
from fractions import Fraction

from spark_imbal.core.errors import ImbalError
from spark_imbal.core.labels import Label, find_label
from spark_imbal.core.limits import LIMITS


def _nearest_row(rows: Fraction) -> int:
    return math.floor(rows + Fraction(1, 2))


def final_counts(
    current: Mapping[Label, int], grow: bool, ratio: float, counts: Mapping[Label, int] | None = None
) -> dict[Label, int]:
    """``ratio`` is the smallest class over the largest, after sampling; ``counts`` overrides it."""
    # As written, not as stored: 0.29 times 100 is 28.999... in binary.
    exact = Fraction(repr(ratio))
    if counts is not None:
        final = dict(current) | {find_label(label, current, "counts"): count for label, count in counts.items()}
    elif grow:
        final = {label: max(rows, _nearest_row(exact * max(current.values()))) for label, rows in current.items()}
    else:
        final = {label: min(rows, _nearest_row(min(current.values()) / exact)) for label, rows in current.items()}
    for label, rows in current.items():
        if final[label] != rows and (final[label] > rows) != grow:
            does, other = ("adds", "an under-sampler") if grow else ("removes", "an over-sampler")
            raise ImbalError(
                f"counts asks for {final[label]:,} rows of class {label!r}, which has {rows:,}, but this sampler only"
                f" {does} rows. Change the count, or use {other}."
            )
    added = sum(final.values()) - sum(current.values())
    if added > LIMITS.generated_rows:
        raise ImbalError(f"That would add {added:,} rows; the limit is {LIMITS.generated_rows:,}. Ask for fewer.")
    return final
