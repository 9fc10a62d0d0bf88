"""CSV as people save it gives the clean file's table, or a message that names the cause and the flag."""

import csv
import gzip
from datetime import date, datetime, timezone
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pytest

from spark_imbal.core.errors import ImbalError
from spark_imbal.io.options import Reading
from spark_imbal.io.reading import open_input

CLEAN = '''code,n,amount,note,day,paid
007,1,1234.5,"Café, ""open""",2024-01-31,true
010,,0.25,"two
lines",2024-02-01,false
7,-3,,plain,,true
'''
ROWS = [
    ("007", 1, 1234.5, 'Café, "open"', date(2024, 1, 31), True),
    ("010", None, 0.25, "two\nlines", date(2024, 2, 1), False),
    ("7", -3, None, "plain", None, True),
]
TYPES = {"code": "string", "n": "bigint", "amount": "double", "note": "string", "day": "date", "paid": "boolean"}


def separated(mark):
    return CLEAN.replace(",", mark).replace(f"Café{mark}", "Café,")


def dated(first, second):
    return CLEAN.replace("2024-01-31", first).replace("2024-02-01", second)


def read(spark, content, name="in.csv", path=None, **settings):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with open_input(spark, Reading(input=path or name, output="out", **settings)) as source:
        source.require("--features", *source.df.columns)
        return dict(source.df.dtypes), [tuple(row) for row in source.df.collect()]


