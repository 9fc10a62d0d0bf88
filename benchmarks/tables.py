"""Stored figures as Markdown tables. A job without figures has no row."""

from collections.abc import Callable, Iterator
from statistics import mean, median

from benchmarks import (
    csv_typing,
    drift,
    events,
    helping,
    history,
    neighbours,
    paths,
    predicting,
    quality,
    races,
    real_quality,
    samplers,
    scale,
    serving,
    shapes,
    speed,
    workflows,
)
from benchmarks.harness import Figures

Stored = dict[str, Figures]
Rows = Iterator[list[str]]
_MEMORY = {"driver": "Driver's Python", "driver JVM": "Driver's JVM", "worker": "Python worker"}
_REQUEST_DIGITS = {"median": 1, "tail": 1, "rate": 0}


def _seconds(figures: Figures) -> str:
    return f"{figures['seconds']:.1f} s"


def _megabytes(size: float) -> str:
    return f"{size / 1e6:,.{int(size < 1e7)}f} MB"


def _speed(stored: Stored) -> Rows:
    return races.tabulate([*speed.RACES, *csv_typing.RACES, *workflows.RACES, *predicting.RACES], stored)


def _more_speed(stored: Stored) -> Rows:
    return races.tabulate([*speed.MORE_RACES, *shapes.RACES, *samplers.RACES], stored)


def _paths(stored: Stored) -> Rows:
    return races.tabulate(paths.RACES, stored)


def _history(stored: Stored) -> Rows:
    return races.tabulate(history.RACES, stored)


def _workflows(stored: Stored) -> Rows:
    return workflows.tabulate(stored)


def _serving(stored: Stored) -> Rows:
    yield ["Through", "Call", "Store", "Median, ms", "99th percentile, ms", "Requests a second", "Median ÷ no store's"]
    cases = stored.get("serving-requests", {}).get("cases", [])
    bases = {case["through"]: case["runs"] for case in cases if case["store"] == serving.GIVEN}
    for case in cases:
        runs = case["runs"]
        cells = [_with_range([run[name] for run in runs], digits) for name, digits in _REQUEST_DIGITS.items()]
        ratio = ""
        if case["call"] == "predict" and case["store"] != serving.GIVEN:
            ratio = _with_range([run["median"] / base["median"] for run, base in zip(runs, bases[case["through"]])], 2)
        yield [case["through"], f"`{case['call']}`", case["store"], *cells, ratio]


def _with_range(values: list[float], digits: int) -> str:
    return f"{median(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def _history_growth(stored: Stored) -> Rows:
    yield ["Events", "Time", "Processor time", *_MEMORY.values(), "Executor's JVM", "Shuffled"]
    for size in ("smaller", "larger"):
        if found := stored.get("history-tenfold", {}).get(size):
            sizes = (_megabytes(found[name]) for name in [*_MEMORY, "executor JVM", "shuffled"])
            yield [f"{found['rows']:,}", _seconds(found), f"{found['processor']:.1f} s", *sizes]


def _helps(stored: Stored) -> Rows:
    figures = ["average precision", "sets better / worse", "balanced accuracy"]
    yield ["Sampler", *(f"{learner}: {figure}" for learner in helping.LEARNERS for figure in figures)]
    plain = stored.get("helps-none", {}).get("sets")

    def cells(sets: Figures, learner: str, decision: str) -> list[str]:
        gains = [sets[name][learner]["averagePrecision"] - plain[name][learner]["averagePrecision"] for name in sets]
        means = [f"{mean(one[learner][key] for one in sets.values()):.3f}" for key in ("averagePrecision", decision)]
        record = f"{sum(gain > 0.01 for gain in gains)} / {sum(gain < -0.01 for gain in gains)}"
        return [means[0], "" if sets is plain else record, means[1]]

    rows = [(job, title, "atHalf") for job, title in helping.TITLES.items()]
    rows.insert(1, ("none", "No sampler, threshold at the rate", "atRate"))
    for job, title, decision in rows if plain else ():
        if sets := stored.get(f"helps-{job}", {}).get("sets"):
            yield [title, *(cell for learner in helping.LEARNERS for cell in cells(sets, learner, decision))]


