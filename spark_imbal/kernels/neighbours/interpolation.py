"""New feature values between a parent and a partner, in the column's own type."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_imbal.kernels import arrays
from spark_imbal.kernels.arrays import Matrix
from spark_imbal.kernels.neighbours.space import SearchFeatures, slot_codes

Maker = Callable[[np.ndarray, np.ndarray, np.ndarray], pa.Array]
"""From each new row's seed number, partner row and step, which is below 1, to one column."""

_DAYS = (-719_161, 2_932_895)
"""Since 1970, just inside the years 1 to 9999, which are all that Python's dates have."""
_MICROSECONDS_IN_DAY = 86_400e6


def interpolate(start: pa.Array, end: pa.Array, steps: np.ndarray) -> pa.Array:
    """``start + step * (end - start)``; ``start`` itself where either is null, NaN or infinite."""
    kind = start.type
    if end.null_count:
        end = pc.coalesce(end, start)
    if (steps < 0).any():
        # A step away from the end can leave the type's range, so it is taken in doubles and clipped.
        outside = write_numbers(start, interpolate_floats(arrays.numbers(start), arrays.numbers(end), steps))
        return pc.if_else(steps < 0, outside, interpolate(start, end, np.maximum(steps, 0)))
    if pa.types.is_decimal(kind):
        return _interpolate_decimals(start, end, steps)
    null = arrays.flags(start.is_null()) if start.null_count else None
    if pa.types.is_floating(kind):
        moved = interpolate_floats(arrays.numbers(start), arrays.numbers(end), steps)
        return pa.array(moved, mask=null).cast(kind, safe=False)
    storage = _get_storage(kind)
    first, last = (part.view(storage).cast(pa.int64()).fill_null(0).to_numpy() for part in (start, end))
    # Unsigned, because the gap between two longs can overflow a long, and a double would round large values.
    gap = (np.maximum(first, last) - np.minimum(first, last)).view(np.uint64)
    stride = np.minimum(np.rint(steps * gap).astype(np.uint64), gap).view(np.int64)
    return pa.array(np.where(last >= first, first + stride, first - stride), mask=null).cast(storage).view(kind)


def _get_storage(kind: pa.DataType) -> pa.DataType:
    """The integer type that holds a column of integers, dates or times."""
    if pa.types.is_temporal(kind):
        return arrays.integer_type(kind)
    return kind


