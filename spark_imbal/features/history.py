"""Each entity's past, as columns."""

import math
import re
from collections import Counter
from collections.abc import Collection
from typing import Any

from pyspark.ml import Estimator, Model
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_imbal.core import durations
from spark_imbal.core.clocks import choose_clock, read_times
from spark_imbal.core.durations import DELAY, DURATION, Duration
from spark_imbal.core.errors import ImbalError, listed
from spark_imbal.core.history_tags import read_history_tag, tag_history_column
from spark_imbal.core.history_words import describe_column
from spark_imbal.core.label_columns import class_counts
from spark_imbal.core.labels import Label, find_label, is_zero_one, positive_label
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.persistence import FittedStage, Stage
from spark_imbal.core.platform import read_session_zone
from spark_imbal.core.schema import require_columns
from spark_imbal.core.settings import NAME, NAMES, POSITIVE, Rule, Setting
from spark_imbal.core.stages.history import ALL_TIME, FittedHistory, HistoryColumn, measure_window
from spark_imbal.engine.delivery import name_type
from spark_imbal.engine.made_rows import is_sampled
from spark_imbal.features.attaching import attach_history
from spark_imbal.features.coverage import begins_with_fitted_log, require_no_split, take_own_past, take_past
from spark_imbal.features.log import (
    has_repeated_ids,
    keep_one_of_each_id,
    list_event_columns,
    merge_repeated_ids,
    read_rows,
)
from spark_imbal.features.outlining import choose_windows, draw_outline, survey_times

_DRAW_OF_A_SEARCH = re.compile(r"(CrossValidator|TrainValidationSplit)_\w+_rand")
"""The column by which Spark's searches split a table. They leave it in the rows that they fit on."""


def _is_list(value: Any) -> bool:
    return isinstance(value, (list, tuple)) and len(value) > 0


def _is_entity(value: Any) -> bool:
    return NAME.accepts(value) or (_is_list(value) and NAMES.accepts(value))


def _copy_entity(entity: Any) -> str | list[str]:
    return entity if isinstance(entity, str) else list(entity)


def _list_columns_of(entity: str | list[str]) -> list[str]:
    return [entity] if isinstance(entity, str) else entity


def _is_window(value: Any) -> bool:
    return value == ALL_TIME or DURATION.accepts(value)


_ENTITIES = Rule(
    "Sequence[str | Sequence[str]]",
    "a list whose items are column names, or lists of them",
    lambda value: _is_list(value) and all(map(_is_entity, value)),
    lambda value: list(map(_copy_entity, value)),
)
_WINDOWS = Rule(
    "Sequence[str | float | timedelta]",
    "a list of durations above 0, such as ['1h', '7d'], among which 'all' is all time",
    lambda value: _is_list(value) and all(map(_is_window, value)),
    lambda value: [durations.to_plain(each) or ALL_TIME for each in value],
)


class HistoryModel(FittedStage, Model):
    """A fitted ``History``. It holds the recipe, and nothing about any entity.

    ``transform`` takes a whole log, and refuses a table that lacks its own past. ``score`` takes the two apart.

    Returns
    -------
    DataFrame
        From ``transform``, the table with the columns in ``outputCols``.

    Examples
    --------
    >>> log = spark.range(4).selectExpr("id as step", "'a' as card")
    >>> si.History(entityCols=["card"], timeCol="step", windows=[2]).fit(log).outputCols[0]
    'card_count_2'
    """

    _state_type = FittedHistory
    _learned: FittedHistory

    @property
    def windows(self) -> list[Duration]:
        """The windows, as they were given or chosen, from the shortest to the longest."""
        return list(self._learned.windows)

    @property
    def outputCols(self) -> list[str]:
        """The names of the columns that it adds."""
        return [each.name for each in self._learned.columns]

    @property
    def meanings(self) -> dict[str, str]:
        """What each of those columns holds, in words."""
        tags = {each.name: read_history_tag(tag_history_column(each, self._learned)) for each in self._learned.columns}
        return {name: describe_column(tag) for name, tag in tags.items() if tag}

    @property
    def positiveLabel(self) -> Label | None:
        """The class whose known labels are counted as positives. None without ``labelCol``."""
        return self._learned.positiveLabel

    def _transform(self, dataset: DataFrame) -> DataFrame:
        _require_log(dataset)
        columns = self._learned.columns
        require_free_names(dataset, columns)
        events, extent = take_own_past(dataset, self._learned)
        if self._learned.idCol and has_repeated_ids(events):
            return attach_history(dataset, merge_repeated_ids(events), extent, self._learned, columns)
        return attach_history(dataset, None, extent, self._learned, columns)

    def _transform_with(self, df: DataFrame, log: DataFrame, wanted: Collection[str] | None = None) -> DataFrame:
        """Add history from ``log``. Of the columns that need all of it, only the ``wanted`` ones are added.

        If it is not known which are wanted, all are added, provided that the log goes back far enough for them.
        """
        history = self._learned
        _require_table(df)
        _require_log(log)
        require_columns(log, list_event_columns(history), "the events")
        require_free_names(df, history.columns)
        if wanted is None:
            wanted = self.outputCols if begins_with_fitted_log(log, history) else []
        columns = [
            each for each in history.columns if each.window != ALL_TIME or each.is_offered or each.name in wanted
        ]
        reach = history.reach
        if any(each.window == ALL_TIME for each in columns):
            reach = math.inf
        events, extent = take_past(df, log, history, reach)
        if history.idCol:
            events = keep_one_of_each_id(events)
        return attach_history(df, events, extent, history, columns)


