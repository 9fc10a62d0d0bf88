"""``backtest``: test a recipe period by period, beside other recipes and a saved model."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from pyspark.ml import PipelineModel
from pyspark.sql import DataFrame, SparkSession

from spark_imbal.cli import terminal
from spark_imbal.cli.budget import DAY, read_budget_flags, with_day
from spark_imbal.cli.features import audit_features, describe_task, find_time, remind_of_leaks
from spark_imbal.cli.results import METRICS, REPORT, RESULTS, describe_provenance, replace_nan, show_actions, show_gains
from spark_imbal.cli.saved_model import find_model_folder, load_model, may_read, names_column, read_saved_inputs
from spark_imbal.cli.settings import BacktestJob, WithModel, load_recipes
from spark_imbal.core.clocks import choose_clock
from spark_imbal.core.errors import ImbalError
from spark_imbal.core.schema import column
from spark_imbal.engine.frames import unpersist
from spark_imbal.evaluation.actions import hide_small_actions
from spark_imbal.evaluation.promises import name_promise
from spark_imbal.evaluation.wording import format_rate
from spark_imbal.io.reading import open_input
from spark_imbal.io.record import RECORD, Record, make_record
from spark_imbal.io.writing import FolderOutput
from spark_imbal.workflow.backtest import backtest
from spark_imbal.workflow.backtest_report import render_backtest
from spark_imbal.workflow.backtest_result import Backtest, write_times
from spark_imbal.workflow.recipes import Recipe, Task

SCORED = "scored.parquet"
SAVED = "saved"
"""The name under which the model of --model is tested."""
_SHOWN = {"averagePrecision": "avg prec", "precision": "precision", "recall": "recall"}
_SHOWN_AT_BUDGET = {"averagePrecision": "avg prec", "precisionAtBudget": "precision", "recallAtBudget": "recall"}
"""The metrics on the terminal, with headings that let a table fit in 80 columns."""


def run(spark: SparkSession, job: BacktestJob) -> None:
    recipes = _read_recipes(job)
    fitted, inputs, folders = _load_saved(spark, job)
    output = FolderOutput(spark, job, [SCORED, *RESULTS], [job.input, *folders])

    with open_input(spark, job, inputs) as source:
        source.require("the model", *inputs)
        source.require("--cluster", job.cluster)
        source.require("--amount", job.amount)
        timed = job.model_copy(update={"time": job.time or find_time(source.df, job, "A backtest")})
        budget = read_budget_flags(source, timed)
        described = describe_task(source, timed)
        terminal.show_counts({"input": described.table.counts})
        task, audit = audit_features(described.table.source, described.task, described.table.counts, job)
        df = with_day(_keep_used_columns(described.events, job, task, recipes, fitted), job)
        trial = backtest(
            fitted | {name: recipe.make_pipeline(task) for name, recipe in recipes.items()},
            df,
            labelCol=job.label,
            **task.facts.to_settings() | budget,
            **_read_timing(df, timed),
            metric=job.metric,
            positiveLabel=task.positiveLabel,
            costs=task.costs,
            amountCol=job.amount,
            clusterCol=job.cluster,
            handleInvalid=described.unlabelled,
        )
        record = make_record(spark, job, task.inputCols or [], input=described.table.counts)
        provenance = describe_provenance(record)
        try:
            page = render_backtest(trial, provenance=provenance, audit=audit, columns=source.df.columns)
            _write_results(output, job, trial, page, record)
        finally:
            unpersist(trial.scored)

    _show_results(trial, has_budget=bool(job.alerts))
    remind_of_leaks(audit, task)
    written = f"{SCORED}, {METRICS}" if job.scored else METRICS
    terminal.say(f"\n{trial.verdict}\nWrote {written} and {REPORT} in {job.output}")


def _read_recipes(job: BacktestJob) -> dict[str, Recipe]:
    """The recipe of the flags, under its method's name, and then the further ones."""
    for name in job.extra_recipes:
        if name == job.method or (job.model and name == SAVED):
            raise ImbalError(f"Another model of this backtest is called {name!r}.", fix="Rename the extra recipe.")
    return {job.method: job} | load_recipes(job.extra_recipes)


def _load_saved(spark: SparkSession, job: BacktestJob) -> tuple[dict[str, PipelineModel], dict[str, str], list[str]]:
    """The model of --model by its name, the types of its inputs, and its folder. All are empty without that flag."""
    if not job.model:
        return {}, {}, []
    reading = WithModel(**job.model_dump(include={"input", "output", "model", "trusted"}))
    folder = find_model_folder(spark, reading)
    model = load_model(folder, reading)
    return {SAVED: model}, read_saved_inputs(folder, model), [str(folder)]


