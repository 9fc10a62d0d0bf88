"""A column's name stays text, although Spark substitutes ${...} in the SQL that it parses."""

from spark_imbal.core.schema import sql_for_column
from spark_imbal.engine.holding import hold

NAMES = ["${env:HOME}", "${x}", "${spark.master}", "a`${env:HOME}.b'c\\", "é${system:user.dir}", "$x", "plain"]


def test_a_name_in_sql_is_the_column(spark):
    df = spark.range(1).selectExpr(*[f"id + {place}" for place in range(len(NAMES))]).toDF(*NAMES)
    sql = [sql_for_column(name) for name in NAMES]
    assert df.selectExpr(*sql).columns == NAMES
    sums = df.where(f"{sql[0]} = 0").selectExpr(*[f"sum(try_cast({name} as double))" for name in sql])
    assert list(sums.first()) == list(range(len(NAMES)))


def test_a_small_table_is_held_under_names_that_spark_cannot_parse(spark):
    names = ["net. price`", "a.b", "label"]
    table = spark.createDataFrame([("one", "two", 0), ("three", None, 1)], names)
    held = hold(table, rows=2)
    assert held.values.to_pydict() == {"net. price`": ["one", "three"], "a.b": ["two", None], "label": [0, 1]}
