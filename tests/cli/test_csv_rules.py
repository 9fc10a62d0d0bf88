"""How cells decide a column's type, and lines a file's layout. None of it needs Spark."""

import re
from collections import defaultdict

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spark_imbal.core.errors import ImbalError
from spark_imbal.io.csv_cells import CellTally, tally_cells
from spark_imbal.io.csv_layout import find_layout
from spark_imbal.io.csv_tidy import split_lines
from spark_imbal.io.csv_types import Choice, ColumnCells
from spark_imbal.io.csv_writer import guard_name, unguard_name


def survey(cells, **known):
    return ColumnCells("x", tally(cells.split("|")), **known)


def tally(*columns):
    batches = tally_cells(pa.table({str(at): cells for at, cells in enumerate(columns)}))
    return [CellTally(*list(row.values())[1:]) for each in batches for row in each.to_pylist()]


DIGITS = st.sampled_from(["0", "1", "2", "9", "12", "13", "24", "31", "60", "100", "2024", "0" * 9, "1" * 10, "9" * 10])
FORMS = [
    "{}",
    "-{}{}",
    "{}.{}",
    "{}.{}{}",
    "{},{}",
    "{}e{}",
    "${}",
    "{}/{}/2024",
    "2024-{}-{}",
    "2024-01-31T{}:{}",
    "C{}",
    "{}00000000{}0",
]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.sampled_from(FORMS), st.lists(st.tuples(DIGITS, DIGITS, DIGITS), min_size=8, max_size=16))
def test_cells_of_one_shape_are_tallied_as_each_is_alone(form, digits):
    cells = [form.format(*each) for each in digits]
    alike = defaultdict(list)
    for alone in tally(*([cell] for cell in cells)):
        alike[alone.kind, alone.detail].append(alone.example)
    assert sorted(tally(cells)) == sorted((*key, len(own), min(own), max(own)) for key, own in alike.items())


@pytest.mark.parametrize(
    "cells, choice",
    [
        ("1|-3|NA| |#DIV/0!", Choice("long")),
        ("1,234,567|1,234|12,34,567|(5)|5-", Choice("long")),
        ("1.234.567|1.234|12", Choice("long", ",")),
        ("1.234|12", Choice("double")),
        ("45322|45323|94107", Choice("long")),
        ("9223372036854775808|1223372036854775808", Choice()),
        ("1,234|0.5|1e-3|-inf|$1,234.50", Choice("double")),
        ("708,79|1,234|1.234,5|1 234,5 €", Choice("double", ",")),
        ("TRUE|false|", Choice("boolean")),
        ("007|7", Choice()),
        ("9223372036854775808|1", Choice()),
        ("NA|EU|-", Choice()),
        ("|NA", Choice()),
        ("31/01/2024|01/02/2024", Choice("date", day_first=True)),
        ("1/31/2024|01/02/2024|2024/3/4|5 Mar 2024", Choice("date")),
        ("2024-01-31|2024-01-31T09:30", Choice("timestamp_ntz")),
        ("2024-01-31T09:30:00Z|2024-01-31 09:30:00.5-06:00", Choice("timestamp")),
    ],
)
def test_a_column_with_one_reading_gets_it(cells, choice):
    assert survey(cells).choose_type() == choice


@pytest.mark.parametrize(
    "cells, known, message, stops",
    [
        ("1,234|12", {}, "'1,234'.*--decimal", True),
        ("1.234|12", {"may_group_by_point": True}, "'1.234'.*--decimal", True),
        ("1,5|2.5", {}, "'1,5'.*--decimal", True),
        ("2.5", {"decimal": ","}, "'2.5'.*--decimal", True),
        ("5%|7%", {}, "'5%'.*--type x=number", True),
        ("$5|€7", {}, "currencies", True),
        ("01/02/2024|03/04/2024", {}, "'01/02/2024'.*dateFormat", True),
        ("13/02/2024|02/13/2024", {}, "'02/13/2024'.*dateFormat", True),
        ("31/01/24", {}, "'31/01/24'.*dateFormat", True),
        ("2024-02-30|2024-02-01", {}, "'2024-02-30'", True),
        ("2024-01-31 09:30|2024-01-31T09:30Z", {}, "'2024-01-31 09:30'.*timeZone", True),
        ("1|2|3|4|1\x002", {}, r"4 cells.* 1 do not.*'1.x002'", True),
        ("45322", {"wanted": "date"}, "serial numbers.*'45322'", True),
        ("45322|45127.5|", {}, "serial dates.*--type x=number", False),
        ("New York|New\u00a0York", {}, r"no-break spaces.*'New.xa0York'", False),
        ("Zoe's|Zoe\u2019s", {}, "curly quotes.*'Zoe\u2019s'", False),
        ("1|2|3|many", {}, "read as text.*'many'", False),
        ("5 kg|7 kg", {}, "unit", False),
        ("12345678901234567.89", {}, "more digits than a double", False),
    ],
)
def test_a_column_with_two_readings_names_the_cell_and_the_flag(cells, known, message, stops):
    doubt = survey(cells, **known).choose_type().doubt
    assert re.search(message, doubt.message)
    assert doubt.stops == stops


