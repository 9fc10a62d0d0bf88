"""What each job can be told. One field is one TOML key and one flag."""

import sys
from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError, field_validator, model_validator

from spark_imbal.core.costs import Costs
from spark_imbal.core.durations import DELAY, DURATION, Duration
from spark_imbal.core.errors import ImbalError, hint
from spark_imbal.core.stages.history import ALL_TIME
from spark_imbal.io.options import Featured, Job, Labelled, Reading, Scalar, Settings, WritingTable
from spark_imbal.workflow.recipe_rules import PAIR
from spark_imbal.workflow.recipes import SAMPLERS, MethodSettings, Recipe, SamplerName

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Cost = Annotated[float | str | None, Field(union_mode="left_to_right")]
Moment = Annotated[float | str | None, Field(union_mode="left_to_right")]
"""A time, which is a number where the time column is one."""
_NEEDS_ALERTS = "describes a budget of alerts, so it needs --alerts too"


def _write_date(time: Any) -> Any:
    """TOML has dates of its own."""
    if isinstance(time, date):
        return time.isoformat()
    return time


def _write_entity(entity: Any) -> Any:
    """A file may write an entity of several columns as a list, as Python does."""
    return PAIR.join(map(str, entity)) if isinstance(entity, list) else entity


def _read_window(text: str) -> Duration:
    return text if text == ALL_TIME else DURATION.check("Each of --windows", text)


def _refuse_flags(job: BaseModel, keys: list[str], reason: str) -> None:
    """Refuse the first of these flags that the job was given."""
    for key in keys:
        if getattr(job, key):
            raise ValueError(f"{flag(key)} {reason}.")


class Judged(Labelled):
    positive: Scalar | None = Field(None, description="The class to find. Default: 1 or true, else the rarer class.")
    cost_fp: Cost = Field(None, description="Cost of a false alarm: a number or a column.")
    cost_fn: Cost = Field(None, description="Cost of a miss: a number or a column.")

    @model_validator(mode="after")
    def _costs_come_together(self) -> "Judged":
        if (self.cost_fp is None) != (self.cost_fn is None):
            raise ValueError("Give both --cost-fp and --cost-fn: a decision weighs one against the other.")
        return self

    def costs(self) -> Costs | None:
        if self.cost_fp is None or self.cost_fn is None:
            return None
        return Costs(self.cost_fp, self.cost_fn)

    def cost_columns(self) -> list[str]:
        return [cost for cost in (self.cost_fp, self.cost_fn) if isinstance(cost, str)]


class Learning(Judged, Featured):
    group: str | None = Field(
        None, description="Without --time, keep rows that share this column on one side of every split."
    )
    time: str | None = Field(None, description="Test on the latest rows by this column.")
    label_delay: str | None = Field(None, description="How long after its row a label is known, such as 7d, or 0.")
    label_time: str | None = Field(None, description="The column that says when each label became known.")
    entities: list[str] = Field(
        [], description=f"Give each row the past of these, such as card,terminal. A pair is card{PAIR}terminal."
    )
    values: list[str] = Field(
        [], description="Numbers to sum over an entity's past. Default: the features with fractions, if 3 at most."
    )
    windows: list[str] = Field([], description="How far back to look, such as 1h,7d. Default: what suits the times.")

    @field_validator("entities", mode="before")
    @classmethod
    def _join_pairs(cls, entities: Any) -> Any:
        if not isinstance(entities, list):
            return entities
        return list(map(_write_entity, entities))

    @model_validator(mode="after")
    def _check_timing(self) -> "Learning":
        self.read_delay()
        self.read_windows()
        if self.label_delay is not None and self.label_time:
            raise ValueError("Give --label-delay or --label-time, not both: each says when a label is known.")
        if not self.entities:
            _refuse_flags(self, ["values", "windows"], "describes the past of an entity, so it needs --entities too")
        return self

    def read_delay(self) -> Duration | None:
        if self.label_delay is None:
            return None
        delay: Duration = DELAY.check("--label-delay", self.label_delay)
        return delay

    def read_windows(self) -> list[Duration]:
        return list(map(_read_window, self.windows))

    def list_named_columns(self) -> list[str]:
        parts = [name.strip() for entity in self.entities for name in entity.split(PAIR)]
        return [*super().list_named_columns(), *parts]


class Resample(MethodSettings, Featured, WritingTable):
    """Balance a table's classes and write the new table."""

    method: SamplerName = Field("smote", description=f"The sampler: {', '.join(SAMPLERS)}.")


class Train(Recipe, Learning):
    """Fit a model, test it on held-out rows, and write model/, metrics.json and report.html."""

    test_size: float = Field(0.2, gt=0, lt=1, description="Share of the rows held out for the test.")


