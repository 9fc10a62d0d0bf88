"""``audit``: columns that should not be features."""

import html
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame

from spark_imbal.core.errors import ImbalError, listed
from spark_imbal.core.history_tags import HistoryTag, read_history_tag
from spark_imbal.core.history_words import describe_column
from spark_imbal.core.label_columns import class_counts, class_index, label_value
from spark_imbal.core.labels import Label
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.schema import column, is_plain_type, require_columns
from spark_imbal.core.settings import NAMES
from spark_imbal.engine.blocks import stream_blocks
from spark_imbal.engine.exchange import partitions_for
from spark_imbal.engine.naming import inner_names
from spark_imbal.kernels.blocks import Block
from spark_imbal.kernels.metrics.findings import Finding, FindingKind, find_constant, list_findings
from spark_imbal.kernels.metrics.leaks import find_crowded_bins
from spark_imbal.kernels.metrics.summaries import Summary, ValueBins, summarise

_ADVICE = {
    "leak": "Leave a leak out, unless its value is known at the moment when the model has to decide.",
    "id": "Leave an id out: a model can only memorise it.",
    "code": "Name a code in categoricalCols, so that it is neither read as a quantity nor interpolated.",
    "constant": "A constant teaches a model nothing. Check that it was read and joined correctly.",
}
_NOUNS = {"leak": "suspected leak", "id": "suspected id", "code": "suspected code", "constant": "constant"}
_FEWEST_BINS = 32
_SAMPLE_BYTES = 2**15
"""The size of a summary's sample of distinct values."""


class Audit:
    """The columns that ``audit`` suspects. Print it, or show it in a notebook.

    Attributes
    ----------
    findings : pandas.DataFrame
        A row for each finding, leaks first: its ``column``, its ``kind`` ("leak", "id", "code" or "constant") and
        a ``message`` with the counts behind it, which names no value. It is empty when nothing is suspected.
    columns : list of str
        The columns that were checked.
    skipped : list of str
        The columns that were not, because they are Vectors, arrays or of another nested or binary type.
    rows : int
        The labelled rows, all of which were read.

    Examples
    --------
    >>> table = spark.range(100).selectExpr("id", "'EUR' as currency", "id % 10 = 0 as label")
    >>> si.audit(table, labelCol="label").findings[["column", "kind"]]
         column      kind
    0        id        id
    1  currency  constant
    """

    def __init__(self, findings: Sequence[Finding], columns: list[str], skipped: list[str], rows: int) -> None:
        ordered = sorted(findings, key=lambda finding: list(_ADVICE).index(finding.kind))
        self.findings = pd.DataFrame(ordered, columns=list(Finding._fields))
        self.columns = columns
        self.skipped = skipped
        self.rows = rows

    def columns_of(self, kind: FindingKind) -> list[str]:
        """The columns with this kind of finding. An id is not listed as a leak, though in a sorted table it is one."""
        columns = self.findings["column"][self.findings["kind"] == kind].tolist()
        ids = self.columns_of("id") if kind == "leak" else []
        return [name for name in columns if name not in ids]

    def _headline(self) -> str:
        kinds = self.findings["kind"].value_counts()
        seen = ", ".join(_count_noun(kinds[kind], noun) for kind, noun in _NOUNS.items() if kind in kinds)
        scope = f"Checked {_count_noun(len(self.columns), 'column')} in {_count_noun(self.rows, 'row')}"
        return f"{scope}: {seen or 'no leak, id or constant'}."

    def _notes(self) -> list[str]:
        notes = [advice for kind, advice in _ADVICE.items() if kind in set(self.findings["kind"])]
        if self.skipped:
            notes.append(f"Not checked: {listed(self.skipped)}. Audit the plain columns that they were made from.")
        return notes

    def __repr__(self) -> str:
        lines = [f"- {name!r} ({kind}): {message}" for name, kind, message in self.findings.itertuples(index=False)]
        return "\n".join([self._headline(), *lines, *self._notes()])

    def _repr_html_(self) -> str:
        parts = [f"<p>{html.escape(self._headline())}</p>"]
        if not self.findings.empty:
            with pd.option_context("display.max_colwidth", None):
                parts.append(self.findings.to_html(index=False, justify="left"))
        parts += [f"<p>{html.escape(note)}</p>" for note in self._notes()]
        return "".join(parts)