@pytest.mark.parametrize(
    "cells, known, choice",
    [
        ("1,234", {"decimal": ","}, Choice("double", ",")),
        ("1,234", {"decimal": "."}, Choice("long")),
        ("007|5%", {"wanted": "number"}, Choice("double")),
        ("45322", {"wanted": "number"}, Choice("long")),
        ("1|2", {"wanted": "text"}, Choice()),
        ("|", {"wanted": "boolean"}, Choice("boolean")),
        ("2024-01-31", {"wanted": "timestamp"}, Choice("timestamp_ntz")),
        ("2024-01-31 09:30|2024-01-31T09:30Z", {"zone": "Asia/Tokyo"}, Choice("timestamp")),
    ],
)
def test_a_flag_or_a_model_settles_the_reading(cells, known, choice):
    assert survey(cells, **known).choose_type() == choice


@pytest.mark.parametrize(
    "cells, changes",
    [("12.50|3.25", False), ("0.120|1.234", False), ("708,79", False), ("1.10|1.1", True), ("2E2", True), ("$5", True)],
)
def test_numbers_that_would_lose_something_are_known(cells, changes):
    found = survey(cells)
    assert bool(found.list_changed_numbers(found.choose_type())) == changes


@pytest.mark.parametrize(
    "text, separator, header",
    [
        ("a;b\n1,5;2,5\n3,5;4,5", ";", ["a", "b"]),
        ("a,tags\n1,x|y|z\n2,z|w|v", ",", ["a", "tags"]),
        ("a\tname\n1\tDoe, J\n2\tRoe, K", "\t", ["a", "name"]),
        ('a;b\n1;"x,y,z"\n2;"x,y,z"', ";", ["a", "b"]),
        ("\ufeffPayments, 2024\nmade today\n\na;b;c\n1;2;3\n4;5;6", ";", ["a", "b", "c"]),
        ("sep=;\na;b\n1;2\n3;4", ";", ["a", "b"]),
        ("Exported,today,,,\na, b ,c,d,e\n1,2,3,4,5\n1,2,3,4,5", ",", ["a", "b", "c", "d", "e"]),
        (",a,b\n0,1,2\n1,3,4", ",", ["", "a", "b"]),
        ("a,b\n1,2,\n3,4,", ",", ["a", "b", ""]),
        ("name\nx\ny\nz|z\nw", ",", ["name"]),
    ],
)
def test_the_separator_and_the_header_are_found(text, separator, header):
    layout = find_layout(text.split("\n"), {})
    assert (layout.separator, layout.header) == (separator, header)


@pytest.mark.parametrize("cells, are_whole", [("12.0|-3.0|", True), ("12.0|12.5", False), ("12|3", False), ("", False)])
def test_whole_numbers_with_a_point_are_known(cells, are_whole):
    assert survey(cells).has_only_point_zero() == are_whole


def split(text):
    lines = pa.array(text.encode("utf-8", "surrogateescape").split(b"\n"))
    return split_lines(lines, find_layout(["x,y", "1,2"], {}))


def test_tidy_lines_are_split_without_their_headers():
    rows = split('x,y\n007,"a, ""b"""\n\n"x", y\nNA,\nSumatra,é')
    assert [tuple(row.values()) for row in rows.to_pylist()] == [("007", 'a, "b"'), ("NA", ""), ("Sumatra", "é")]


@pytest.mark.parametrize(
    "line",
    ["1", "1,2,3", '1,"a\nb"', '1,12"', '1,"a"b', '1, "a"', '1,"a\\"b"', '1,"NA"', ",Total:", "x,z", "1,caf\udce9"],
    ids=ascii,
)
def test_any_other_line_is_left_to_spark(line):
    assert split(f"x,y\n1,2\n{line}\n3,4") is None


def test_a_repeated_name_is_refused():
    with pytest.raises(ImbalError, match="repeats 'x', 'X'"):
        find_layout(["x,X", "1,2"], {})


@pytest.mark.parametrize(
    "text", ["=1", "\t=A1", "@SUM(A1)", "+x\n(1)", "-2+cmd|x!A0", "+1+1", "-A1*2", "-1-2+3", "'=1"]
)
def test_a_formula_is_guarded_and_comes_back(text):
    assert guard_name(text) == "'" + text
    assert unguard_name("'" + text) == text


@pytest.mark.parametrize(
    "text", ["-Kx0", "@Kx1", "-", "-5 kg", "-1.5E+10", "+1-555-0100", "+44 (20) 7946", "a=b", "'a"]
)
def test_text_that_runs_nothing_is_left_alone(text):
    assert guard_name(text) == text