class History(Stage, Estimator):
    """Add each entity's past to every row: counts, sums, means, times since, and the rates of labels that were known.

    A row sees only earlier rows, and only the labels that had arrived by its time. A classifier that comes after it
    takes the new columns without being told.

    Returns
    -------
    HistoryModel
        From ``fit``.

    Examples
    --------
    >>> log = spark.range(4).selectExpr("id as step", "'a' as card", "10.0 * id as amount")
    >>> history = si.History(entityCols=["card"], valueCols=["amount"], timeCol="step", windows=[2])
    >>> history.fit(log).transform(log).where("step = 3").select("card_count_2", "card_amount_mean_2").first()[:]
    (2, 15.0)
    """

    settings = {
        "entityCols": Setting(None, "What has a past, such as a card. A list of columns is one entity.", _ENTITIES),
        "timeCol": Setting(None, "When each event happened: a date, a time or a number.", NAME),
        "valueCols": Setting(None, "Numbers to sum and average over each entity's past.", NAMES),
        "labelCol": Setting(None, "The class column, for the rates of known labels. A null is not known yet.", NAME),
        "labelDelay": Setting(None, "How long after its row a label is known. 0 is allowed.", DELAY),
        "labelTimeCol": Setting(None, "When each row's label became known, in place of labelDelay.", NAME),
        **POSITIVE,
        "windows": Setting(None, "How far back to look. Default: a ladder that suits the log's times.", _WINDOWS),
        "idCol": Setting(None, "The id of an event. Rows that share one count once.", NAME),
    }
    _model_type = HistoryModel

    def _fit(self, dataset: DataFrame) -> HistoryModel:
        self._check_settings()
        _require_log(dataset)
        _refuse_random_fold(dataset)
        entities = list(map(_list_columns_of, self.getEntityCols()))
        names = [name for entity in entities for name in entity]
        require_columns(dataset, names, "entityCols")
        require_columns(dataset, [self.getIdCol()], "idCol")

        name = self.getTimeCol()
        clock = choose_clock(dataset, name)
        is_numeric = clock == "number"
        zone = read_session_zone(dataset.sparkSession)
        self._check_units(is_numeric)
        time = read_times(dataset, name, clock, zone)
        arrival = F.lit(None).cast("double")
        if self.getLabelCol() and self.getLabelTimeCol():
            arrival = read_times(dataset, self.getLabelTimeCol(), clock, zone, "labelTimeCol")
        times = survey_times(dataset, name, time, arrival, is_numeric, to_choose=not self.getWindows())
        classes, positive = self._find_classes(dataset)

        history = FittedHistory(
            entities=entities,
            timeCol=name,
            valueCols=self.getValueCols() or [],
            windows=sorted(self.getWindows() or choose_windows(times, is_numeric), key=measure_window),
            labelCol=self.getLabelCol(),
            classes=classes,
            positiveLabel=positive,
            labelDelay=self.getLabelDelay(),
            labelTimeCol=self.getLabelTimeCol(),
            idCol=self.getIdCol(),
            clock=clock,
            zone=zone,
            entityTypes={name: name_type(dataset.schema[name].dataType) for name in names},
            outline=draw_outline(dataset, time, times, self.getIdCol()),
        )
        read_rows(dataset, history)  # This refuses columns of the wrong type.
        require_no_split(dataset, history, times.last)
        require_free_names(dataset, history.columns)
        return HistoryModel._fitted_by(self, history)

    def _check_settings(self) -> None:
        for setting in ("entityCols", "timeCol"):
            if not self._get(setting):
                raise ImbalError(f"History needs {setting}.", fix="Name the column.", setting=setting)
        label = self.getLabelCol()
        timings = self._given(["labelDelay", "labelTimeCol"])
        if len(timings) > 1:
            raise ImbalError("Give labelDelay or labelTimeCol, not both: each says when a label is known.")
        if label and not timings:
            raise ImbalError(
                f"History learns rates from {label!r}, so it must know when a label arrives. A model that is trained"
                " on labels which it will not have in use looks far better than it is.",
                fix="Give labelDelay, such as '7d', or labelTimeCol. If labels are known at once, give labelDelay=0.",
                job_fix="Give --label-delay, such as 7d, or --label-time. If labels are known at once, give"
                " --label-delay 0.",
            )
        entity_columns = [name for each in self.getEntityCols() for name in _list_columns_of(each)]
        for name in filter(None, [label, self.getLabelTimeCol()]):
            if name in [*entity_columns, *(self.getValueCols() or [])]:
                raise ImbalError(
                    f"Column {name!r} is known only once the label is, so as an entity or a value it would give the"
                    " label away.",
                    fix="Leave it out of entityCols and valueCols.",
                    job_fix="Leave it out of --entities and --values.",
                )

    def _check_units(self, is_numeric: bool) -> None:
        durations.measure(self.getLabelDelay() or 0, "labelDelay", self.getTimeCol(), is_numeric)
        for window in self.getWindows() or []:
            if window != ALL_TIME:
                durations.measure(window, "A window", self.getTimeCol(), is_numeric)

    def _find_classes(self, df: DataFrame) -> tuple[list[Label], Label | None]:
        if not self.getLabelCol():
            return [], None
        counts = class_counts(df, self.getLabelCol(), least=1, skip_nulls=True)
        classes = list(counts)
        if is_zero_one(classes):
            # A short log may have only one of the two so far.
            kind = type(classes[0])
            counts = {kind(0): 0, kind(1): 0} | counts
            classes = list(counts)
        if self.getPositiveLabel() is not None:
            return classes, find_label(self.getPositiveLabel(), classes)
        if len(classes) != 2:
            raise ImbalError(
                f"Column {self.getLabelCol()!r} has the labels {listed(classes)}, so it is not clear which to count.",
                fix="Set positiveLabel.",
                job_fix="Name one with --positive.",
            )
        return classes, positive_label(counts, None)


