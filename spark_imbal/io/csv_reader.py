"""Reads CSV as people and spreadsheets save it: as text first, then checked, then typed."""

import warnings
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from spark_imbal.core.errors import ImbalError, hint, listed
from spark_imbal.core.schema import column
from spark_imbal.engine.frames import with_setting
from spark_imbal.io.csv_rows import RAGGED, cell, text_rows
from spark_imbal.io.csv_types import Cells, Doubt, Spelling, Use, word_for
from spark_imbal.io.csv_writer import unguarded, unguarded_name
from spark_imbal.io.options import Reading

_SKIPPED = {"dropped", "sum"}
_TOTAL = r"(?i)^(?:(?:grand |sub-?)?totals?|sum|summe|gesamt)\W*$"


def read_csv(
    spark: SparkSession,
    path: str,
    job: Reading,
    schema: StructType,
    expected: dict[str, str],
    use: Callable[[str], Use],
) -> tuple[DataFrame, dict[str, str], dict[str, Doubt]]:
    """The table, and the doubts about its columns. `expected` types yield to the user's --type and --schema.

    A carried column that --where names is there twice. The middle result names the copy that is to be kept.
    """
    options = {name.lower(): value for name, value in job.reader_options().items()}
    if encoding := job.encoding or options.get("encoding") or options.get("charset"):
        options["encoding"] = encoding
    rows, layout = text_rows(spark, path, options)
    exact = {each.name: each.dataType for each in schema}
    unnamed = list(exact) if len(exact) == layout.width else [f"_c{at}" for at in range(layout.width)]
    spelled = {name.lower(): name for name in [*job.named_columns(), *exact, *expected]}
    names = [spelled.get(name.lower(), name) for name in map(unguarded_name, layout.header or unnamed)]
    stated = job.type | {name: word_for(type_) or "text" for name, type_ in exact.items()}
    if unknown := [name for name in stated if name not in names]:
        raise ImbalError(
            f"--type or --schema names {listed(unknown)}, which the header lacks.{hint(unknown[0], names)}"
        )
    wanted = (
        dict.fromkeys(names if options.get("inferschema", "").lower() == "false" else (), "text") | expected | stated
    )
    uses = [Use.USED if name in stated or not name else use(name) for name in names]

    spelling, fault = Spelling(layout.dialect["sep"], job.decimal, options), _fault(names, job, options)
    typed = [at for at, name in enumerate(names) if uses[at] is not Use.COPIED or job.filters_by(name)]
    *counted, faults = _count_kinds(rows, list(map(cell, typed)), fault, spelling)
    _report(faults, names, layout.dialect["sep"], encoding)
    kinds, copies, doubts = dict(zip(typed, counted)), {}, {}
    columns: dict[str, Column] = {}
    if faults.keys() & _SKIPPED:
        rows = rows.where(~fault.isin(_SKIPPED))

    def read(at: int, name: str, use: Use) -> Column:
        word, doubt = ("text", None) if use is Use.COPIED else spelling.decide(name, kinds[at], wanted.get(name), use)
        if doubt and doubt.stops and name in exact:
            raise ImbalError(doubt.message)
        doubts.update({name: doubt} if doubt and use is Use.USED and name not in exact else {})
        if word == "text" and (use is not Use.USED or name in exact):
            return unguarded(F.col(f"_{at}"))
        return spelling.convert(cell(at), word, kinds[at], exact.get(name))

    for at, name in enumerate(names):
        if not name and kinds[at].keys() - {"empty"}:
            warnings.warn("Left out a column that has no name in the header, such as row numbers.", stacklevel=1)
        elif name and uses[at] is not Use.USED and job.filters_by(name):
            copies[name] = f"_carried_{at}"
            columns |= {name: read(at, name, Use.USED), copies[name]: read(at, name, uses[at])}
        elif name:
            columns[name] = read(at, name, uses[at])
    checked = [name for name in exact if stated[name] != "text"]
    lost = [
        F.when(columns[name].isNull(), spelling.present(cell(names.index(name)))).alias(f"_{at}")
        for at, name in enumerate(checked)
    ]
    for row in rows.select(*lost).dropna("all").take(1) if lost else ():
        name, value = next(pair for pair in zip(checked, row) if pair[1] is not None)
        raise ImbalError(f"Column {name!r} has {value!r}, which --schema's {exact[name].simpleString()} cannot hold.")
    partitions = map(column, rows.columns[layout.width + 1 :])
    return rows.select(*(value.alias(name) for name, value in columns.items()), *partitions), copies, doubts


