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


def change(*changes, mark=","):
    """The clean file with this separator, and with each pair of an old and a new text."""
    content = CLEAN.replace(",", mark).replace(f"Café{mark}", "Café,")
    for old, new in changes:
        assert old in content
        content = content.replace(old, new)
    return content


def read(spark, content, name="in.csv", path=None, **settings):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with open_input(spark, Reading(input=path or name, output="out", **settings)) as source:
        source.require("--features", *source.df.columns)
        return dict(source.df.dtypes), [tuple(row) for row in source.df.collect()]


GERMAN = [("1234.5", "1.234,5"), ("0.25", "0,25"), ("2024-01-31", "31.01.2024"), ("2024-02-01", "1.2.2024")]
BLANKS = [("\n010,,", "\n\n,,,,,\n010,NA,"), ("-3,,", "-3,?,")]
PADDED = [(",n,", ", n ,"), (",1,", ", 1 ,"), ("true", "TRUE")]
ACCOUNTS = [("1234.5", '"$1,234.50"'), (",-3,", ",(3),")]
SHORT_YEARS = [("2024-01-31", "31/01/24"), ("2024-02-01", "01/02/24")]
# Reading a file takes Spark a second, so each has several changes. test_csv_rules.py takes them one at a time.
SAME_AS_CLEAN = {
    "clean": (CLEAN, {}),
    "German, BOM and CRLF": ("\ufeff" + change(*GERMAN, ("\n", "\r\n"), ("two\r", "two"), mark=";"), {}),
    "tabs, gzip, an accent apart": (gzip.compress(change(("é", "e\u0301"), mark="\t").encode()), {"name": "in.tsv.gz"}),
    "titles, blank rows, padding, zero bytes": (
        "Payments in 2024\nExported,today,,,,\n\n" + change(*BLANKS, *PADDED) + "\n\n" + "\0" * 9,
        {},
    ),
    "cp1252, accounts, backslashes": (
        change(*ACCOUNTS, ('""open""', '\\"open\\"')).encode("cp1252"),
        {"encoding": "cp1252"},
    ),
    "utf-16": (change(mark="\t").encode("utf-16"), {"encoding": "utf-16", "name": "in [1].txt"}),
    "a schema for a header": (
        CLEAN.partition("\n")[2],
        {"schema": ", ".join(map(" ".join, TYPES.items())), "option": {"header": False}},
    ),
    "spaced quotes, a date format, ragged rows dropped": (
        change((',"Caf', ', "Caf'), *SHORT_YEARS) + "8,1\n",
        {"option": {"dateFormat": "dd/MM/yy", "mode": "DROPMALFORMED"}},
    ),
}


@pytest.mark.parametrize("content, settings", SAME_AS_CLEAN.values(), ids=SAME_AS_CLEAN)
def test_reads_as_the_clean_file(spark, content, settings):
    assert read(spark, content, **settings) == (TYPES, ROWS)


def test_tidy_lines_are_surveyed_without_sparks_parser(spark, monkeypatch):
    monkeypatch.setattr("spark_imbal.io.csv_reader.survey", None)
    content = "\ufeff" + change(*BLANKS, *PADDED, ("two\nlines", "one line"), ("\n", "\r\n"))
    assert read(spark, content) == (TYPES, [ROWS[0], (*ROWS[1][:3], "one line", *ROWS[1][4:]), ROWS[2]])


NUMBERS = "x,y\n" + "".join(f"{at},a\n" for at in range(300))
REFUSED = {
    "thousands or decimals": ("x;y\n1.234;a\n12;b\n", "'x'.*'1.234'.*--decimal"),
    "a quote left open": ('x,y\n1,"12 inch\n2,b\n3,c\n', "never closed.*12 inch"),
    "two quotes left open": ('x,y\n1,"12 inch\n2,b\n3,"5 inch\n4,c\n', "stray quote.*12 inch"),
    "a word among numbers": (NUMBERS + "unknown,b\n", "'x'.* 1 do not.*'unknown'.*nullValue"),
    "ragged": (NUMBERS + "1\n2,a,extra\n", "2 row.*2 fields.*DROPMALFORMED"),
    "bad bytes late": ((NUMBERS + f"1,{'long ' * 30}café\n").encode("cp1252"), "'y'.*--encoding"),
    "utf-16": (CLEAN.encode("utf-16"), "--encoding.*utf-16"),
    "empty": ("\n", "empty"),
}


@pytest.mark.parametrize("content, message", REFUSED.values(), ids=REFUSED)
def test_names_the_cause(spark, content, message):
    with pytest.raises(ImbalError, match=message):
        read(spark, content)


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
    "push": ["-Kx0", "@Kx1"],
}
HARMLESS = {"price": ["12.50", "3.25"], "day": ["31/01/2024", "01/02/2024"], "size": ["1", ""]}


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


