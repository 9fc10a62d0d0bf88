"""Placing the regions of large searches, from a sample that is sized for the rows being searched.

Where the driver's sample is too small for that, one more pass draws a larger one, which stays on the executors.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from spark_imbal.core.limits import LIMITS
from spark_imbal.engine.blocks import fold_chunks
from spark_imbal.engine.exchange import exchange_rows, partitions_for
from spark_imbal.engine.frames import Batches, collect_blobs, keep_cached, to_blob
from spark_imbal.engine.keys import SAMPLE_SALT, take_share
from spark_imbal.engine.naming import pick_columns
from spark_imbal.kernels.blocks import Block, Result, State, add_all, by_value, join, take
from spark_imbal.kernels.neighbours.cells import Effort, centres_of, cluster_of, sketch
from spark_imbal.kernels.neighbours.hubs import Hubs, count_hubs, has_hubs, order_by_length
from spark_imbal.kernels.neighbours.reach import Forecast
from spark_imbal.kernels.neighbours.regions import (
    Borders,
    Centres,
    Division,
    Regions,
    Tally,
    divide_sample,
    merge_copies,
)
from spark_imbal.kernels.random.hashing import uniform
from spark_imbal.neighbours.routing import Members, Plan
from spark_imbal.neighbours.sample import DriverSample

_TALLY_BYTES = 80
"""For each region."""
_SPARE_HUBS = 4
"""More sampled rows than stand for the hubs, in case chance has put many of the shortest in the sample."""


@dataclass(frozen=True)
class Demand:
    """What one search asks of its regions. The numbers are rows of the table."""

    plan: Plan
    effort: Effort
    regions: int
    references: float
    queries: float
    rows_in_task: float
    queries_in_task: float
    forecast: Forecast | None = None
    """With one, queries visit as many regions as it shows that they need."""


def count_sampled(demand: Demand, k: int) -> int:
    """The rows of each side that place a search's regions."""
    return demand.regions * max(LIMITS.sample_for_region, 4 * (k + 1))