def _passes(stored: Stored) -> Rows:
    yield ["Rows", "Time", "Passes over the table", *_MEMORY.values(), "Shuffled"]
    if figures := stored.get("large-rare-event"):
        sizes = (_megabytes(figures[name]) for name in [*_MEMORY, "shuffled"])
        yield [f"{figures['rows']:,}", _seconds(figures), f"{figures['passes']:.1f}", *sizes]


def _by_table(stored: Stored, figure: str, digits: int) -> Rows:
    methods = {title: stored[name]["sets"] for name, title in real_quality.METHODS.items() if name in stored}
    yield ["Table", "Rows", "Rate", *methods]
    for name, facts in next(iter(methods.values()), {}).items():
        values = (f"{sets[name][figure]:.{digits}f}" for sets in methods.values())
        yield [name, f"{facts['rows']:,}", f"{facts['rate']:.1%}", *values]
    if methods and figure != "scoreOverRate":
        means = (mean(each[figure] for each in sets.values()) for sets in methods.values())
        yield ["**Mean**", "", "", *(f"**{value:.{digits}f}**" for value in means)]


def _events(stored: Stored) -> Rows:
    return events.tabulate(stored)


def _real(stored: Stored) -> Rows:
    return _by_table(stored, "averagePrecision", 3)


def _losses(stored: Stored) -> Rows:
    return _by_table(stored, "logLoss", 4)


def _rates(stored: Stored) -> Rows:
    return _by_table(stored, "scoreOverRate", 2)


def _commands(stored: Stored) -> Rows:
    yield ["Command", "Time", "Passes over the input"]
    if found := stored.get("passes-train"):
        yield ["`spark-imbal train`, 1M rows, with a cold start", _seconds(found), f"{found['passes']:.1f}"]


def _recall(stored: Stored) -> Rows:
    yield ["Table", "Rows", "`searchEffort`", "Recall", "`estimateRecall`"]
    for name, case in neighbours.CASES.items():
        found = stored.get(f"recall-{name}")
        if found and case.divisor == 1:
            recall = f"{found['recall']:.3f}" if "recall" in found else ""
            yield [case.title, f"{case.data.rows:,}", f"{case.effort:g}", recall, f"{found['estimate']:.3f}"]


def _shrunken_recall(stored: Stored) -> Rows:
    yield ["Table", "Rows", "Limits", "`estimateRecall`"]
    for name, case in neighbours.CASES.items():
        found = stored.get(f"recall-{name}")
        if found and case.divisor > 1:
            yield [case.title, f"{case.data.rows:,}", f"÷ {case.divisor:,}", f"{found['estimate']:.3f}"]


def _billion(stored: Stored) -> Rows:
    yield ["True neighbours that reach a row's task", "Found within a task", "Recall", "Copies of a row"]
    if found := stored.get("recall-billion"):
        yield [*(f"{found[name]:.3f}" for name in ("reached", "found", "recall")), f"{found['copies']:.1f}"]


def _shapeless(stored: Stored) -> Rows:
    yield ["Regions that a row visits", "Recall", "Distance to the found neighbours, over that to the true ones"]
    if found := stored.get("recall-shapeless"):
        yield [str(found["visits"]), f"{found['recall']:.3f}", f"{found['farther']:.3f}"]


def _neighbours(stored: Stored) -> Rows:
    yield ["Approximate against exact search", "Agreement", "Note"]
    for name, title in {"danger": "Borderline-SMOTE's DANGER rows", "enn": "Rows that ENN removes"}.items():
        if found := stored.get(f"neighbours-{name}"):
            yield [
                f"{title}, Jaccard index",
                f"{found['jaccard']:.3f}",
                f"the exact set has {found['rows']:,} of the rows compared",
            ]


def _quality(stored: Stored) -> Rows:
    yield ["Method", "Average precision", "ROC area"]
    for name, title in quality.METHODS.items():
        if name in stored:
            sets = stored[name]["sets"].values()
            yield [title, *(f"{mean(one[key] for one in sets):.3f}" for key in ("averagePrecision", "areaUnderROC"))]


