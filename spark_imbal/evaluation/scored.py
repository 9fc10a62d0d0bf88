"""Any model's output, checked and counted in one pass, with its classes numbered."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import Any

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_imbal.core.cost_columns import decision_costs
from spark_imbal.core.costs import Cost, amounts_error
from spark_imbal.core.errors import ImbalError
from spark_imbal.core.held import Held
from spark_imbal.core.inputs import select_score
from spark_imbal.core.label_columns import class_index, number_labels
from spark_imbal.core.labels import Label, checked_counts, require_distinct_doubles
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.platform import is_stored
from spark_imbal.engine.frames import as_block, collect, is_cached, keep_cached
from spark_imbal.engine.scoring import score_at
from spark_imbal.evaluation.cells import Cell, add_cells, sum_cells
from spark_imbal.evaluation.classes import Observed, choose_classes, find_place, mean_the_same
from spark_imbal.evaluation.narrow import NarrowTable, ScoreColumns, select_narrow
from spark_imbal.evaluation.unlabelled import Unlabelled, are_labels_skewed
from spark_imbal.kernels.blocks import Block, take
from spark_imbal.kernels.metrics.terms import LEAST_CHANCE, RowTerms


@dataclass(frozen=True)
class Scored:
    """A scored table, and what one pass over it found."""

    table: NarrowTable
    counts: dict[Label, int]
    """The rows of each class that has any."""
    classes: list[Label]
    positive: Label | None
    slots: list[int | None]
    """Where each of ``scored_classes`` has its score; see ``score_at``."""
    predicted: dict[Label, int]
    """Each value of the predictions, with its class's place."""
    score_range: tuple[float, float]
    """The least and the greatest score, which are NaN without scores."""
    confusion: np.ndarray
    """The weight of the rows by actual and predicted class. Without predictions, all are on the diagonal."""
    lightest: float
    """The least weight of a row."""
    heaviest: dict[Label, float]
    """The greatest weight of a row of each class that has any."""
    dearest: float
    """The greatest cost of any decision on any row, or 0 without costs."""
    weight_squares: float
    grid: list[list[Cost]] | None
    """The costs by actual and then predicted class."""
    constant_costs: np.ndarray
    """What always predicting each class would cost."""
    cost_sums: np.ndarray
    """The sum of the rows' costs, and of their squares."""
    unlabelled: Unlabelled

    @property
    def narrow(self) -> DataFrame:
        """The rows that have a label."""
        if self.unlabelled.rows:
            return self.table.frame.where(F.col("label").isNotNull())
        return self.table.frame

    @property
    def columns(self) -> ScoreColumns:
        return self.table.columns

    @property
    def score(self) -> str | None:
        """The name of the user's column of scores."""
        return self.columns.score

    @property
    def rows(self) -> int:
        return sum(self.counts.values())

    @property
    def are_probabilities(self) -> bool:
        least, most = self.score_range
        return least >= 0 and most <= 1

    @property
    def positive_index(self) -> int | None:
        """The positive class's place among the classes."""
        if self.positive is None:
            return None
        return self.classes.index(self.positive)

    @property
    def scored_classes(self) -> list[int]:
        """The places of the classes that are ranked against the rest: the positive one, or else all."""
        if self.positive_index is None:
            return list(range(len(self.classes)))
        return [self.positive_index]

    def weight(self) -> Column:
        """Each row's weight."""
        if self.columns.weight:
            return F.col("weight")
        return F.lit(1.0)

    def actual(self) -> Column:
        """The place of each row's class."""
        return class_index(F.col("label"), self.classes)

    def said(self) -> Column:
        """The place of each row's predicted class."""
        return class_index(F.col("said"), list(self.predicted), self.predicted.values())

    def is_alert(self) -> Column:
        """Whether each row is predicted positive. It holds for rows without a label too."""
        values = [value for value, place in self.predicted.items() if place == self.positive_index]
        return class_index(F.col("said"), values).isNotNull()

    def scores(self) -> list[Column]:
        """Each row's score for each of ``scored_classes``."""
        return [score_at(F.col("score"), self.table.is_vector, slot) for slot in self.slots]

    def losses(self) -> list[Column]:
        """Each row's log loss and Brier score, as ``RowTerms`` has them, for sums by any number of segments."""
        scores = self.scores()
        if self.positive is None:
            own = F.array(*scores)[self.actual()]
            squares = reduce(add, [score * score for score in scores]) - 2 * own + 1
        else:
            own = F.when(self.actual() == self.scored_classes[0], scores[0]).otherwise(1 - scores[0])
            squares = (1 - own) * (1 - own)
        clipped = F.least(F.greatest(own, F.lit(LEAST_CHANCE)), F.lit(1 - LEAST_CHANCE))
        return [-F.log(clipped), squares]

    def decision_costs(self) -> list[Column]:
        """What predicting each class would cost on each row."""
        assert self.grid
        inner: dict[Any, str] = self.columns.cost_names
        grid = [[inner.get(cost, cost) for cost in row] for row in self.grid]
        return decision_costs(grid, self.actual())

    @property
    def terms(self) -> RowTerms:
        """What works out the losses and the costs of ``select_numbered``'s rows."""
        inner: dict[Any, str] = {name: f"own_{each}" for name, each in self.columns.cost_names.items()}
        grid = self.grid and [[inner.get(cost, cost) for cost in row] for row in self.grid]
        return RowTerms(len(self.classes), self.positive_index, self.are_probabilities, grid)

    @property
    def fits_driver(self) -> bool:
        """Whether every score can be a point of the curves, and so a threshold that a tuner may choose."""
        return self.rows * len(self.scored_classes) <= LIMITS.driver_scores

    def select_numbered(self, is_whole: bool) -> DataFrame:
        """The labelled rows in numbers, for ``RowTerms``. ``is_whole`` adds ``said``, ``bucket`` and ``segment``."""
        columns = {"actual": self.actual()}
        if self.score:
            columns |= {f"score{index}": score for index, score in zip(self.scored_classes, self.scores(), strict=True)}
        columns |= {name: F.col(inner) for name, inner in self._list_copied(is_whole).items()}
        if is_whole and self.columns.prediction:
            columns["said"] = self.said()
        return self.narrow.select(*[value.alias(name) for name, value in columns.items()])

    def _list_copied(self, is_whole: bool) -> dict[str, str]:
        copied = {f"own_{inner}": inner for inner in self.columns.cost_names.values()}
        if self.columns.weight:
            copied["weight"] = "weight"
        if is_whole and self.columns.cluster:
            copied["bucket"] = "bucket"
        if is_whole and self.columns.segments:
            copied["segment"] = self.columns.segment_names[-1]
        return copied

    @cached_property
    def block(self) -> Block:
        """All of ``select_numbered`` where it ``fits_driver``. It takes one job, or none for held rows."""
        rows = self.table.rows
        if not isinstance(rows, Held):
            return as_block(collect(self.select_numbered(is_whole=True)))
        block = {name: rows.read(inner).to_numpy() for name, inner in self._list_copied(is_whole=True).items()}
        block["actual"] = number_labels(rows, "label", self.classes)
        if self.columns.prediction:
            block["said"] = np.array([*self.predicted.values()])[number_labels(rows, "said", list(self.predicted))]
        if self.score:
            scores = self.table.read_held_scores()
            for index, slot in zip(self.scored_classes, self.slots, strict=True):
                own = np.zeros(rows.count()) if slot is None else select_score(scores, self.table.is_vector, slot)
                block[f"score{index}"] = own
        return take(block, block["actual"] >= 0)


