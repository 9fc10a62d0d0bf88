"""The classifier to try first."""

from typing import Any

from pyspark.sql import DataFrame

from spark_imbal.classifiers.base import CLASSIFIER, Classifier, get_features
from spark_imbal.classifiers.census import CountedRows
from spark_imbal.classifiers.ensemble import LEARNER_PARAMS, MEMBERS
from spark_imbal.classifiers.features import encoder_of_schema
from spark_imbal.classifiers.learner_params import read_booster_settings, read_directions, require_few_classes
from spark_imbal.classifiers.model import ClassifierModel
from spark_imbal.classifiers.rare_event_fit import FEWEST_ROWS_OF_A_CLASS, RareEventFit
from spark_imbal.classifiers.rare_event_passes import TablePasses
from spark_imbal.classifiers.task_memory import read_python_memory
from spark_imbal.classifiers.timing import make_fold_columns
from spark_imbal.classifiers.training import Training
from spark_imbal.classifiers.vocabularies import find_many_valued
from spark_imbal.core.errors import ImbalError, listed
from spark_imbal.core.facts import TIMING, Facts
from spark_imbal.core.fitted import FittedRareEvent
from spark_imbal.core.history_columns import find_history, list_entities_with_rates
from spark_imbal.core.labels import Label
from spark_imbal.core.schema import FeatureColumns
from spark_imbal.core.settings import NAME, Rule, Setting, is_number, number, whole
from spark_imbal.engine.keys import Keyed
from spark_imbal.engine.made_rows import flag_made_rows
from spark_imbal.engine.table import Table
from spark_imbal.kernels.features.derived import DerivedEncoder
from spark_imbal.kernels.trees.early_stopping import MOST_TREES

_THRESHOLD = Rule(
    "float | Literal['likeliest']",
    "a number from 0 to 1, or 'likeliest'",
    lambda value: value == "likeliest" or is_number(value) and 0 <= value <= 1,
)


class RareEventModel(ClassifierModel):
    """A fitted ``RareEventClassifier``. Its ``score`` and ``probability`` are true probabilities.

    Returns
    -------
    DataFrame
        From ``transform``, the table with ``probability``, ``rawPrediction``, ``prediction`` and ``score``.

    Examples
    --------
    >>> df = spark.range(400).selectExpr("id % 100 as x", "id % 100 < 5 as label")
    >>> si.RareEventClassifier(inputCols=["x"]).fit(df).threshold
    0.05
    """

    _state_type = FittedRareEvent
    _learned: FittedRareEvent

    @property
    def threshold(self) -> float | None:
        """``prediction`` is positive where ``score`` is at least this. None with more than two classes."""
        return self._learned.threshold