def test_score_gives_back_every_cell_and_reads_a_header_in_any_case(cli, orders):
    cli("train --input in.csv --output run --label Y --features X,price,day,country --method cost-tree")
    cli("score --input in.csv --output scored.csv --model run")
    scored = pd.DataFrame(cells("scored.csv")).rename(columns={"X": "x"})
    assert scored.iloc[:, : orders.shape[1]].equals(orders)
    assert list(scored.prediction) == list(orders.y)


def test_carried_cells_get_a_type_only_if_they_keep_their_meaning(cli, orders):
    said = cli("resample --input in.csv --output out --label y --features x --method smote --ratio 0.4")
    found = pd.read_parquet("out").sort_values("x").head(2).to_dict("list")
    assert {name: found[name] for name in CARRIED} == CARRIED and "Kept 'version' as text" in said
    assert (found["price"], found["day"]) == ([12.5, 3.25], [date(2024, 1, 31), date(2024, 2, 1)])
    assert found["size"] == pytest.approx([1, float("nan")], nan_ok=True)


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
    content = f"money,small,id,long\n12345678901234567.89,1.0,{2**60 + 1},{10**20 + 1}\nNA,300,,5\n"
    assert read(spark, content, schema="small int, money decimal(19,2)") == (
        {"money": "decimal(19,2)", "small": "int", "id": "bigint", "long": "string"},
        [(Decimal("12345678901234567.89"), 1, 2**60 + 1, str(10**20 + 1)), (None, 300, None, "5")],
    )
    for schema, message in [("small tinyint", "'300'.*tinyint"), ("smal int", "mean 'small'"), ("small", "--schema")]:
        with pytest.raises(ImbalError, match=message):
            read(spark, content, schema=schema)
    assert read(spark, '{"a": 1, "b": 2}', name="in.json", schema="a string")[1] == [("1", 2)]


@pytest.mark.parametrize(
    "content, regions",
    [
        ("region,n\nNA,1\nEU,\n,3\n", ["NA", "EU", None]),
        ("region,n\nNA,1\nEU,NA\nUS,3\n", [None, "EU", "US"]),
        ('"","region","n"\n"1",NA,1\n"2","EU",2\n"3","US",3\n', [None, "EU", "US"]),
        ('"region","n"\n"NA",1\n"a,NA,b",NA\nNA,3\n', ["NA", "a,NA,b", None]),
    ],
    ids=["a word", "a gap among numbers too", "from R", "from R, with the word in quotes"],
)
@pytest.mark.filterwarnings("ignore:Left out a column of row numbers")
def test_na_is_a_word_unless_the_file_shows_that_it_is_a_gap(spark, content, regions):
    types, rows = read(spark, content)
    assert types == {"region": "string", "n": "bigint"}
    assert [row[0] for row in rows] == regions


def test_times_in_any_spelling(spark):
    spellings = {
        "iso": ["2024-03-10T02:30:00", "2024-01-31 17:05"],
        "american": ["3/10/2024 2:30 AM", "1/31/2024, 5:05:00 pm"],
        "german": ["10.03.2024 02:30", "31.01.2024 17:05:00.000"],
        "named": ["10 Mar 2024 2:30", "January 31, 2024 5:05PM"],
        "zoned": ["2024-03-10T03:30+01:00", "2024-01-31 17:05:00 UTC"],
    }
    types, rows = read(spark, pd.DataFrame(spellings).to_csv(index=False))
    times = [datetime(2024, 3, 10, 2, 30), datetime(2024, 1, 31, 17, 5)]
    assert list(types.values()) == ["timestamp_ntz"] * 4 + ["timestamp"]
    assert [row[:4] for row in rows] == [(time,) * 4 for time in times]
    assert [row[4].astimezone(timezone.utc).replace(tzinfo=None) for row in rows] == times


def test_ids_and_codes_are_not_interpolated(cli, payments):
    loans = payments.rename(columns={"id": "loan_id"})
    loans = loans.assign(zip=[10001, 60614, 94107] * 133 + [10001], mcc=[5411] * 200 + [7995] * 200)
    loans.to_parquet("loans.parquet")
    said = cli("resample --input loans.parquet --output out --label y --ratio 0.5")
    found = pd.read_parquet("out")
    names = ["loan_id", "zip", "mcc"]
    assert "'loan_id', 'zip', 'mcc'" in said
    assert found.risk.nunique() > 500
    assert set(found[names].itertuples(index=False)) == set(loans[names].itertuples(index=False))
