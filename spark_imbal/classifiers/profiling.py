"""A fitted classifier's profile, made again from other rows than those that it was trained on."""

from dataclasses import replace

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_imbal.classifiers.census import count_rows
from spark_imbal.classifiers.model import ClassifierModel
from spark_imbal.classifiers.training import Training
from spark_imbal.classifiers.training_rows import get_inputs
from spark_imbal.core.held import Held
from spark_imbal.core.schema import column, feature_columns, require_columns
from spark_imbal.core.table_schema import TableSchema
from spark_imbal.engine.keys import assign_keys
from spark_imbal.engine.scoring import free_name
from spark_imbal.engine.table import Table
from spark_imbal.kernels.metrics.drift import Scores


def with_profile_of(model: ClassifierModel, df: DataFrame, was_trained_on: bool = True) -> ClassifierModel:
    """A copy of the model, with a profile of these rows. They need no label.

    ``was_trained_on`` says that a sampler made the model's training rows from them.
    """
    fitted = model._learned
    encoder = fitted.encoder
    require_columns(df, encoder.columns, "the model's features")
    label = free_name(df, "label")
    rows: DataFrame
    if isinstance(df, Held):
        rows = df.keep(encoder.columns).with_column(label, np.zeros(df.count(), dtype=np.int32))
    else:
        rows = df.select(*map(column, encoder.columns), F.lit(0).alias(label))
    features = feature_columns(rows, encoder.columns, "", None, label, None)
    table = Table(rows, replace(TableSchema.check(rows, label), features=features), least_classes=1)
    with assign_keys(table, 0, "profile") as keyed:
        sample = Training(keyed, encoder, count_rows(table, None)).take_profile_rows()
    columns = get_inputs(sample, encoder)
    scores = Scores(fitted.score_for_profile(columns), np.full(len(sample), table.rows / len(sample)))
    if was_trained_on and fitted.profile and fitted.profile.scoreRows is not None:
        profile = fitted.profile_features(columns, len(sample) / table.rows).with_scores_like(scores, fitted.profile)
    else:
        profile = fitted.profile_features(columns, None).with_scores(scores, None)
    copied = model.copy()
    copied._learned = replace(fitted, profile=profile)
    return copied