def _fault(names: list[str], job: Reading, options: dict[str, str]) -> Column:
    """What is wrong with a row as a whole."""
    fields, label = [F.col(f"_{at}") for at in range(len(names))], getattr(job, "label", None)
    is_total = F.btrim(F.coalesce(*fields)).rlike(_TOTAL)
    if label in names:
        fault = F.when(is_total & (F.coalesce(cell(names.index(label)), F.lit("")) == ""), "sum")
    else:
        fault = F.when(is_total & F.exists(F.array(*fields), F.isnull), "perhaps a sum")
    ragged = {"DROPMALFORMED": "dropped", "PERMISSIVE": "padded"}.get(options.get("mode", "").upper(), "ragged")
    fault = fault.when(F.concat_ws("", *fields).contains("\ufffd"), "undecodable")
    return fault.when(F.col(RAGGED).isNotNull(), ragged).otherwise("none")


def _count_kinds(rows: DataFrame, cells: list[Column], fault: Column, spelling: Spelling) -> list[dict[str, Cells]]:
    """For each column, how many cells there are of each kind. The plan is the same size however wide the table is."""
    rows = rows.withColumn("fault", fault)
    skipped = F.col("fault").isin(_SKIPPED)
    flat = rows.select(F.posexplode(F.array(*cells, "fault")).alias("at", "cell"), skipped.alias("skipped"))
    kind = F.when(F.col("at") == len(cells), F.col("cell")).when(~F.col("skipped"), spelling.kind(F.col("cell")))
    counted = flat.groupBy("at", kind.alias("kind")).agg(F.count("*"), F.bit_or(spelling.places(F.col("cell"))))

    def example(at: int, kind: str) -> str:
        if at == len(cells):
            whole = F.concat_ws(
                "\x1f", *(F.coalesce(name, F.lit("")) for name in rows.columns[: rows.columns.index(RAGGED)])
            )
            return rows.where(F.col("fault") == kind).select(F.coalesce(RAGGED, whole)).take(1)[0][0]
        return rows.where(~skipped & (spelling.kind(cells[at]) == kind)).select(cells[at]).take(1)[0][0][:120]

    kinds: dict[int, dict[str, Cells]] = defaultdict(dict)
    # The JVM never compiles a longer method than this, and Spark would put all the tests in one.
    with with_setting(rows.sparkSession, "spark.sql.codegen.hugeMethodLimit", "8000"):
        for at, name, count, places in sorted(row for row in counted.collect() if row.kind):
            kinds[at][name] = Cells(count, partial(example, at, name), places or 0)
    return [kinds[at] for at in range(len(cells) + 1)]


def _report(faults: dict[str, Cells], names: list[str], separator: str, encoding: str | None) -> None:
    def shown(fault: str) -> str:
        return f"{faults[fault].rows:,} row(s), such as {faults[fault].example().replace(chr(31), separator)[:120]!r}"

    if "undecodable" in faults or "\ufffd" in "".join(names):
        row = faults["undecodable"].example().split("\x1f") if "undecodable" in faults else names
        name, value = next((pair for pair in zip(names, row) if "\ufffd" in pair[1]), (names[-1], row[-1]))
        cause = f"Column {name!r} has bytes that are not {encoding or 'UTF-8'} text, as in {value[:120]!r}."
        if not encoding:  # Java decodes a bad byte as U+FFFD. A file may hold that too, so a named encoding only warns.
            raise ImbalError(f"{cause} Name the encoding with --encoding: often cp1252 for Excel's CSV, or utf-16.")
        warnings.warn(f"{cause} Check --encoding.", stacklevel=1)
    if "ragged" in faults:
        raise ImbalError(
            f"{shown('ragged')}, do not have the header's {len(names)} fields separated by {separator!r}. Correct "
            "them, name another separator or quote with --option sep=';' or quote=\"'\", leave them out with "
            "--option mode=DROPMALFORMED, or pad and cut them with --option mode=PERMISSIVE."
        )
    if "sum" in faults:
        warnings.warn(f"Left out {shown('sum')}: a total with no label is not a row of the table.", stacklevel=1)
    if "perhaps a sum" in faults:
        warnings.warn(f"Kept {shown('perhaps a sum')}. If that is a total, leave it out with --where.", stacklevel=1)