@contextmanager
def read_scores(df: DataFrame, columns: ScoreColumns, positive: Label | None) -> Iterator[Scored]:
    """Check and count a scored table. Within the block, any model behind it runs only once."""
    table = select_narrow(df, columns)
    # Reading a few stored columns again is quicker than caching them. A budget also hashes every other column.
    if not columns.budget and (is_cached(df) or is_stored(df)):
        yield count_scores(table, positive)
    else:
        with keep_cached(table.rows):
            yield count_scores(table, positive)


def count_scores(table: NarrowTable, positive: Label | None) -> Scored:
    """Find the classes, from the sums for each cell."""
    columns = table.columns
    cells, without_label = _set_unlabelled_aside(columns, sum_cells(table))
    counts = _count_classes(columns, cells)
    _refuse_faults(columns, cells, len(cells) + len(without_label))
    seen = _observe(table, cells, counts)
    if any(isinstance(value, float) for value in seen.said):
        require_distinct_doubles(list(counts))

    choice = choose_classes(seen, positive)
    grid = None
    if columns.costs:
        grid = columns.costs._grid(choice.classes, choice.positive)
    predicted = {value: find_place(value, choice.classes) for value in sorted(seen.said)}
    confusion, constant_costs, cost_sums = add_cells(columns, cells, choice.classes, predicted, grid)
    return Scored(
        table=table,
        counts=counts,
        classes=choice.classes,
        positive=choice.positive,
        slots=choice.slots,
        predicted=predicted,
        score_range=_find_score_range(columns, cells),
        lightest=min(cell["lightest"] for cell in cells),
        heaviest=_find_heaviest(cells, list(counts)),
        dearest=_find_dearest(columns, cells, grid),
        weight_squares=sum(cell["mass_squares"] for cell in cells),
        grid=grid,
        confusion=confusion,
        constant_costs=constant_costs,
        cost_sums=cost_sums,
        unlabelled=_count_unlabelled(columns, cells, without_label, choice.positive),
    )


