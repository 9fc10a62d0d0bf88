"""``backtest``: checking its arguments, laying out its periods, and gathering its results."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import date, timedelta
from typing import Any

from pyspark import ml
from pyspark.sql import DataFrame

from spark_imbal.core import durations
from spark_imbal.core.costs import COSTS, Costs
from spark_imbal.core.errors import ImbalError, log, warn_of_unused
from spark_imbal.core.facts import Facts, open_stages
from spark_imbal.core.labels import Label, positive_label
from spark_imbal.core.persistence import Stage, StageWithClasses
from spark_imbal.core.schema import require_columns, require_numeric
from spark_imbal.core.settings import BETA, UNLABELLED, one_of, whole
from spark_imbal.core.streams import require_batch
from spark_imbal.engine.frames import keep_cached
from spark_imbal.engine.made_rows import is_sampled
from spark_imbal.engine.selection import Cooldown, read_cooldown
from spark_imbal.engine.splitting.periods import read_boundaries
from spark_imbal.engine.steady import explain_changes
from spark_imbal.evaluation.caught import CAUGHT_METRICS, read_budget
from spark_imbal.evaluation.wording import name_periods
from spark_imbal.kernels.metrics.outcomes import COST_METRICS, METRICS
from spark_imbal.workflow.backtest_entrants import Models, enter_models, find_last_training_time, is_fitted, name_models
from spark_imbal.workflow.backtest_plan import BacktestPlan
from spark_imbal.workflow.backtest_result import Backtest
from spark_imbal.workflow.backtest_rows import count_rows, make_calendar, survey_reach
from spark_imbal.workflow.backtest_runs import Outcome, Trials
from spark_imbal.workflow.backtest_schedule import MOST_PERIODS, WantedPeriods, lay_out_periods
from spark_imbal.workflow.preparing import gather_table_facts

_PERIODS = whole(1, MOST_PERIODS)


def backtest(
    models: ml.Estimator | ml.Transformer | Mapping[str, ml.Estimator | ml.Transformer],
    df: DataFrame,
    labelCol: str | None = None,
    timeCol: str | None = None,
    labelDelay: str | float | timedelta | None = None,
    every: str | float | timedelta | None = None,
    periods: int | None = None,
    train: str | float | timedelta | None = None,
    *,
    labelTimeCol: str | None = None,
    start: str | float | date | None = None,
    end: str | float | date | None = None,
    metric: str | None = None,
    positiveLabel: Label | None = None,
    costs: Costs | None = None,
    beta: float = 1.0,
    alerts: int | None = None,
    perCols: Sequence[str] | None = None,
    groupCol: str | None = None,
    cooldown: str | float | timedelta | None = None,
    valueCol: str | None = None,
    amountCol: str | None = None,
    clusterCol: str | None = None,
    weightCol: str | None = None,
    handleInvalid: str = "error",
) -> Backtest:
    """Train on the past, wait out the delay of the labels, score the next period, and move on.

    The label, time, group and delay that a stage names need not be given again.

    Parameters
    ----------
    models : Estimator, fitted model, or dict of them by name
        An estimator is fitted anew for each period, and a fitted model is scored as it is. The others are held against
        the first fitted model, or else against the first of all.
    df : DataFrame
        The whole log, with its labels.
    labelCol : str, optional
        The column of classes. Default: the models' own, else "label".
    timeCol : str, optional
        When each row happened: a date, a time or a number.
    labelDelay : duration, optional
        How long after its row a label is known, such as "7d". 0 is allowed.
    every : duration, optional
        The length of a period. Default: such that the periods fill the later half of the table.
    periods : int, optional
        How many periods are tested. Default: 4, or with ``start`` and ``every``, as many as fit.
    train : duration, optional
        The length of a sliding training window, on top of which comes ``labelDelay``. Default: all the past.
    labelTimeCol : str, optional
        When each label became known, in place of ``labelDelay``. Null means not yet.
    start, end : time, optional
        Where the first period starts, or where the last ends. By default it ends where the labels stop being complete.
    metric : str, optional
        What the verdict goes by. Default: ``cost`` with costs, else ``averagePrecision``.
    positiveLabel : label, optional
        The class of interest. Default: the models' own, else 1 or true, else the rarer class.
    costs : Costs, optional
        What each outcome costs. It adds ``cost`` and ``savings``.
    beta : float, default 1.0
        How many times more recall counts than precision in ``fMeasure``.
    alerts : int, optional
        A budget of alerts for each period. It adds ``precisionAtBudget`` and ``recallAtBudget``.
    perCols : list of str, optional
        Columns, such as a date, each of whose values has a budget of its own within a period.
    groupCol : str, optional
        Also spend the budget on whole groups, such as cards. It is the default of ``clusterCol``.
    cooldown : duration, optional
        How long after an alert its group is not alerted again. It carries over from each period to the next.
    valueCol, amountCol, weightCol : str, optional
        As in ``evaluate``: what the budget ranks by, what is caught, and how much each test row counts.
    clusterCol : str, optional
        Intervals resample the clusters of rows that share this column, and not single rows.
    handleInvalid : str, default "error"
        "skip" lets a label be null. Such a row is scored, but neither trained on nor measured.

    Returns
    -------
    Backtest
        Every metric for each model and period, the scored rows, and the verdict. Also the figures of each action of a
        ``Policy``, and whether each limit of a ``ThresholdTuner`` held.

    Examples
    --------
    >>> log = spark.range(500).selectExpr("int(id / 100) as day", "id % 50 as x", "id % 50 < 10 as label")
    >>> tree = si.CostSensitiveTreeClassifier(inputCols=["x"])
    >>> trial = si.backtest(tree, log, timeCol="day", labelDelay=1, every=1, periods=2)
    >>> trial.table[["period", "start", "averagePrecision"]].to_numpy().tolist()
    [[1.0, 2.0, 1.0], [2.0, 3.0, 1.0]]
    """
    named = name_models(models)
    said = {"timeCol": timeCol, "groupCol": groupCol, "labelDelay": labelDelay, "labelTimeCol": labelTimeCol}
    facts = _settle_facts(named, df, labelCol, said)
    timing = {"every": every, "periods": periods, "train": train, "start": start, "end": end}
    request = _read_request(df, facts, timing, trains=not all(map(is_fitted, named.values())))
    budget_group = facts.group if alerts else None
    measures = {
        "costs": costs,
        "beta": BETA["beta"].check("beta", beta),
        "alerts": alerts,
        "perCols": perCols,
        "groupCol": budget_group,
        "valueCol": valueCol,
        "amountCol": amountCol,
        "clusterCol": clusterCol or facts.group,
        "weightCol": weightCol,
        "handleInvalid": UNLABELLED["handleInvalid"].check("handleInvalid", handleInvalid),
    }
    rest = read_cooldown(cooldown, facts.time, None)
    _check_measures(df, measures, rest)
    metric = _choose_metric(metric, measures)

    with explain_changes(), ExitStack() as caches:
        caches.enter_context(keep_cached(df))
        plan, classes = _make_plan(named, df, facts, request, positiveLabel, handleInvalid == "skip")
        if costs is not None:
            costs._grid(classes, plan.positive)  # This refuses costs that do not suit the classes.
        doubts = plan.list_doubts()
        gaps = plan.list_gaps()
        _warn_of([*doubts, *gaps])
        trials = Trials(df, facts, plan.reach.present, classes, plan.positive, metric, measures, rest, caches)
        outcomes = _run(named, plan, trials)
        failures = _describe_failures(outcomes)
        scored = trials.unite([each for by_period in zip(*outcomes.values()) for each in by_period])
    _warn_of(failures)

    return Backtest(
        periods=plan.tabulate(),
        evaluations={name: [each.evaluation for each in own] for name, own in outcomes.items()},
        models={name: [each.model for each in own] for name, own in outcomes.items()},
        promises={name: [each.promises for each in own] for name, own in outcomes.items()},
        scored=scored,
        metric=metric,
        baseline=[*plan.fitted, *plan.recipes][0],
        notes=[*doubts, *gaps, *failures, *plan.list_omissions()],
        doubts=doubts,
        facts=facts,
        given=named,
        columns=df.columns,
        settings=_record_settings(trials, timing, cooldown),
    )


def _warn_of(notes: list[str]) -> None:
    for note in notes:
        warnings.warn(note, stacklevel=3)


def _record_settings(trials: Trials, timing: Mapping[str, Any], cooldown: Any) -> dict[str, Any]:
    """The arguments that were given or worked out, in their plain form."""
    settings = {"labelCol": trials.facts.label, **timing, "metric": trials.metric, "positiveLabel": trials.positive}
    settings |= {**trials.measures, **trials.facts.to_settings()}
    lengths = {"every": timing["every"], "train": timing["train"], "cooldown": cooldown}
    settings |= {name: durations.to_plain(length) for name, length in lengths.items()}
    return {name: value for name, value in settings.items() if value is not None}


def _settle_facts(models: Models, df: DataFrame, label: str | None, said: Mapping[str, Any]) -> Facts:
    facts = gather_table_facts(df, list(models.values()), labelCol=label, **said)
    facts = replace(facts, label=facts.label or "label")
    require_columns(df, [facts.label], "labelCol")
    require_batch(df, "A backtest")
    if is_sampled(df):
        raise ImbalError(
            "A backtest needs every real row, but this table comes from a sampler.",
            fix="Make the sampler a stage of the recipe, where it changes only the training rows.",
        )
    if not facts.time:
        raise ImbalError("A backtest needs each row's time.", fix="Give timeCol.")
    facts.read_arrival(df)  # This refuses a missing column, and a delay in the wrong unit.
    return facts


def _read_request(df: DataFrame, facts: Facts, timing: Mapping[str, Any], trains: bool) -> WantedPeriods:
    """The arguments that lay out the periods, in the units of the time column."""
    assert facts.time is not None
    is_numeric = make_calendar(df, facts.time).clock == "number"
    given = {name: value for name, value in timing.items() if value is not None}
    read: dict[str, Any] = {}
    for name, value in given.items():
        if name == "periods":
            read[name] = _PERIODS.check(name, value)
        elif name in ("start", "end"):
            (read[name],) = read_boundaries(df, facts.time, [value], name)
        else:
            read[name] = durations.measure(durations.DURATION.check(name, value), name, facts.time, is_numeric)
    if "train" in read and not trains:
        warn_of_unused("train", "every model is fitted already")
        del read["train"]
    return WantedPeriods(**read, delay=facts.measure_delay(df), trains=trains)


def _check_measures(df: DataFrame, measures: Mapping[str, Any], cooldown: Cooldown | None) -> None:
    """Refuse bad arguments of ``evaluate`` before any training."""
    alerts, per, group, value, amount = map(measures.get, ("alerts", "perCols", "groupCol", "valueCol", "amountCol"))
    budget, _ = read_budget(alerts, per, group, value, amount, cooldown)
    if budget and cooldown:
        budget.read_times(df)
    require_columns(df, measures["perCols"] or [], "perCols")
    for name in ("groupCol", "valueCol", "amountCol", "clusterCol", "weightCol"):
        require_columns(df, [measures[name]], name)
    if measures["costs"] is not None:
        require_numeric(df, COSTS.check("costs", measures["costs"])._columns(), "costs")


def _choose_metric(metric: str | None, measures: Mapping[str, Any]) -> str:
    if metric is None:
        return "cost" if measures["costs"] else "averagePrecision"
    metric = str(one_of(*METRICS, *CAUGHT_METRICS).check("metric", metric))
    needs = {
        "costs": metric in COST_METRICS,
        "alerts": metric.endswith("AtBudget"),
        "groupCol": metric.startswith("group"),
        "amountCol": "amountshare" in metric.lower() and not measures["valueCol"],
    }
    for name, is_needed in needs.items():
        if is_needed and not measures[name]:
            raise ImbalError(f"metric={metric!r} needs {name}.")
    return metric


def _make_plan(
    models: Models, df: DataFrame, facts: Facts, request: WantedPeriods, positive: Label | None, skips_unlabelled: bool
) -> tuple[BacktestPlan, list[Label]]:
    """The plan, and the classes."""
    assert facts.time is not None
    calendar = make_calendar(df, facts.time)
    reach = survey_reach(df, facts, calendar)
    periods = lay_out_periods(calendar, reach, request)
    classes, counts = count_rows(df, facts, periods, reach.present, skips_unlabelled, request.trains)
    if positive is None and len(classes) == 2:
        positive = _find_own_positive(models)
    recipes = [name for name, model in models.items() if not is_fitted(model)]
    fitted = {
        name: find_last_training_time(model) for name, model in models.items() if isinstance(model, ml.Transformer)
    }
    plan = BacktestPlan(calendar, reach, request, periods, counts, positive_label(classes, positive), recipes, fitted)
    plan.require_tests()
    first = calendar.write(periods[0].start)
    log.info("Testing from %s to %s. Periods: %d", first, calendar.write(periods[-1].end), len(periods))
    return plan, list(classes)


def _find_own_positive(models: Models) -> Label | None:
    """The first positive class that a stage names."""
    for stage in open_stages(models.values()):
        if isinstance(stage, StageWithClasses):
            return stage.positiveLabel
        if isinstance(stage, Stage) and stage._get("positiveLabel") is not None:
            return stage.getPositiveLabel()
    return None


def _run(models: Models, plan: BacktestPlan, trials: Trials) -> dict[str, list[Outcome]]:
    """Each model's outcome in each period."""
    entrants = enter_models(models, trials.df, trials.facts, plan.periods, trials.caches)
    wanted = []
    for period, counts in zip(plan.periods, plan.counts, strict=True):
        wanted += [(entrant, period, counts) for entrant in entrants if plan.is_tested(entrant.name, period)]
    outcomes = {name: [Outcome()] * len(plan.periods) for name in models}
    for (entrant, period, _), outcome in zip(wanted, trials.run(wanted), strict=True):
        outcomes[entrant.name][period.number - 1] = outcome
    return outcomes


def _describe_failures(outcomes: Mapping[str, Sequence[Outcome]]) -> list[str]:
    """A note for each model that could not be fitted in some periods. If it was measured in none, that is an error."""
    notes = []
    for name, own in outcomes.items():
        errors = {number: each.error for number, each in enumerate(own, 1) if each.error}
        if not errors:
            continue
        first_error = errors[min(errors)]
        if not any(each.evaluation for each in own):
            raise first_error
        notes.append(f"{name} could not be fitted for {name_periods(list(errors))}. {first_error.found}")
    return notes
