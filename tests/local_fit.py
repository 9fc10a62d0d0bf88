"""Classifiers' fits on a pandas table, with no Spark. Text is a category."""

from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pyarrow as pa

from spark_imbal.classifiers.rare_event_fit import RareEventFit
from spark_imbal.classifiers.rare_event_passes import TablePasses
from spark_imbal.classifiers.training import Training
from spark_imbal.classifiers.training_rows import ARRIVAL, GROUP, IS_MADE, TIME, WEIGHT, ClassSample, name_inputs
from spark_imbal.classifiers.twin import Twin
from spark_imbal.core.held import Held
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.memo import Memo
from spark_imbal.core.schema import FeatureColumns
from spark_imbal.evaluation.drift_table import tabulate_drift
from spark_imbal.kernels.features.derived import DerivedEncoder
from spark_imbal.kernels.features.encoding import Encoder
from spark_imbal.kernels.metrics.drift import histograms
from spark_imbal.kernels.privacy import HANDFUL
from spark_imbal.kernels.random.hashing import mix, uniform
from spark_imbal.kernels.weights import Census

CARRIED = {"time": TIME, "arrival": ARRIVAL, "group": GROUP}
ROLES = ["label", "weight", "made", *CARRIED]
"""Columns of these names are no features."""


def to_columns(table, names):
    kinds = [pa.string() if table[name].dtype == object else pa.float64() for name in names]
    return [pa.array(table[name], from_pandas=True).cast(kind) for name, kind in zip(names, kinds, strict=True)]


def open_table(table, seed, times):
    """A stand-in for the ``Training`` of a table on Spark."""
    names = [name for name in table if name not in ROLES]
    vocabularies = {index: [] for index, name in enumerate(names) if table[name].dtype == object}
    encoder = Encoder(names, len(names), vocabularies=vocabularies, times=[names.index(name) for name in times])

    labels = table["label"].to_numpy()
    weights = np.asarray(table.get("weight", np.ones(len(table))), dtype=float)
    weights = weights / weights.mean()
    is_real = ~np.asarray(table.get("made", np.zeros(len(table), dtype=bool)))
    sums = [np.bincount(labels[some], by) for some in (slice(None), is_real) for by in (None, weights[some])]
    census = Census(*sums)

    keys = mix(np.arange(len(table)), seed)
    columns = dict(zip(name_inputs(encoder), to_columns(table, names), strict=True))
    columns |= {"cohort": labels, "key": keys, WEIGHT: weights, IS_MADE: ~is_real}
    columns |= {inner: table[name].to_numpy() for name, inner in CARRIED.items() if name in table}
    rows = pa.table(columns)
    rates = np.minimum(LIMITS.sample_rows / census.real_rows, 1)
    sample = ClassSample(rows.filter(is_real & (uniform(keys, -1) < rates[labels])).sort_by("key"), rates)

    classes = list(range(len(census.rows)))
    training = Training.__new__(Training)
    training.frame = rows
    training.memo = Memo()
    training.encoder = encoder
    training.census = census
    training.sample = sample
    training.positive = 1 if len(classes) == 2 else None
    training.rows = SimpleNamespace(salt=seed)
    training._has_units = False
    training.table = SimpleNamespace(
        rows=len(table),
        classes=classes,
        sizes=census.rows,
        counts=dict(enumerate(census.rows.tolist())),
        features=SimpleNamespace(stored=len(names)),
        schema=SimpleNamespace(features=FeatureColumns(order=tuple(names))),
    )
    return training


def fit_rare_event(table, seed=0, times=(), **settings):
    """The fitted state, from a table whose labels count from 0. ``times`` names the columns of seconds since 1970."""
    training = open_table(table, seed, times)
    encoder = DerivedEncoder(**vars(training.encoder) | {"zone": "UTC"})
    settings |= {name: name for name in ("time", "group") if name in table}
    fit = RareEventFit(training.table.classes, training.positive, training.census, encoder.width, seed, **settings)
    passes = TablePasses(training.table, Held(training.frame, schema=None, sparkSession=None, readings=None))
    state = fit.run(encoder, training.sample, training.take_profile_rows(), passes)
    return replace(state, trainingRows=len(table))


def fit_classifier(classifier, table, seed=0, times=()):
    """The state of any other classifier. Its members are trained as a twin's are, but all of them, on all the rows."""
    training = open_table(table, seed, times)
    encoder = training.encoder
    counts = {index: table[encoder.columns[index]].value_counts() for index in encoder.vocabularies}
    words = {index: encoder.rank_words(rows[rows >= HANDFUL].to_dict()) for index, rows in counts.items()}
    training.encoder = replace(encoder, vocabularies=words)
    training.choose_units()
    whole = Twin(table["label"].to_numpy(), np.zeros(len(table), bool), classifier._count_member_rows(training.table))
    with patch("spark_imbal.classifiers.ensemble._TWIN_MEMBERS", 1000):
        members = classifier._learn_twin(training, training.frame, whole)
    with patch.object(classifier, "_learn", return_value=members):
        return replace(classifier._train(training), trainingRows=len(table))


def check_drift(state, table):
    """What ``drift`` returns, by column."""
    values = state.observe(to_columns(table, state.encoder.columns))
    return tabulate_drift(state, histograms(state.profile.edges, values)).set_index("column")


def score(state, table):
    """The probability of class 1."""
    return state.encoder.average(to_columns(table, state.encoder.columns), state.score_matrix)[:, 1]