def _set_unlabelled_aside(columns: ScoreColumns, cells: list[Cell]) -> tuple[list[Cell], list[Cell]]:
    """The cells to measure, and those to skip. Where none may be skipped, counting the classes refuses them."""
    if not columns.allows_unlabelled:
        return cells, []
    labelled = [cell for cell in cells if cell["label"] is not None]
    if cells and not labelled:
        raise ImbalError(f"No row has a label in {columns.label!r}.", fix="Measure the rows once labels have arrived.")
    return labelled, [cell for cell in cells if cell["label"] is None]


def _count_classes(columns: ScoreColumns, cells: list[Cell]) -> dict[Label, int]:
    if columns.weight and not cells:
        raise ImbalError(f"No row has a weight above 0 in {columns.weight!r}, so there is nothing to measure.")
    by_label: Counter[Any] = Counter()
    for cell in cells:
        by_label[cell["label"]] += cell["rows"]
    return checked_counts(by_label, columns.label, skip_nulls=False, least=1)


def _count_unlabelled(
    columns: ScoreColumns, labelled: list[Cell], without_label: list[Cell], positive: Label | None
) -> Unlabelled:
    rows = _count_rows(without_label)
    if not rows or not columns.prediction or positive is None:
        return Unlabelled(rows)

    def keep_alerts(cells: list[Cell]) -> list[Cell]:
        return [cell for cell in cells if cell["said"] is not None and mean_the_same(cell["said"], positive)]

    alerts = keep_alerts(without_label)
    labelled_alerts = _count_rows(keep_alerts(labelled))
    labelled_rows = _count_rows(labelled)
    all_alerts = labelled_alerts + _count_rows(alerts)
    is_skewed = are_labels_skewed(labelled_alerts, all_alerts, labelled_rows, labelled_rows + rows)
    return Unlabelled(rows, _count_rows(alerts), sum(cell["mass_sum"] or 0.0 for cell in alerts), is_skewed)


def _count_rows(cells: list[Cell]) -> int:
    return sum(cell["rows"] for cell in cells)


def _refuse_faults(columns: ScoreColumns, cells: list[Cell], all_cells: int) -> None:
    if columns.prediction:
        if all_cells > LIMITS.confusion_cells or len({cell["said"] for cell in cells}) > LIMITS.classes:
            raise ImbalError(
                f"Column {columns.prediction!r} has too many distinct values to be predicted classes; the limits are"
                f" {LIMITS.classes:,} classes and {LIMITS.confusion_cells:,} pairs. Pass scores as scoreCol."
            )
        if missing := sum(cell["rows"] for cell in cells if cell["said"] is None):
            raise ImbalError(f"Column {columns.prediction!r} is null or NaN in {missing:,} rows. Filter them out.")
    if columns.score and (missing := sum(cell["score_faults"] for cell in cells)):
        raise ImbalError(f"Column {columns.score!r} is NaN, null or infinite in {missing:,} rows. Filter them out.")
    for inner, name in columns.amounts.items():
        if faults := sum(cell[f"{inner}_faults"] for cell in cells):
            raise amounts_error(name, faults)


def _find_score_range(columns: ScoreColumns, cells: list[Cell]) -> tuple[float, float]:
    if not columns.score:
        return math.nan, math.nan
    return min(cell["least"] for cell in cells), max(cell["most"] for cell in cells)


def _find_heaviest(cells: list[Cell], labels: list[Label]) -> dict[Label, float]:
    heaviest: dict[Label, float] = {}
    for cell in cells:
        label = labels[find_place(cell["label"], labels)]
        heaviest[label] = max(cell["heaviest"], heaviest.get(label, 0.0))
    return heaviest


def _find_dearest(columns: ScoreColumns, cells: list[Cell], grid: list[list[Cost]] | None) -> float:
    constants = [cost for row in grid or [] for cost in row if not isinstance(cost, str)]
    in_columns = [cell[f"{name}_most"] for cell in cells for name in columns.cost_names.values()]
    return max([0.0, *constants, *in_columns])


def _observe(table: NarrowTable, cells: list[Cell], counts: dict[Label, int]) -> Observed:
    """Gather what the cells and the schema say of the classes."""
    columns = table.columns
    by_prediction: dict[Label, list[Cell]] = {}
    if columns.prediction:
        for cell in cells:
            by_prediction.setdefault(cell["said"], []).append(cell)
    said = {value: _find_score_range(columns, own) for value, own in by_prediction.items()}
    order, spare_slots = table.indexed.find_order(cells, counts, set(said))
    widths: frozenset[int] = frozenset()
    if table.is_vector:
        widths = frozenset(cell[end] - spare_slots for cell in cells for end in ("narrowest", "widest"))
    if table.tag:
        return Observed(columns.label, columns.score, counts, said, widths, table.tag.classes, table.tag.positiveLabel)
    return Observed(columns.label, columns.score, counts, said, widths, order)