def _published(stored: Stored) -> Rows:
    yield ["Data set", "Published F-measure", "Ours", "Difference"]
    for name, found in stored.get("published", {}).get("sets", {}).items():
        theirs, ours = quality.PUBLISHED[name], found["fMeasure"]
        yield [name, f"{theirs:.3f}", f"{ours:.3f}", f"{ours - theirs:+.3f}"]


def _tenfold(stored: Stored) -> Rows:
    yield ["Operation", "Rows", "Time", *_MEMORY.values()]
    for name, (title, _) in scale.OPERATIONS.items():
        if found := stored.get(f"tenfold-{name}"):
            smaller, larger = found["smaller"], found["larger"]
            time = _growth(smaller["seconds"], larger["seconds"], "{:.1f} s".format)
            peaks = (_growth(smaller[role], larger[role], _megabytes) for role in _MEMORY)
            yield [title, f"{smaller['rows']:,} → {larger['rows']:,}", time, *peaks]


def _growth(before: float, after: float, text: Callable[[float], str]) -> str:
    if not before:
        return f"unused → {text(after)}"
    return f"{text(before)} → {text(after)} ({after / before:.2f}×)"


def _awkward(stored: Stored) -> Rows:
    yield ["Table", "Rows", *(f"{name}: {figure}" for name in scale.SEARCHES for figure in ("time", "Python worker"))]
    for title, data in scale.AWKWARD.items():
        if found := stored.get(f"awkward-{data.kind}"):
            runs = [found[name] for name in scale.SEARCHES]
            cells = [cell for run in runs for cell in (_seconds(run), _megabytes(run["worker"]))]
            yield [title, f"{runs[0]['rows']:,}", *cells]


def _executors(stored: Stored) -> Rows:
    yield ["Operation", "Rows", "One executor", "Two", "Speed-up", "Shuffled", "Bytes shuffled a row", "Core µs a row"]
    if "executors-1" in stored and "executors-2" in stored:
        for name in scale.MAIN:
            one, two = stored["executors-1"][name], stored["executors-2"][name]
            times = _seconds(one), _seconds(two), f"{one['seconds'] / two['seconds']:.2f}×"
            yield [scale.OPERATIONS[name][0], f"{two['rows']:,}", *times, *_cost_by_row(two)]


def _large(stored: Stored) -> Rows:
    yield ["Operation", "Rows", "Time", *_MEMORY.values(), "Shuffled", "Bytes shuffled a row", "Core µs a row"]
    for name, (title, _) in scale.OPERATIONS.items():
        if found := stored.get(f"large-{name}"):
            peaks = (_megabytes(found[role]) for role in _MEMORY)
            yield [title, f"{found['rows']:,}", _seconds(found), *peaks, *_cost_by_row(found)]


def _cost_by_row(on_two_cores: Figures) -> list[str]:
    shuffled, seconds, rows = (on_two_cores[key] for key in ("shuffled", "seconds", "rows"))
    return [_megabytes(shuffled), f"{shuffled / rows:.1f}", f"{2e6 * seconds / rows:.1f}"]


def markdown(stored: Stored) -> dict[str, str]:
    """The text of each block that has figures, by its marker's name."""
    blocks = {}
    if machine := stored.get("machine"):
        blocks["machine"] = f"Measured on {machine['hardware']}, with {machine['software']}."
    tables = [_events, _real, _losses, _rates, _quality, _published, _helps]
    tables += [_speed, _more_speed, _workflows, _commands, _paths]
    tables += [_history, _history_growth]
    tables += [_serving]
    tables += [_recall, _shrunken_recall, _billion, _shapeless, _neighbours]
    tables += [_passes, _large, _tenfold, _awkward, _executors]
    tables += [drift.false_alarms, drift.misses]
    for table in tables:
        header, *rows = table(stored)
        if rows:
            lines = [f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]]
            blocks[table.__name__.lstrip("_")] = "\n".join(lines)
    return blocks


def fill_page(page: str, blocks: dict[str, str]) -> str:
    """The page with each block between its ``<!-- name -->`` and ``<!-- /name -->``. One without them is left out."""
    for name, text in blocks.items():
        start = f"<!-- {name} -->"
        end = f"<!-- /{name} -->"
        if start in page:
            page = f"{page[: page.index(start)]}{start}\n\n{text}\n\n{page[page.index(end) :]}"
    return page