def _count_noun(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def audit(df: DataFrame, labelCol: str, inputCols: Sequence[str] | None = None) -> Audit:
    """Look for columns that give the label away, ids, codes and constants, before a model learns from them.

    A leak is a column in which a value, a range of values or being missing all but settles a row's class. An id has
    different text, or a different whole number, in each row. A code is a whole number that names something, such as a
    postcode. Columns are judged one at a time, on every labelled row. A column that ``History`` wrote is no leak.

    Parameters
    ----------
    df : DataFrame
        The table. Rows whose label is null or NaN are left out.
    labelCol : str
        The column of classes, of which there may be two or many.
    inputCols : list of str, optional
        The columns to check. Default: all but the label. Vectors and nested columns are named as skipped.

    Returns
    -------
    Audit
        The findings, each with the counts behind it.

    Examples
    --------
    >>> payments = spark.range(1000).selectExpr(
    ...     "id % 50 = 0 as fraud", "id % 37 as amount", "if(id % 50 = 0, 'chargeback', null) as dispute"
    ... )
    >>> si.audit(payments, labelCol="fraud")
    Checked 2 columns in 1,000 rows: 1 suspected leak.
    - 'dispute' (leak): It has a value in 20 of the 20 rows of class True, and in none of the 980 other rows.
    Leave a leak out, unless its value is known at the moment when the model has to decide.
    """
    require_columns(df, [labelCol], "labelCol")
    if inputCols is None:
        names = [name for name in df.columns if name != labelCol]
    else:
        names = list(dict.fromkeys(NAMES.check("inputCols", inputCols)))
    require_columns(df, names, "inputCols")
    if labelCol in names:
        raise ImbalError(f"The label {labelCol!r} is among the columns to check. Take it out of inputCols.")
    if not 0 < len(names) <= LIMITS.feature_columns:
        raise ImbalError(
            f"There are {len(names):,} columns to check. Name from 1 to {LIMITS.feature_columns:,} in inputCols."
        )
    return audit_counted(df, labelCol, names, class_counts(df, labelCol, skip_nulls=True))


def audit_counted(df: DataFrame, label: str, names: Sequence[str], counts: Mapping[Label, int]) -> Audit:
    """``audit`` for a caller who has checked the names and counted the classes."""
    kinds = {field.name: field.dataType for field in df.schema}
    checked = [name for name in names if is_plain_type(kinds[name]) or kinds[name].typeName() in ("void", "null")]
    skipped = [name for name in names if name not in checked]
    tags = {name: tag for name in checked if (tag := read_history_tag(df.schema[name].metadata))}
    # A column of history can give the label away only through the value that it was made from.
    sources = [tag.value for tag in tags.values() if tag.value in kinds and tag.value not in checked]
    summaries = _summarise_columns(df, label, counts, dict.fromkeys([*checked, *filter(None, sources)]))
    crowded = {name: find_crowded_bins(summary) for name, summary in summaries.items() if name not in tags}
    crowded = {name: bins for name, bins in crowded.items() if bins}
    for name, finer in _summarise_columns(df, label, counts, crowded).items():
        summaries[name] = summaries[name].refine(finer)

    findings = []
    for name, summary in summaries.items():
        if name in tags:
            findings += _judge_history(name, summary, tags[name])
        else:
            found = list_findings(name, summary, list(counts))
            findings += [each for each in found if name in checked or each.kind == "leak"]
    return Audit(findings, checked, skipped, sum(counts.values()))


def _judge_history(name: str, summary: Summary, tag: HistoryTag) -> list[Finding]:
    """It holds only what was known at the row's time, so it is no leak however well it tells the classes apart."""
    if constant := find_constant(name, summary):
        return [constant._replace(message=f"It holds the {describe_column(tag)}. {constant.message}")]
    return []


def _select_as(name: str, inner: str) -> Column:
    """A column that keeps its name gets no alias, since many aliases exhaust Spark's optimiser (SPARK-33152)."""
    return column(name) if name == inner else column(name).alias(inner)


def _summarise_columns(
    df: DataFrame, label: str, counts: Mapping[Label, int], within: Mapping[str, ValueBins | None]
) -> dict[str, Summary]:
    """One pass over the columns that ``within`` names, for all their values or for those in some bins."""
    if not within:
        return {}
    names = list(within)
    classes = len(counts)
    # A bin has a count for each class and two ends, and there is room for one number more.
    numbers_in_bins = len(names) * (classes + 3)
    most_bins = int(np.clip(LIMITS.audit_counts // numbers_in_bins, _FEWEST_BINS, LIMITS.audit_bins))

    *inner, class_name = inner_names([*names, "cohort"])
    values = list(map(_select_as, names, inner))
    class_number = class_index(label_value(df, label, known=counts), list(counts))
    rows = df.select(*values, class_number.alias(class_name))

    def read_labelled(chunk: pa.Table) -> Block:
        if chunk[class_name].null_count:
            chunk = chunk.filter(chunk[class_name].is_valid())
        return {"labels": chunk[class_name].to_numpy(), "columns": chunk.columns}

    def summarise_block(block: Block) -> dict[str, Summary]:
        return {
            name: summarise(values, block["labels"], classes, most_bins, within[name])
            for name, values in zip(names, block["columns"])
        }

    tasks = partitions_for(sum(counts.values()) * len(names) / LIMITS.audit_values_in_task)
    state_bytes = 8 * most_bins * numbers_in_bins + _SAMPLE_BYTES * len(names)
    return stream_blocks(rows, read_labelled, tasks).total(summarise_block, state_bytes=state_bytes)
