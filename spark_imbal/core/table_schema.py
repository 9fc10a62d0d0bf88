"""The columns that play a part in a stage, checked once against a DataFrame."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from pyspark.sql import Column, DataFrame

from spark_imbal.core.errors import ImbalError
from spark_imbal.core.history_columns import find_history, list_offered
from spark_imbal.core.label_columns import label_value
from spark_imbal.core.labels import Label
from spark_imbal.core.schema import FeatureColumns, feature_columns, is_plain_type, require_columns

if TYPE_CHECKING:  # Workers import this file, and pyspark.ml would slow their start.
    from spark_imbal.core.configured import Configured


@dataclass(frozen=True, eq=False)
class TableSchema:
    """Whoever is handed one trusts it. It holds for any table that keeps the columns that it names."""

    label: str
    labels: Column
    """The label as Python sees it, with NaN as null."""
    id: str | None
    strata: tuple[str, ...]
    features: FeatureColumns | None = None

    @classmethod
    def check(
        cls, df: DataFrame, label: str, id: str | None = None, strata: Sequence[str] = (), known: Sequence[Label] = ()
    ) -> "TableSchema":
        """Refuse a label, an id or strata that the table lacks or that cannot serve."""
        labels = label_value(df, label, known=known)
        require_columns(df, [id], "idCol")
        require_columns(df, strata, "strataCols")
        for name in strata:
            kind = df.schema[name].dataType
            if not is_plain_type(kind):
                raise ImbalError(f"Column {name!r} is {kind.simpleString()}, so it cannot form strata.")
        return cls(label, labels, id, tuple(strata))

    @classmethod
    def for_stage(cls, df: DataFrame, stage: "Configured", features: FeatureColumns | None = None) -> "TableSchema":
        """The columns that the stage's settings name, with these ``features`` if it has chosen its own."""
        known = [stage._get("positiveLabel"), *(stage._get("counts") or ())]
        schema = cls.check(df, stage.getLabelCol(), stage.getIdCol(), stage._get("strataCols") or (), known)
        if not stage._reads_features():
            return schema
        return replace(schema, features=features or read_named_features(df, stage))


def read_named_features(df: DataFrame, stage: "Configured") -> FeatureColumns:
    """The features that a stage's settings name. If they name none that the table has, those of its history."""
    inputs = stage.getInputCols()
    if inputs is None and not stage.isSet("featuresCol") and stage.getFeaturesCol() not in df.columns:
        inputs = list_offered(find_history(df)) or None
    return feature_columns(
        df, inputs, stage.getFeaturesCol(), stage.getCategoricalCols(), stage.getLabelCol(), stage.getIdCol()
    )