def _require_table(df: DataFrame) -> None:
    if getattr(df, "isStreaming", False):
        raise ImbalError(
            "History reads each entity's past from a table, so by itself it cannot run on a stream.",
            fix="Fit it on a table, fill a HistoryStore, and call spark_imbal.score(model, stream, history=address).",
        )
    require_columns(df, [], "History")


def _refuse_random_fold(df: DataFrame) -> None:
    for name in df.columns:
        if search := _DRAW_OF_A_SEARCH.fullmatch(name):
            raise ImbalError(
                f"{search[1]} splits the rows at random, so History would miss part of every past, and a model would be"
                " tested on rows that are older than some of its training rows.",
                fix="Give each setting's pipeline to spark_imbal.backtest or spark_imbal.compare, which test by time.",
            )


def _require_log(df: DataFrame) -> None:
    _require_table(df)
    if is_sampled(df):
        raise ImbalError(
            "History needs every real event, but this table comes from a sampler, which drops and invents rows.",
            fix="Put History before the sampler.",
        )


def require_free_names(df: DataFrame, columns: list[HistoryColumn]) -> None:
    """Refuse new columns that are too many, or whose names are taken."""
    if len(columns) > LIMITS.history_columns:
        raise ImbalError(
            f"The history would have {len(columns):,} columns, and the limit is {LIMITS.history_columns:,}.",
            fix="Give fewer entities, values or windows.",
        )
    uses = Counter(name.lower() for name in [*df.columns, *(each.name for each in columns)])
    if taken := [each.name for each in columns if uses[each.name.lower()] > 1]:
        raise ImbalError(
            f"History would write {listed(dict.fromkeys(taken), 3)}, but the table has that name, or an entity or a"
            " window is given twice.",
            fix="Drop or rename those columns, and give each entity and window once.",
        )