class RareEventClassifier(Classifier):
    """Boosted trees for a rare class, whose scores are true probabilities. It takes a table of any size.

    A small pilot model finds the common rows that are hard to tell from rare ones. Each member trains on every rare
    row and on its own draw of mostly hard ones, corrects for that draw exactly, and stops early. Text columns may
    have any number of categories, and times also give the hour and the day of the week.

    Returns
    -------
    RareEventModel
        From ``fit``.

    References
    ----------
    Fithian and Hastie (2014), "Local Case-Control Sampling"; Wang, Zhang and Wang (2021), "Nonuniform Negative
    Sampling and Log Odds Correction with Rare Events Data".

    Examples
    --------
    >>> df = spark.range(2000).selectExpr("id % 50 as amount", "string(id % 7) as shop", "id % 50 < 2 as fraud")
    >>> model = si.RareEventClassifier(labelCol="fraud", inputCols=["amount", "shop"]).fit(df)
    >>> model.transform(df).selectExpr("round(avg(score), 2)", "count_if(prediction)").first()[:]
    (0.04, 80)
    """

    settings = {
        **CLASSIFIER,
        "numEstimators": Setting(5, "The number of members. More see more of a large table.", MEMBERS),
        "ratio": Setting(
            None,
            "Rare rows / drawn rows of a large class; 0 keeps all that fit. Default: 0.2, but 20,000 rows at least.",
            number(0, 1),
        ),
        "maxRows": Setting(
            None,
            "The most rows that one member draws. Default: as many as a task of 2 GB holds.",
            whole(2 * FEWEST_ROWS_OF_A_CLASS),
        ),
        "learnerParams": Setting(None, "Settings of the members' trees, under XGBoost's names.", LEARNER_PARAMS),
        "groupCol": Setting(None, "Such as a customer. Without a time, validate on whole groups.", NAME),
        "timeCol": Setting(None, "Validate on the latest rows, and learn a category's rate from its past only.", NAME),
        **TIMING,
        "threshold": Setting(
            None,
            "The least score that predicts the positive class. Default: that class's rate in training.",
            _THRESHOLD,
        ),
    }
    _model_type = RareEventModel

    @property
    def _gives_probabilities(self) -> bool:
        return True

    def _list_rated_columns(self, dataset: DataFrame) -> list[str]:
        features = self._choose_features(dataset)
        entities = list_entities_with_rates(find_history(dataset))
        names = [name for name in features.categorical if name not in entities]
        return find_many_valued(dataset, names)

    def _flag_made_rows(self, dataset: DataFrame, features: FeatureColumns) -> DataFrame:
        return flag_made_rows(dataset, type(self).__name__)

    def _check(self, table: Table, positive: Label | None) -> None:
        classes = len(table.classes)
        if positive is None and is_number(self.getThreshold()):
            raise ImbalError(
                f"A threshold parts two classes, but there are {listed(table.classes)}.",
                fix="Leave it out, or use MinimumRisk with Costs.matrix.",
                job_fix="Leave it out.",
            )
        fewest_rows = FEWEST_ROWS_OF_A_CLASS * classes
        if self.getMaxRows() is not None and self.getMaxRows() < fewest_rows:
            raise ImbalError(
                f"maxRows is {self.getMaxRows()}, which is too few for {classes} classes. Use {fewest_rows} or more.",
                setting="maxRows",
                value=str(fewest_rows),
            )
        require_few_classes(classes, MOST_TREES, self.getLearnerParams() or {})

    @staticmethod
    def _make_encoder(table: Table, counted: CountedRows) -> DerivedEncoder:
        return DerivedEncoder(**vars(encoder_of_schema(table, get_features(table.schema))))

    def _make_carried_columns(self, rows: Keyed, facts: Facts) -> dict[str, Any]:
        return make_fold_columns(rows, facts, self.getSeed())

    def _train(self, training: Training) -> FittedRareEvent:
        assert isinstance(training.encoder, DerivedEncoder)
        fit = self._plan_fit(training)
        sample = training.take_sample()
        profiled = training.take_profile_rows() if self._has_profile else None
        return fit.run(training.encoder, sample, profiled, TablePasses(training.table, training.frame, training.memo))

    def _plan_fit(self, training: Training) -> RareEventFit:
        table = training.table
        history = find_history(table.source)
        entities = list_entities_with_rates(history)
        names = training.encoder.columns
        given = dict(self.getLearnerParams() or {})
        constraints = given.pop("monotone_constraints", {})
        return RareEventFit(
            classes=table.classes,
            positive=training.positive,
            census=training.census,
            stored_values=table.features.stored,
            seed=training.rows.salt,
            members=self.getNumEstimators(),
            ratio=self.getRatio(),
            most_rows=self.getMaxRows(),
            tree_settings=read_booster_settings(given),
            directions=read_directions(constraints, get_features(table.schema), table.classes, training.positive),
            threshold=self.getThreshold(),
            group=training.facts.group,
            time=training.facts.time,
            history={index: history[name] for index, name in enumerate(names) if name in history},
            unrated=[index for index, name in enumerate(names) if name in entities],
            memory=read_python_memory(table.source.sparkSession, self.getNumEstimators()),
            memo=training.memo,
        )
