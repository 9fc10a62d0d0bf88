"""CSV as people save it gives the clean file's table, or a message that names the cause and the flag."""

import gzip
from datetime import date
from pathlib import Path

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