class Budgeted(Settings):
    alerts: int | None = Field(
        None, ge=1, description="A budget: this many of the best rows in each period are alerts."
    )
    per: list[str] = Field([], description="Columns whose values make a period of the budget.")
    per_day: str | None = Field(
        None, description="A date or time column, each of whose days is a period of the budget."
    )
    group: str | None = Field(None, description="Spend the budget on whole groups of this column, such as cards.")
    value: str | None = Field(None, description="Spend the budget by the score times this column.")
    cooldown: str | None = Field(None, description="How long after an alert its group is passed over, such as 3d.")
    time: str | None = Field(None, description="Each row's time, for the cooldown. Default: --per-day.")

    @model_validator(mode="after")
    def _describes_a_budget(self) -> "Budgeted":
        if self.alerts is None:
            _refuse_flags(self, ["per", "per_day", "group", "value", "cooldown"], _NEEDS_ALERTS)
        if self.cooldown and not self.time and not self.per_day:
            raise ValueError("--cooldown needs each row's time. Give --time or --per-day.")
        return self

    @model_validator(mode="after")
    def _check_cooldown(self) -> "Budgeted":
        if self.cooldown is not None:
            DURATION.check("--cooldown", self.cooldown)
            if not self.group:
                raise ValueError("--cooldown keeps a group from being alerted again, so it needs --group too.")
        return self


class WithModel(Reading):
    model: str = Field(min_length=1, description="A saved model, such as the model/ folder that train wrote.")
    trusted: bool = Field(False, description="Allow a pickled scikit-learn learner, which can run any code.")
    events: str | None = Field(None, description="For a model with history: the log, with its known labels.")


class ScoreJob(Budgeted, WithModel, WritingTable):
    """Add a saved model's scores and predictions to a table."""

    reasons: int | None = Field(None, ge=1, description="Add this many reasons to each alert, or else each row.")
    alerted: str | None = Field(None, description="What earlier runs wrote, so that their cooldowns go on.")

    @model_validator(mode="after")
    def _describes_a_cooldown(self) -> "ScoreJob":
        if not self.cooldown:
            _refuse_flags(self, ["time", "alerted"], "is read only for a cooldown, so it needs --cooldown too")
        return self


class Drift(WithModel):
    """Say how far new rows have moved from those that a model was trained on."""

    output: str = Field("", description="A folder for drift.json. Default: only print the table.")
    reference: str | None = Field(None, description="Rows to compare with, in place of the model's own profile.")


class Fill(WithModel):
    """Fill a history store from a log, so that a service can score with a saved model."""

    history: str = Field("", description="The store's SQLite file, or redis://... Default: $SPARK_IMBAL_HISTORY.")
    keep: str | None = Field(None, description="How much older than the latest events a request may be, such as 30d.")
    # The input is the log and the store is the output, so these are no flags here.
    output: Literal[""] = Field("", exclude=True)
    overwrite: Literal[False] = Field(False, exclude=True)
    events: None = Field(None, exclude=True)


class Monitor(WithModel):
    """Say how a model is doing in each period, with or without labels, and write monitor.json and report.html."""

    output: str = Field("", description="A folder for monitor.json and report.html. Default: only print the table.")
    time: str | None = Field(None, description="When each row happened. Default: the model's.")
    every: str = Field("1d", description="The length of a period.")
    label: str | None = Field(None, description="The column that holds the class, if known. Default: the model's.")
    label_delay: str | None = Field(None, description="How long after its row a label is known. Default: the model's.")
    label_time: str | None = Field(None, description="The column that says when each label became known.")
    end: Moment = Field(None, description="Until when there should be rows, so that a feed that has stopped shows.")
    as_of: Moment = Field(None, description="When the labels were read. Default: --end, or the last row's time.")
    reference: str | None = Field(None, description="Rows to compare with, in place of the model's own profile.")
    fail: Literal["any", "latest"] | None = Field(
        None, description="Exit with code 3 if 'any' period needs a look, or only if the 'latest' does."
    )

    _write_dates = field_validator("end", "as_of", mode="before")(_write_date)


class Evaluate(Budgeted, Judged):
    """Measure a scored table, and write metrics.json and report.html."""

    score_col: str = Field("score", description="The column of scores or probabilities.")
    prediction_col: str = Field("prediction", description="The column of predicted classes.")
    action_col: str | None = Field(None, description="Measure each action in this column. Default: a policy's.")
    weight_col: str | None = Field(None, description="A column of row weights.")
    beta: float = Field(1.0, gt=0, description="Weight of recall in the F-measure.")
    time: str | None = Field(None, description="Also give the metrics for each day, week or month of this column.")
    amount: str | None = Field(
        None, description="Also give the share of this column, in positive rows, that is caught."
    )
    cluster: str | None = Field(None, description="Intervals resample this column's clusters. Default: --group.")


