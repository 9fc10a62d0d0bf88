"""Exact random draws: a row's fate is read off its key, against cuts that hold the right number of rows."""

from collections.abc import Sequence

import numpy as np
from pyspark.sql import DataFrame

from spark_imbal.engine.frames import by_group, replicate
from spark_imbal.engine.keys import POSITION, Keyed
from spark_imbal.kernels.draws import Lots, draw_lots, reach
from spark_imbal.kernels.hashing import POSITIONS

_CUTS_UNROLLED = 4
_DRAWS_UNROLLED = 100


def lottery(rows: Keyed, lots: Sequence[Lots]) -> str:
    """SQL for the value that each row draws. ``lots`` has an entry for every group."""
    drawn = [[(value, count) for value, count in zip(*own) if count] for own in lots]
    ranks = {group: np.cumsum([count for _, count in pairs])[:-1].tolist() for group, pairs in enumerate(drawn)}
    cuts = list(rows.cuts(ranks).values())
    most = max(map(len, cuts))
    if most > _CUTS_UNROLLED:
        passed = f"size(filter({by_group(cuts)}, cut -> cut <= {POSITION}))"
    else:
        padded = [own + [POSITIONS] * (most - len(own)) for own in cuts]
        passed = " + ".join(f"int({by_group(column)} <= {POSITION})" for column in zip(*padded)) or "0"
    return f"{by_group([[value for value, _ in pairs] for pairs in drawn])}[{passed}]"


def shortlisted(frame: DataFrame, draws: Sequence[list[Lots]], salts: Sequence[int]) -> DataFrame:
    """Every row that any draw's ``shortlist`` takes, so that most of the others never cross into Python."""
    widest = np.max([reach(lots) for lots in draws], axis=0)
    if len(salts) > _DRAWS_UNROLLED or widest.min() * len(salts) > 1:
        return frame
    positions = ", ".join(f"shiftrightunsigned(xxhash64(key, {salt}L), 11)" for salt in salts)
    return frame.where(f"least({positions}, {POSITIONS}L) <= {by_group((widest * POSITIONS).tolist())}")


def drawn_rows(rows: Keyed, draws: Sequence[int], replacement: Sequence[bool]) -> DataFrame:
    """``draws[g]`` rows of each group g, drawn uniformly."""
    lots = draw_lots(rows.table.sizes.tolist(), draws, replacement, rows.salt)
    times, most = lottery(rows, lots), max(max(values) for values, _ in lots)
    taken = rows.frame.selectExpr("*", f"{times} as times").where("times > 0")
    return taken if most <= 1 else replicate(taken, "times", most)