class _Survey:
    """A fair sample of each side of one search, with enough rows for every region."""

    def __init__(self, demand: Demand, k: int) -> None:
        self.plan = demand.plan
        self.wanted = count_sampled(demand, k)
        self.query_rate = min(self.wanted / demand.queries, 1)
        self.reference_rate = min(self.wanted / demand.references, 1)
        self.references_in_region = self.reference_rate * demand.references / demand.regions

    def roles(self, table: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        """Which rows are in the sample of the queries, and which in that of the references."""
        chances = uniform(table["key"].to_numpy(), SAMPLE_SALT)
        asks, answers = self.plan.roles(table)
        return asks & (chances < self.query_rate), answers & (chances < self.reference_rate)

    def read(self, table: pa.Table) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The outlines and keys of the sampled rows, and which are in the sample of each side."""
        asks, answers = self.roles(table)
        rows = np.flatnonzero(asks | answers)
        points, keys, _ = self.plan.read(table.take(rows))
        return sketch(points), keys, asks[rows], answers[rows]


@dataclass(frozen=True)
class _Source:
    """Sampled rows, on the driver or cached on the executors."""

    rows: pa.Table | DataFrame
    tasks: int

    def total(self, measure: Callable[[pa.Table], State], state_bytes: int) -> State:
        """The sum of the measure of every chunk."""
        if isinstance(self.rows, pa.Table):
            return measure(self.rows)
        return fold_chunks(self.rows, lambda chunks: add_all(map(measure, chunks)), self.tasks, state_bytes)

    def work_on_groups(
        self, send: Callable[[pa.Table], Iterable[tuple[int, Block]]], work: Callable[[int, Block], Result]
    ) -> dict[int, Result]:
        """For each group that ``send`` addresses blocks to, the result of ``work`` on all its rows."""
        if isinstance(self.rows, pa.Table):
            return {group: work(group, block) for group, block in send(self.rows)}

        def receive(group: int, parts: list[Block]) -> Batches:
            return [to_blob((group, work(group, join(parts))))]

        return dict(collect_blobs(exchange_rows(self.rows, send, self.tasks, receive)))


def place_regions(
    frame: DataFrame, sample: DriverSample, demands: list[Demand], k: int, shares: np.ndarray
) -> list[Regions]:
    """The regions that meet each demand. ``frame`` holds the given share of each cohort."""
    surveys = [_Survey(demand, k) for demand in demands]
    with _open_source(frame, sample, surveys, shares) as source:
        divisions = _divide(source, sample, surveys, k)
        borders = [_draw_borders(*each, k) for each in zip(demands, surveys, divisions)]
        borders, tallies = _drop_small_regions(source, surveys, borders, k)
        hubs = _place_hubs(source, sample, surveys, k)
    regions = []
    for index, (demand, survey, tally) in enumerate(zip(demands, surveys, tallies)):
        references = tally.references / survey.reference_rate
        queries = tally.queries / survey.query_rate
        fitted = Regions.fit(borders[index], references, queries, demand.rows_in_task, demand.queries_in_task)
        regions.append(replace(fitted, hubs=hubs.get(index)))
    return regions


@contextmanager
def _open_source(
    frame: DataFrame, sample: DriverSample, surveys: list[_Survey], shares: np.ndarray
) -> Iterator[_Source]:
    """The driver's sample if it holds every row that the surveys want, and otherwise a larger one."""
    rates = np.zeros(len(shares))
    for survey in surveys:
        asking = survey.plan.join.query_cohorts
        answering = survey.plan.join.reference_cohorts
        rates[asking] = np.maximum(rates[asking], survey.query_rate)
        rates[answering] = np.maximum(rates[answering], survey.reference_rate)
    if (rates <= sample.rates).all() and (shares[rates > 0] == 1).all():
        yield _Source(sample.table, 1)
        return
    features = sample.space.features
    values = sum(survey.wanted for survey in surveys) * features.stored
    with keep_cached(pick_columns(take_share(frame, rates), features.columns, "cohort", "key")) as drawn:
        yield _Source(drawn, partitions_for(max(values / LIMITS.sample_values, LIMITS.fewest_streams)))


def _divide(source: _Source, sample: DriverSample, surveys: list[_Survey], k: int) -> list[list[Division]]:
    """For each search: the driver's sample places coarse cells, and a task divides each of those into regions."""
    members = Members([survey.plan.join for survey in surveys])
    searches = len(surveys)
    coarse = {}
    for index, survey in enumerate(surveys):
        rows, order = sample.of(survey.plan.join.reference_cohorts)
        cells = min(survey.wanted * sample.space.features.stored // LIMITS.sample_values + 1, len(rows) // 4)
        if cells > 1:
            coarse[index] = centres_of(survey.plan.read(rows).points, order, cells, 1)

    def send(chunk: pa.Table) -> Iterator[tuple[int, Block]]:
        for index, table, _ in members(chunk):
            outline, keys, _, answers = surveys[index].read(table)
            if not answers.any():
                continue
            block = merge_copies({"outline": outline[answers], "key": keys[answers], "copies": np.ones(answers.sum())})
            cells = np.zeros(len(block["key"]), dtype=int)
            if index in coarse:
                cells = cluster_of(block["outline"], coarse[index])
            for cell, rows in by_value(cells):
                yield cell * searches + index, take(block, rows)

    def divide(group: int, block: Block) -> Division:
        return divide_sample(block, surveys[group % searches].references_in_region, k)

    found = source.work_on_groups(send, divide)
    divisions: list[list[Division]] = [[] for _ in surveys]
    for group in sorted(found):
        divisions[group % searches].append(found[group])
    return divisions


def _draw_borders(demand: Demand, survey: _Survey, divisions: list[Division], k: int) -> Borders:
    centres, crowds, crowd_sizes = map(np.concatenate, zip(*divisions))
    # A crowd lends so many of its rows to those around it that chance cannot make them fewer than k.
    lending = np.minimum((4 * k + 40) * survey.reference_rate / crowd_sizes, 1)
    # Twice a cell's loans, because a region's room decides in the end how much it borrows.
    loans = 2 * demand.effort.loans
    margin = demand.effort.margin(demand.references / demand.regions, k)
    borders = Borders(Centres(centres, LIMITS.flat_centres), crowds, lending, demand.plan.crossing, loans, margin)
    if demand.forecast:
        return demand.forecast.fit_visits(borders, demand.effort)
    return borders


def _drop_small_regions(
    source: _Source, surveys: list[_Survey], borders: list[Borders], k: int
) -> tuple[list[Borders], list[Tally]]:
    """Borders within which every query has k neighbours, and their tallies. Only a sampled row is known to be there."""
    borders = list(borders)
    while True:
        tallies = _count_rows(source, surveys, borders)
        is_settled = True
        for index, tally in enumerate(tallies):
            centres = borders[index].centres
            owned = tally.references[: len(centres), 0]
            is_large = owned >= min(k + 1, owned.max())
            if not is_large.all():
                borders[index] = replace(borders[index], centres=Centres(centres.points[is_large], LIMITS.flat_centres))
                is_settled = False
        if is_settled:
            return borders, tallies


def _count_rows(source: _Source, surveys: list[_Survey], borders: list[Borders]) -> list[Tally]:
    """The sampled rows that each region of each search would get."""
    members = Members([survey.plan.join for survey in surveys])

    def measure(chunk: pa.Table) -> dict[int, Tally]:
        return {index: borders[index].tally(*surveys[index].read(table)) for index, table, _ in members(chunk)}

    tallies = source.total(measure, _TALLY_BYTES * sum(map(len, borders)))
    return [tallies[index] for index in range(len(surveys))]


def _place_hubs(source: _Source, sample: DriverSample, surveys: list[_Survey], k: int) -> dict[int, Hubs]:
    """The hubs of each search that has any, by its number."""
    counts = {}
    for index, survey in enumerate(surveys):
        plan = survey.plan
        known, _ = sample.of(plan.join.reference_cohorts)
        if plan.effort and plan.crossing != "nothing" and has_hubs(plan.read(known).points):
            counts[index] = math.ceil(count_hubs(k, plan.effort.cell_rows) * survey.reference_rate) + _SPARE_HUBS
    if not counts:
        return {}
    members = Members([survey.plan.join for survey in surveys])

    def find_shortest(chunk: pa.Table) -> dict[int, list[np.ndarray]]:
        shortest = {}
        for index, table, _ in members(chunk):
            if index in counts:
                _, answers = surveys[index].roles(table)
                points, keys, _ = surveys[index].plan.read(table.filter(answers))
                shortest[index] = [np.sort(order_by_length(points, keys))[: counts[index]]]
        return shortest

    found = source.total(find_shortest, 1)
    return {index: Hubs.of(np.concatenate(found[index]), count) for index, count in counts.items()}