SAME_AS_CLEAN = {
    "clean": (CLEAN, {}),
    "spreadsheet errors": (CLEAN.replace("010,,", "010,#REF!,").replace("-3,,", "-3,#DIV/0!,"), {}),
    "semicolons, BOM and CRLF": ("\ufeff" + separated(";").replace("\n", "\r\n").replace("two\r", "two"), {}),
    "tabs, gzip": (gzip.compress(separated("\t").encode()), {"name": "in.tsv.gz"}),
    "blank rows and NA": (CLEAN.replace("\n010,,", "\n\n,,,,,\n010,NA,").replace("-3,,", "-3,?,") + "\n\n", {}),
    "title rows": ("Payments in 2024\nExported,today,,,,\n\n" + CLEAN, {}),
    "padding and capitals": (CLEAN.replace(",n,", ", n ,").replace(",1,", ", 1 ,").replace("true", "TRUE"), {}),
    "decimal commas": (separated(";").replace("1234.5", "1.234,5").replace("0.25", "0,25"), {"decimal": ","}),
    "currency": (CLEAN.replace("1234.5", '"$1,234.50"'), {"decimal": ".", "type": {"amount": "number"}}),
    "cp1252": (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
    "utf-16": (separated("\t").encode("utf-16"), {"encoding": "utf-16", "name": "in [1].txt"}),
    "zero bytes at the end": (CLEAN + "\0" * 9, {}),
    "a schema": (CLEAN, {"schema": "n bigint, day date, code string, paid boolean, amount double"}),
    "a schema for a header": (
        CLEAN.partition("\n")[2],
        {"schema": ", ".join(map(" ".join, TYPES.items())), "option": {"header": False}},
    ),
    "backslashes": (CLEAN.replace('""open""', '\\"open\\"'), {}),
    "spaces around quotes": (CLEAN.replace(',"Caf', ', "Caf'), {}),
    "day first": (dated("31.01.2024", "1.2.2024"), {}),
    "month first": (dated("1/31/2024", "02/01/2024"), {}),
    "month names": (dated("31-Jan-2024", '"February 1, 2024"'), {}),
    "named date format": (dated("31/01/24", "01/02/24"), {"option": {"dateFormat": "dd/MM/yy"}}),
    "ragged rows dropped": (CLEAN + "8,1\n", {"option": {"mode": "DROPMALFORMED"}}),
}


@pytest.mark.parametrize("content, settings", SAME_AS_CLEAN.values(), ids=SAME_AS_CLEAN)
def test_reads_as_the_clean_file(spark, content, settings):
    assert read(spark, content, **settings) == (TYPES, ROWS)


NUMBERS = "x,y\n" + "".join(f"{at},a\n" for at in range(300))
REFUSED = {
    "decimal commas": ("x;y\n1,5;a\n2,25;b\n", "'x'.*'1,5'.*--decimal"),
    "thousands or decimals": ("x;y\n1.234;a\n12;b\n", "'1.234'.*--decimal"),
    "percent": ("x,y\n5%,a\n7%,b\n", "'5%'.*--type x=number"),
    "a word among numbers": (NUMBERS + "unknown,b\n", "'x'.* 1 do not.*'unknown'.*nullValue"),
    "day or month": ("x,y\n01/02/2024,a\n03/04/2024,b\n", "'01/02/2024'.*dateFormat"),
    "day and month": ("x,y\n13/02/2024,a\n02/13/2024,b\n", "'02/13/2024'.*dateFormat"),
    "ragged": (NUMBERS + "1\n2,a,extra\n", "2 row.*2 fields.*DROPMALFORMED"),
    "bad bytes early": (CLEAN.encode("cp1252"), "--encoding"),
    "bad bytes late": ((NUMBERS + "1,café\n").encode("cp1252"), "'y'.*--encoding"),
    "utf-16": (CLEAN.encode("utf-16"), "--encoding.*utf-16"),
    "repeated name": ("x,X\n1,2\n", "repeats 'x', 'X'"),
    "a zero byte": (NUMBERS + "1\x002,b\n", r"'1.x002'"),
    "empty": ("\n", "empty"),
}


@pytest.mark.parametrize("content, message", REFUSED.values(), ids=REFUSED)
def test_names_the_cause(spark, content, message):
    with pytest.raises(ImbalError, match=message):
        read(spark, content)


def test_long_ids_keep_every_digit(spark):
    _, rows = read(spark, f"small,large\n{2**60 + 1},{10**20 + 1}\n,5\n")
    assert rows == [(2**60 + 1, str(10**20 + 1)), (None, "5")]


def test_several_files_must_share_their_header(spark):
    Path("a.csv").write_text("x,y\n1,2\n")
    assert sorted(read(spark, "x,y\n3,4\n", name="b.csv", path="*.csv")[1]) == [(1, 2), (3, 4)]
    with pytest.raises(ImbalError, match=r"header of .*c\.csv differs"):
        read(spark, "y,x\n6,5\n", name="c.csv", path="*.csv")


CARRIED = {
    "phone": ["+447946000001", "+447946000002"],
    "code": ["2E2", "3E1"],
    "version": ["1.10", "1.1"],
    "money": ["12345678901234567.89", "0.01"],
    "key": [str(2**53 + 1), "1.0"],
    "country": ["NA", " padded "],
}
HARMLESS = {"price": ["12.50", "3.25"], "day": ["31/01/2024", "01/02/2024"], "size": ["1", "NA"]}


@pytest.fixture
def orders():
    table = pd.DataFrame({name: pair * 20 for name, pair in (CARRIED | HARMLESS).items()})
    table = table.assign(x=[str(at) for at in range(40)], y=["a"] * 30 + ["b"] * 10)
    table.to_csv("in.csv", index=False)
    return table


def cells(folder):
    return [row for part in Path(folder).glob("part-*") for row in csv.DictReader(part.read_text().splitlines())]


def test_carried_cells_are_copied_from_csv_to_csv(cli, orders):
    cli("resample --input in.csv --output out.csv --label y --method random-over --where 'price > 4'")
    kept = {tuple(row.values()) for row in cells("out.csv")}
    assert kept == set(orders[::2].itertuples(index=False, name=None))
    cli("train --input in.csv --output run --label y --features x --method cost-tree")
    cli("score --input in.csv --output scored.csv --model run")
    assert pd.DataFrame(cells("scored.csv"))[orders.columns].equals(orders)


def test_carried_cells_get_a_type_only_if_they_keep_their_meaning(cli, orders):
    said = cli("resample --input in.csv --output out --label y --features x --method smote --ratio 0.4")
    found = pd.read_parquet("out").sort_values("x").head(2).to_dict("list")
    assert {name: found[name] for name in CARRIED} == CARRIED and "Kept 'version' as text" in said
    assert (found["price"], found["day"]) == ([12.5, 3.25], [date(2024, 1, 31), date(2024, 2, 1)])
    assert found["size"] == pytest.approx([1, float("nan")], nan_ok=True)


def test_a_header_in_another_case_takes_the_jobs_spelling(cli, orders):
    cli("train --input in.csv --output run --label Y --features X --method cost-tree")
    cli("score --input in.csv --output scored.csv --model run")
    assert [(row["X"], row["prediction"]) for row in cells("scored.csv")[::39]] == [("0", "a"), ("39", "b")]


def test_only_the_double_quote_quotes(spark):
    notes = ["plain"] * 400
    notes[3], notes[350] = "'90s stock'", '"a, b"'
    _, rows = read(spark, "n,note\n" + "".join(f"{at},{note}\n" for at, note in enumerate(notes)))
    assert rows == [(at, note.strip('"')) for at, note in enumerate(notes)]


def test_options_are_honoured_or_refused(spark):
    rows = [(at, '"12 inch' if at % 7 == 3 else "plain") for at in range(20)]
    stray = "n\tnote\n" + "".join(f"{at}\t{note}\n" for at, note in rows)
    assert read(spark, stray, option={"quote": ""})[1] == rows
    times = "at,n\n2024-01-31 09:30,1\n2024-01-31T09:30:00Z,2\n"
    found = [row[0].astimezone(timezone.utc) for row in read(spark, times, option={"timeZone": "Asia/Tokyo"})[1]]
    assert found == [datetime(2024, 1, 31, hour, 30, tzinfo=timezone.utc) for hour in (0, 9)]
    assert read(spark, "# note\nx,y\n1,2\n#3,4\n", option={"comment": "#", "inferSchema": False})[1] == [("1", "2")]
    with pytest.raises(ImbalError, match="'locale' has no effect"):
        read(spark, CLEAN, option={"locale": "de-DE"})


@pytest.mark.parametrize(
    "encoding, word", [("cp932", "①髙～"), ("cp949", "똠방각하"), ("cp950", "€碁銹"), ("cp874", "€ไทย…")]
)
def test_code_pages_are_windows_own(spark, encoding, word):
    assert read(spark, f"x,{word}\n1,{word}\n".encode(encoding), encoding=encoding) == (
        {"x": "bigint", word: "string"},
        [(1, word)],
    )


def test_a_total_and_words_among_many_numbers_are_told(cli):
    rows = "".join(f"{at},{'unknown' if at % 4 == 0 else at},{'ab'[at % 5 == 0]}\n" for at in range(40))
    Path("in.csv").write_text(f"id,age,y\n{rows}Total,780,\n")
    said = cli("resample --input in.csv --output out --label y --id id")
    assert "Left out 1 row(s), such as 'Total,780,'" in said
    assert "'age' has 30 cells that hold a number, but 10 do not, so it is read as text, such as 'unknown'" in said
    assert sorted(pd.read_parquet("out").id.dropna()) == list(range(40))


def test_a_schema_keeps_every_digit_or_names_the_cell(spark):
    content = "money,small\n12345678901234567.89,1.0\nNA,300\n"
    assert read(spark, content, schema="money decimal(19,2), small int") == (
        {"money": "decimal(19,2)", "small": "int"},
        [(Decimal("12345678901234567.89"), 1), (None, 300)],
    )
    for schema, message in [("small tinyint", "'300'.*tinyint"), ("smal int", "mean 'small'"), ("small", "--schema")]:
        with pytest.raises(ImbalError, match=message):
            read(spark, content, schema=schema)
    assert read(spark, '{"a": 1, "b": 2}', name="in.json", schema="a string")[1] == [("1", 2)]