def _keep_used_columns(
    df: DataFrame, job: BacktestJob, task: Task, recipes: Mapping[str, Recipe], fitted: Mapping[str, PipelineModel]
) -> DataFrame:
    """The table is cached, so it loses the columns that nothing reads."""
    flagged = job.model_copy(update={"exclude": []}).list_named_columns()
    named = {*flagged, task.timeCol, *(task.inputCols or []), *(task.valueCols or [])}
    named |= {name for recipe in recipes.values() for name in recipe.list_decision_columns(task)}

    def is_used(name: str) -> bool:
        is_in_recipe = any(names_column(recipe.set, name) for recipe in recipes.values())
        return name in named or is_in_recipe or any(may_read(model, name) for model in fitted.values())

    return df.select(*map(column, filter(is_used, df.columns)))


def _read_timing(df: DataFrame, job: BacktestJob) -> dict[str, Any]:
    """The flags that lay out the periods. Where the time is a number, so are the start and the end."""
    assert job.time is not None
    timing = job.model_dump(include={"every", "periods", "train", "start", "end"}, exclude_none=True)
    if choose_clock(df, job.time) != "number":
        return timing
    for key in timing.keys() & {"start", "end"}:
        try:
            timing[key] = float(timing[key])
        except ValueError:
            raise ImbalError(f"Column {job.time!r} holds numbers, so --{key} must be one too.") from None
    return timing


def _write_results(output: FolderOutput, job: BacktestJob, trial: Backtest, page: str, record: Record) -> None:
    with output.stage() as folder:
        if job.scored:
            trial.scored.drop(DAY).write.parquet(str(folder / SCORED))
        (folder / METRICS).write_json(replace_nan(_describe_results(trial)))
        (folder / REPORT).write_text(page)
        (folder / RECORD).write_json(record)


def _describe_results(trial: Backtest) -> dict[str, Any]:
    """The content of metrics.json."""
    return {
        "metric": trial.metric,
        "baseline": trial.baseline,
        "winner": trial.winner,
        "verdict": trial.verdict,
        "notes": trial.notes,
        "models": trial.summary.to_dict("index"),
        "periods": _list_records(trial.periods.reset_index()),
        "table": _list_records(trial.table),
        "actions": _list_records(trial.actions, are_actions=True),
        "actionsByPeriod": _list_records(trial.actionsByPeriod, are_actions=True),
        "promises": _list_records(trial.promises),
        "promisesByPeriod": _list_records(trial.promisesByPeriod),
    }


def _list_records(table: pd.DataFrame | None, are_actions: bool = False) -> list[dict[Any, Any]] | None:
    if table is None:
        return None
    if are_actions:
        table = hide_small_actions(table)
    times = table.select_dtypes(["datetime", "datetimetz"]).columns
    return table.assign(**{name: table[name].map(pd.Timestamp.isoformat) for name in times}).to_dict("records")


def _show_results(trial: Backtest, has_budget: bool) -> None:
    shown = _SHOWN_AT_BUDGET if has_budget else _SHOWN
    if trial.metric not in shown:
        shown = shown | {trial.metric: trial.metric}
    for name, table in trial.table.groupby("model", sort=False):
        figures = table.filter(["rows", "positives", *shown]).set_axis(write_times(table.start))
        title = f"{name}, by period"
        if has_budget:
            title += ", with the precision and recall of the budget"
        header = ["from", *(shown.get(each, each) for each in figures.columns)]
        terminal.show_table(title, header, figures.itertuples())
    if len(trial.summary) > 1:
        show_gains(f"The mean {trial.metric}, and the gain on {trial.baseline}", trial.summary)
    if trial.actions is not None:
        for name, table in trial.actions.groupby("model", sort=False):
            show_actions(f"{name}: the actions over all periods", table.set_index("action"))
    _show_promises(trial)
    if notes := [note for note in trial.notes if note not in trial.verdict]:
        terminal.say("\n" + "\n".join(notes))


def _show_promises(trial: Backtest) -> None:
    starts = write_times(trial.periods["start"])
    for overall, periods in trial._pair_promises():
        named = {f"{row.period}: {starts[row.period]}": row for row in periods.itertuples()} | {"all": overall}
        rows = []
        for name, row in named.items():
            ends = "-" if pd.isna(row.value) else f"{format_rate(row.low)} to {format_rate(row.high)}"
            rows.append([name, format_rate(row.value), ends, row.status])
        title = f"{overall.model}: {name_promise(overall)}"
        terminal.show_table(title, ["period", "value", "what chance allows", "status"], rows)
    if lines := trial._describe_promises():
        terminal.say("\n" + "\n".join(lines))
