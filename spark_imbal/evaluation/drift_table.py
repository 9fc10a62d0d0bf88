"""From the counts of new rows in a profile's bins to the table that ``drift`` returns. It needs no Spark."""

import numpy as np
import pandas as pd

from spark_imbal.core.durations import measure_as_given
from spark_imbal.core.fitted import FittedClassifier
from spark_imbal.core.history_tags import HistoryTag
from spark_imbal.core.history_words import describe_column
from spark_imbal.core.stages.history import measure_window
from spark_imbal.kernels.metrics.drift import MISSING, UNSEEN, to_shares
from spark_imbal.kernels.metrics.moves import Kind, Movement

_CHANCE = 1e-3
"""How often one kind of test may name some feature of a table that has not moved. The score has as much to itself."""
_MOST_UNFILLED = 0.1
"""The share of the training time in which a window may have been short, and not move its column by itself."""
_WHILE_FILLING: dict[str, Kind] = {"count": "growing", "positives": "growing", "mean": "bounded"}
"""What a longer log cannot do to a column of history. It can move the other kinds either way."""
_WITHOUT_LABELS = ("count", "sum", "mean", "ratio", "since_last", "since_first")


def tabulate_drift(fitted: FittedClassifier, counts: np.ndarray) -> pd.DataFrame:
    """A row for each feature of the model's profile, and a last one for the score."""
    profile = fitted.profile
    assert profile is not None
    names = fitted.feature_names
    filling = {name: tag for name, tag in fitted.history.items() if _was_filling(tag, fitted.lastTime)}
    kinds = [_choose_kind(fitted, index, names[index], filling) for index in profile.features]
    for index in profile.views:
        kind: Kind = "clock" if index in fitted.encoder.times else "hashes"
        kinds.append(kind)
    own = to_shares(profile.counts)
    fresh = to_shares(profile.fresh)
    new = to_shares(counts)

    def compare(row: int, kind: Kind, chance: float, tail_rows: np.ndarray | None = None) -> Movement:
        old_rows = profile.counts[0].sum() if tail_rows is None else tail_rows[1, 0]
        return Movement(kind, own[row], fresh[row], new[row], old_rows, counts[0].sum(), chance, tail_rows)

    moves = [compare(row, kind, _CHANCE / len(kinds)) for row, kind in enumerate(kinds)]
    views = dict(zip(profile.views, moves[len(profile.features) :]))
    rows = [_make_row(names[index], move, views.get(index)) for index, move in zip(profile.features, moves)]
    score = _make_row("score", compare(-1, "score", _CHANCE, profile.scoreRows), None)
    if own[-1, MISSING] == 1:  # A Spark ML learner's scores are not profiled.
        score = {"column": "score", "change": ""}
    elif fitted.trainingRows is None and not any(row["change"] for row in rows):
        # Formats 1 and 2 cannot say how differently they score the rows that they were fitted on.
        score["change"] = ""

    table = pd.DataFrame([*rows, score])
    table.insert(table.columns.get_loc("change"), "moved", table["change"] != "")
    if fitted.history:
        meanings = {name: describe_column(tag) for name, tag in fitted.history.items()}
        table["meaning"] = [meanings.get(name, "") for name in table["column"]]
        table["filling"] = table["column"].isin(list(filling))
    return table


def _make_row(name: str, move: Movement, view: Movement | None) -> dict[str, object]:
    """New times are always later than the old ones, so a time's index is that of its hour of the day."""
    psi = view.psi if view and view.kind == "clock" else move.psi
    change = move.describe()
    if view and not change:
        change = view.describe()
    return {
        "column": name,
        "psi": psi,
        "missing": move.new[MISSING],
        "missingInTraining": move.own[MISSING],
        "unseen": move.new[UNSEEN],
        "unseenInTraining": move.own[UNSEEN],
        "change": change,
    }


def _choose_kind(fitted: FittedClassifier, index: int, name: str, filling: dict[str, HistoryTag]) -> Kind:
    if index in fitted.encoder.times or name == fitted.timeCol:
        return "bounded"
    if name in filling:
        return _WHILE_FILLING.get(filling[name].kind, "unsettled")
    if index in fitted.encoder.vocabularies:
        return "category"
    return "number"


def _was_filling(tag: HistoryTag, last_time: float | None) -> bool:
    """Whether the column's window reached back before the log's start for much of the training, which ended then."""
    reach = measure_window(tag.window)
    if last_time is None:
        return bool(np.isinf(reach))
    if tag.kind not in _WITHOUT_LABELS:
        reach += measure_as_given(tag.labelDelay or 0)
    return reach > _MOST_UNFILLED * (last_time - tag.start)
