"""Each row's reasons, worked out in the same way for Spark and for a Predictor."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_imbal.core.errors import ImbalError
from spark_imbal.core.fitted import FittedClassifier, FittedRareEvent
from spark_imbal.core.settings import whole
from spark_imbal.kernels import arrays
from spark_imbal.kernels.features.encoding import Encoder
from spark_imbal.kernels.trees.attribution import Attribution, of_class, tree_shap
from spark_imbal.kernels.trees.members import SklearnMember, SparkMember

FIELDS = ("feature", "value", "contribution")
BASE_SUFFIX = "Base"

_VALUES_AT_ONCE = 2**21
_LONGEST_TYPED_NUMBER = 14

Attribute = Callable[[list[pa.Array], np.ndarray], Attribution]
"""From an encoder's inputs, and a class for each row, to each feature's push toward that class."""


class Reasons(NamedTuple):
    """Three flat arrays that hold ``each`` reasons for one row after another, and every row's base value."""

    features: pa.Array
    values: pa.Array
    contributions: pa.Array
    base: np.ndarray
    each: int

    @property
    def fields(self) -> tuple[pa.Array, ...]:
        return self.features, self.values, self.contributions


def checked_top(top: int | None) -> int | None:
    return None if top is None else whole(1).check("top", top)


def require_explainable(states: Sequence[object]) -> int:
    """The place of the one classifier among the states of a model's stages."""
    places = [place for place, state in enumerate(states) if isinstance(state, FittedClassifier)]
    if len(places) != 1:
        raise ImbalError(
            f"Reasons need a fitted model with exactly one spark_imbal classifier, but this has {len(places)}. Pass the"
            " result of such a classifier's fit, or a PipelineModel that holds one."
        )
    for member in getattr(states[places[0]], "members", ()):
        if isinstance(member, (SklearnMember, SparkMember)):
            raise ImbalError(
                f"The learner {type(member.model).__name__} cannot be explained. Train with learner='gbt', 'adaboost'"
                " or 'tree'."
            )
    return places[0]


class Reasoner:
    """Loads the trees, so make one in each process."""

    def __init__(self, state: FittedClassifier) -> None:
        self.encoder = state.encoder
        self.attribute = _margin(state) if isinstance(state, FittedRareEvent) else _mean_of_members(state)
        self.names = pa.array(state.feature_names, pa.string())
        self.step = max(1, _VALUES_AT_ONCE // (len(self.names) * len(state.classes)))

    def __call__(self, inputs: list[pa.Array], shown: list[pa.Array], toward: np.ndarray, top: int | None) -> Reasons:
        """``shown`` has each plain column in doubles or text. A vector is shown from ``inputs``."""
        each = min(top or len(self.names), len(self.names))
        chosen, sizes = np.empty((len(toward), each), dtype=np.intp), np.empty((len(toward), each))
        base, texts = np.empty(len(toward)), [pa.array([], pa.string())]
        for start in range(0, len(toward), self.step):
            some = slice(start, start + self.step)
            part = [column[some] for column in inputs]
            contributions, base[some] = self.attribute(part, toward[some])
            chosen[some] = np.argsort(-contributions, axis=1, kind="stable")[:, :each]
            sizes[some] = np.take_along_axis(contributions, chosen[some], axis=1)
            if self.encoder.is_vector:
                texts.append(_slot_texts(self.encoder, part, chosen[some]))
            else:
                texts.append(_column_texts([column[some] for column in shown], chosen[some]))
        return Reasons(self.names.take(chosen.ravel()), pa.concat_arrays(texts), pa.array(sizes.ravel()), base, each)


def _margin(state: FittedRareEvent) -> Attribute:
    """A column that the encoder derived gives its part to the features that it was made from."""
    boosters, owners = state.boosters(), state.encoder.owners()

    def attribute(inputs: list[pa.Array], toward: np.ndarray) -> Attribution:
        rows = state.encoder.matrix(inputs)
        parts = np.asarray(sum(tree_shap(booster, rows) for booster in boosters)) * (state.slope / len(boosters))
        if state.positive is None:
            parts, intercepts = of_class(parts, toward), state.intercepts[toward]
        else:  # XGBoost's one margin is the log odds of the second class.
            sign = 2 * state.positive - 1
            parts, intercepts = sign * parts[:, :, 0], sign * np.diff(state.intercepts)
        return Attribution(parts[:, :-1] @ owners, parts[:, -1] + intercepts)

    return attribute


def _mean_of_members(state: FittedClassifier) -> Attribute:
    explainers = [member.explainer(len(state.classes)) for member in state.members]
    # The one-hot columns of a category stand together, and count as one feature.
    firsts = np.searchsorted(state.encoder.outputs()[0], np.arange(state.encoder.width))

    def attribute(inputs: list[pa.Array], toward: np.ndarray) -> Attribution:
        rows = state.encoder.matrix(inputs)
        contributions, base = np.zeros(rows.shape), np.zeros(len(toward))
        for explain in explainers:
            part = explain(rows, toward)
            contributions += part.contributions
            base += part.base
        return Attribution(np.add.reduceat(contributions, firsts, axis=1) / len(explainers), base / len(explainers))

    return attribute


def _column_texts(columns: list[pa.Array], chosen: np.ndarray) -> pa.Array:
    """Only the chosen values are turned into text, a column at a time."""
    order = np.argsort(chosen.ravel(), kind="stable")
    ends = np.cumsum(np.bincount(chosen.ravel(), minlength=len(columns)))
    texts = []
    for column, rows in zip(columns, np.split(order // chosen.shape[1], ends[:-1])):
        if len(rows):
            picked = arrays.whole(column).take(rows)
            texts.append(_number_texts(arrays.numbers(picked)) if pa.types.is_floating(picked.type) else picked)
    return pa.concat_arrays([text.cast(pa.string()) for text in texts]).take(np.argsort(order))


def _slot_texts(encoder: Encoder, inputs: list[pa.Array], chosen: np.ndarray) -> pa.Array:
    vectors = arrays.vectors_of_parts(*inputs[1:])
    numbers = np.take_along_axis(arrays.matrix(vectors, encoder.width, False), chosen, axis=1).ravel()
    texts = _number_texts(numbers).to_numpy(zero_copy_only=False)
    for slot, words in encoder.vocabularies.items():
        named = (chosen.ravel() == slot) & np.isin(numbers, np.arange(len(words)))
        texts[named] = np.array(words, dtype=object)[numbers[named].astype(np.intp)]
    return pa.array(texts, pa.string())


def _number_texts(numbers: np.ndarray) -> pa.Array:
    """The shortest text of each. A float's 0.1 is 0.10000000149011612 as a double, and is shown as 0.1."""
    texts = pa.array(numbers, from_pandas=True).cast(pa.string())
    is_long = arrays.flags(pc.greater(pc.utf8_length(texts).fill_null(0), _LONGEST_TYPED_NUMBER))
    is_whole = (np.abs(numbers) <= 2**53) & (np.trunc(numbers) == numbers)
    with np.errstate(over="ignore", invalid="ignore"):
        singles, wholes = numbers.astype(np.float32), numbers.astype(np.int64)
    for shorter, fits in ((singles, is_long & (singles == numbers)), (wholes, is_whole)):
        if fits.any():
            texts = pc.if_else(fits, pa.array(shorter).cast(pa.string()), texts)
    return texts