class Compare(Learning):
    """Rank recipes on the same folds, and write the best as a configuration for train."""

    recipes: list[str] = Field([], description="Run only these of the default recipes.")
    extra_recipes: dict[str, dict[str, Any]] = Field({}, description="A recipe of your own: train's keys, as JSON.")
    metric: str | None = Field(
        None, description="The metric to rank by. Default: cost if given, else averagePrecision."
    )
    folds: int = Field(5, ge=2, description="Number of folds.")


class BacktestJob(Recipe, Learning, Budgeted):
    """Train on the past, test on the next period and move on, and write metrics.json and report.html."""

    time: str | None = Field(None, description="When each row happened. Default: the one column of dates or times.")
    group: str | None = Field(None, description="Such as cards: intervals resample them, and alerts also go to them.")
    every: str | None = Field(None, description="The length of a period, such as 7d. Default: to fill the later half.")
    periods: int | None = Field(None, ge=1, description="How many periods are tested. Default: 4.")
    train: str | None = Field(None, description="A sliding training window, such as 28d. Default: all the past.")
    start: str | None = Field(None, description="When the first period starts, such as 2024-03-01.")
    end: str | None = Field(None, description="When the last ends. Default: where the labels stop being complete.")
    model: str | None = Field(None, min_length=1, description="A saved model to hold the recipes against, as it is.")
    trusted: bool = Field(False, description="Allow a pickled scikit-learn learner, which can run any code.")
    extra_recipes: dict[str, dict[str, Any]] = Field({}, description="A further recipe: train's keys, as JSON.")
    metric: str | None = Field(None, description="What the verdict goes by. Default: cost, else averagePrecision.")
    cluster: str | None = Field(None, description="Intervals resample this column's clusters. Default: --group.")
    amount: str | None = Field(None, description="Also give the share of this column that is caught.")
    scored: bool = Field(False, description="Also write the scored test rows, as scored.parquet.")

    _write_dates = field_validator("start", "end", mode="before")(_write_date)

    @model_validator(mode="after")
    def _describes_a_budget(self) -> "BacktestJob":
        """A group has a use without a budget too."""
        if self.alerts is None:
            _refuse_flags(self, ["per", "per_day", "value", "cooldown"], _NEEDS_ALERTS)
        return self


class Demo(Job):
    """Try four approaches on 9,857 real loans, of which 517 went bad."""

    output: str = Field("spark-imbal-demo", min_length=1, description="Where the result goes.")


JOBS: dict[str, type[Job]] = {
    job.get_command(): job
    for job in (Resample, Train, ScoreJob, Evaluate, Compare, BacktestJob, Drift, Monitor, Fill, Demo)
}
AnySettings = TypeVar("AnySettings", bound=BaseModel)


def flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def read_local(path: str) -> bytes:
    return Path(path).read_bytes()


def load(
    job: type[AnySettings], config: str | Path | None, flags: dict[str, Any], read: Callable[[str], bytes] = read_local
) -> AnySettings:
    """The file's settings with the flags laid over them. Tables such as [set] are merged key by key."""
    values = {}
    if config:
        values = _read_toml(str(config), read)
    for key, value in flags.items():
        earlier = values.get(key)
        if isinstance(earlier, dict) and isinstance(value, dict):
            values[key] = earlier | value
        else:
            values[key] = value
    try:
        return job(**values)
    except ValidationError as error:
        # One message for each key: a value that fits no member of a union has a problem for each.
        problems = {problem["loc"][:1]: _explain(job, problem) for problem in error.errors()}
        raise ImbalError(" ".join(problems.values())) from None


def load_recipes(recipes: dict[str, dict[str, Any]]) -> dict[str, Recipe]:
    """The value of --extra-recipes, with each recipe checked."""
    return {name: load(Recipe, None, keys) for name, keys in recipes.items()}


def _read_toml(path: str, read: Callable[[str], bytes]) -> dict[str, Any]:
    try:
        values = tomllib.loads(read(path).decode("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise ImbalError(f"Cannot read the configuration {path} as UTF-8 TOML: {error}.") from None
    return {key.replace("-", "_"): value for key, value in values.items()}


def _explain(job: type[BaseModel], problem: Any) -> str:
    if problem["type"] == "value_error":
        return str(problem["ctx"]["error"])
    key = problem["loc"][0]
    if problem["type"] == "missing":
        return f"{flag(key)} is required (or {key} in the --config file)."
    if problem["type"] == "extra_forbidden":
        return f"There is no setting {key!r}.{hint(key, job.model_fields)}"
    return f"{flag(key)} cannot be {problem['input']!r}. {problem['msg']}."