def interpolate_floats(start: np.ndarray, end: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """``start + step * (end - start)``, or ``start`` where the gap is not finite."""
    with np.errstate(invalid="ignore", over="ignore"):
        gap = end - start
    gap[~np.isfinite(gap)] = 0
    gap *= steps
    return start + gap


def _interpolate_decimals(start: pa.Array, end: pa.Array, steps: np.ndarray) -> pa.Array:
    wide = pa.decimal256(start.type.precision + 2, start.type.scale)  # With room for a difference and a sum.
    first = start.cast(wide)
    last = end.cast(wide)
    stride = pa.array(np.nan_to_num(arrays.numbers(pc.subtract(last, first))) * steps).cast(wide)
    moved = pc.add(first, stride).cast(wide)
    # The stride was rounded as a double, and so could pass an end.
    moved = pc.max_element_wise(moved, pc.min_element_wise(first, last), skip_nulls=False)
    return pc.min_element_wise(moved, pc.max_element_wise(first, last), skip_nulls=False).cast(start.type)


def write_numbers(column: pa.Array, values: np.ndarray) -> pa.Array:
    """The nearest values that the column's type holds. A gap on either side leaves the column's own value."""
    kind = column.type
    own = arrays.numbers(column)
    changes = np.isfinite(own) & np.isfinite(values) & (values != own)
    if pa.types.is_float64(kind) and changes.all():
        return pa.array(values)
    values = np.where(changes, values, 0)
    if pa.types.is_floating(kind):
        most = np.finfo(kind.to_pandas_dtype()).max
        return pc.if_else(changes, pa.array(np.clip(values, -most, most)).cast(kind, safe=False), column)
    if pa.types.is_decimal(kind):
        most = (10.0**kind.precision - 1) / 10.0**kind.scale * (1 - 1e-14)  # Just inside, despite rounding.
        return pc.if_else(changes, pa.array(np.clip(values, -most, most)).cast(kind), column)
    storage = _get_storage(kind)
    most = min(2.0 ** (storage.bit_width - 1) - 1, np.nextafter(2.0**63, 0))
    least = -most
    if pa.types.is_date32(kind):
        least, most = _DAYS
    elif pa.types.is_timestamp(kind):
        least, most = np.multiply(_DAYS, _MICROSECONDS_IN_DAY)
    whole = pa.array(np.clip(np.rint(values), least, most).astype(np.int64))
    return pc.if_else(changes, whole.cast(storage).view(kind), column)


def with_numbers(features: SearchFeatures, table: pa.Table, numbers: np.ndarray) -> pa.Table:
    """The rows with other values of their numeric features, given as ``SearchFeatures.read`` gives dense ones."""
    columns = dict(zip(table.column_names, map(arrays.whole, table.columns)))
    if not features.vector:
        return pa.table(
            columns | {name: write_numbers(columns[name], new) for name, new in zip(features.numeric, numbers.T)}
        )
    column = columns[features.vector]
    null = arrays.flags(column.is_null())
    own = arrays.matrix(column, features.width, sparse=False)
    new = own.copy()
    new[:, features.numeric_slots] = numbers
    if pa.types.is_struct(column.type):
        new = np.where(np.isfinite(own) & np.isfinite(new), new, own)
        return pa.table(columns | {features.vector: arrays.vectors(new, arrays.is_sparse(column), null, column.type)})
    values = write_numbers(column.flatten(), new[~null].ravel())
    return pa.table(
        columns | {features.vector: arrays.lists_of(values, np.where(null, 0, features.width), column.type, null)}
    )


def vote(codes: np.ndarray, seeds: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """For each seed, a row that has the commonest category among its neighbours. The nearest wins a tie."""
    ballots = codes[neighbours]
    support = np.zeros(ballots.shape, dtype=np.int32)
    for ballot in ballots.T:
        support += (ballots == ballot[:, None]) & (ballots != arrays.MISSING)
    winners = neighbours[np.arange(len(seeds)), support.argmax(axis=1)]
    return np.where((codes[seeds] == arrays.MISSING) | (codes[winners] == arrays.MISSING), seeds, winners)


def build_makers(
    features: SearchFeatures, table: pa.Table, seeds: np.ndarray, neighbours: np.ndarray
) -> dict[str, Maker]:
    """A maker for each feature column. ``seeds`` and their ``neighbours`` are rows of ``table``."""
    if features.vector:
        return {features.vector: _VectorMaker(features, arrays.whole(table[features.vector]), seeds, neighbours)}

    def make_number(column: pa.Array) -> Maker:
        return lambda seed, partner, steps: interpolate(column.take(seeds[seed]), column.take(partner), steps)

    def make_category(column: pa.Array) -> Maker:
        codes = arrays.codes(column)
        winners = vote(codes, seeds, neighbours)

        def make(seed: np.ndarray, partner: np.ndarray, _: np.ndarray) -> pa.Array:
            return column.take(np.where(codes[partner] == arrays.MISSING, seeds[seed], winners[seed]))

        return make

    makers = {name: make_number(arrays.whole(table[name])) for name in features.numeric}
    return makers | {name: make_category(arrays.whole(table[name])) for name in features.categorical}


class _VectorMaker:
    """The ``Maker`` of a column of vectors or arrays: its numbers are interpolated, and its categories voted on."""

    def __init__(self, features: SearchFeatures, column: pa.Array, seeds: np.ndarray, neighbours: np.ndarray) -> None:
        self.features = features
        self.column = column
        self.seeds = seeds
        self.rows = arrays.matrix(column, features.width, features.sparse)
        self.null = arrays.flags(column.is_null())
        self.nominal = self.rows[:, features.nominal_slots]
        if features.sparse:
            self.nominal = self.nominal.toarray()
        self.voted = np.empty((len(seeds), self.nominal.shape[1]))
        for slot, values in enumerate(self.nominal.T):
            self.voted[:, slot] = values[vote(slot_codes(values), seeds, neighbours)]
        if features.sparse:
            self.voted = _vote_on_sparse(features, self.rows, self.voted, neighbours)

    def __call__(self, seed: np.ndarray, partner: np.ndarray, steps: np.ndarray) -> pa.Array:
        parent = self.seeds[seed]
        partner = np.where(self.null[partner], parent, partner)
        if self.features.sparse:
            new = _interpolate_sparse(self.features, self.rows[parent], self.rows[partner], steps, self.voted[seed])
        else:
            new = interpolate_floats(self.rows[parent], self.rows[partner], steps[:, None])
            is_known = np.isfinite(self.nominal[partner])
            new[:, self.features.nominal_slots] = np.where(is_known, self.voted[seed], self.nominal[parent])
        if pa.types.is_struct(self.column.type):
            return arrays.vectors(new, arrays.is_sparse(self.column)[parent], self.null[parent], self.column.type)
        return self._make_arrays(parent, partner, steps, new)

    def _make_arrays(self, parent: np.ndarray, partner: np.ndarray, steps: np.ndarray, new: Matrix) -> pa.Array:
        """An array's numbers are interpolated again in their own type. Only its categories come from ``new``."""
        width = self.features.width
        null = self.null[parent]
        own = self.column.take(parent).flatten()
        others = self.column.take(np.where(null, parent, partner)).flatten()
        values = interpolate(own, others, steps[~null].repeat(width))
        if self.features.nominal_slots:
            is_nominal = np.tile(np.isin(np.arange(width), self.features.nominal_slots), (~null).sum())
            votes = pa.array(new[~null].ravel(), from_pandas=True).cast(own.type, safe=False)
            values = pc.if_else(is_nominal, votes, values)
        return arrays.lists_of(values, np.where(null, 0, width), self.column.type, null)


def _vote_on_sparse(features: SearchFeatures, rows: Matrix, voted: np.ndarray, neighbours: np.ndarray) -> Matrix:
    """The voted nominal and binary slots of each seed, as a sparse matrix of the full width."""
    from scipy import sparse

    def widen(values: Matrix, slots: list[int]) -> Matrix:
        entries = sparse.coo_matrix(values)
        columns = np.array(slots, dtype=np.intp)[entries.col]
        return sparse.csr_matrix((entries.data, (entries.row, columns)), shape=(len(voted), features.width))

    ones = (rows[:, features.binary_slots] == 1).astype(np.float64)
    # The nearest neighbour's extra half vote breaks a tie.
    support = sum(ones[neighbour] for neighbour in neighbours.T) + 0.5 * ones[neighbours[:, 0]]
    won = (support > (neighbours.shape[1] + 0.5) / 2).astype(np.float64)
    return widen(voted, features.nominal_slots) + widen(won, features.binary_slots)


def _interpolate_sparse(
    features: SearchFeatures, start: Matrix, end: Matrix, steps: np.ndarray, categories: Matrix
) -> Matrix:
    gap = end - start
    gap.data = np.where(np.isfinite(gap.data), gap.data, 0) * np.repeat(steps, np.diff(gap.indptr))
    new = start + gap
    new.data[np.isin(new.indices, features.nominal_slots + features.binary_slots)] = 0
    new = new + categories
    new.eliminate_zeros()
    new.sort_indices()
    return new
