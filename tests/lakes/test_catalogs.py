"""Delta, Iceberg and a Hive metastore, on PySpark 4.1 and on 3.5."""

import json
import shlex
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from spark_imbal.cli.app import build_app
from spark_imbal.io.options import WritingTable
from spark_imbal.io.writing import table_output


def run(command):
    result = CliRunner().invoke(build_app(), [*shlex.split(command), "--verbose"], catch_exceptions=False)
    assert result.exit_code == 0, result.output


def overwrite(output, df, record=None):
    job = WritingTable(input="in.parquet", output=output, overwrite=True)
    return table_output(df.sparkSession, job, []).write(df, lambda rows: record or {"rows": rows.count()})


def on(catalog, *tables):
    return [pytest.param(catalog, *table, id=f"{catalog}-{table[0]}") for table in tables]


@pytest.mark.parametrize(
    "lake, table, format_",
    on("hive", ("in_hive", "table"), ("in_delta", "delta"), ("ice.db.own", "iceberg"))
    + on("in-memory", ("in_session", "iceberg")),
    indirect=["lake"],
    scope="session",
)
def test_the_three_jobs(lake, three_jobs, payments, table, format_):
    provider = format_.replace("table", "hive")
    lake.createDataFrame(payments).createOrReplaceTempView("payments")
    lake.sql(f"CREATE TABLE {table} USING {provider} AS SELECT * FROM payments")

    def read(name):
        return lake.table(name.removeprefix("table:")).toPandas()

    def run_in_format(command):
        run(f"{command} --format {format_}")

    three_jobs(run_in_format, read, f"table:{table}", f"table:{table}_balanced", "run", f"table:{table}_scored")
    described = dict(lake.sql(f"DESCRIBE EXTENDED {table}_scored").select("col_name", "data_type").collect())
    assert described["Provider"] == format_.replace("table", "parquet")
    assert described["probability"] == ("array<double>" if format_ == "iceberg" else "vector")


@pytest.mark.parametrize(
    "lake, table, storage",
    on(
        "hive",
        ("stored_as_parquet", "STORED AS PARQUET PARTITIONED BY (day)"),
        ("external_hive", "STORED AS ORC PARTITIONED BY (day) LOCATION 'HERE/orc'"),
        ("managed_spark", "USING parquet PARTITIONED BY (day)"),
        ("external_spark", "USING parquet PARTITIONED BY (day) LOCATION 'HERE/my parquet'"),
        ("external_delta", "USING delta PARTITIONED BY (day) LOCATION 'HERE/delta'"),
        ("ice.db.bucketed", "USING iceberg PARTITIONED BY (day, bucket(4, id))"),
    )
    + on("in-memory", ("by_day", "USING iceberg PARTITIONED BY (day)"), ("beside_iceberg", "USING orc")),
    indirect=["lake"],
    scope="session",
)
def test_only_the_rows_and_columns_of_a_table_change(lake, tmp_path, table, storage):
    lake.sql(
        f"CREATE TABLE {table} (id long COMMENT 'the key', note string, day string) "
        f"{storage.replace('HERE', str(tmp_path))} COMMENT 'Kept' TBLPROPERTIES ('team' = 'risk')"
    )
    lake.conf.set("hive.exec.dynamic.partition.mode", "nonstrict")
    lake.sql(f"INSERT INTO {table} VALUES (1, 'old', '01')")
    lake.conf.unset("hive.exec.dynamic.partition.mode")

    def description():
        lines = {row[0]: row[1:] for row in lake.sql(f"DESCRIBE EXTENDED {table}").collect()}
        changing = {"Created Time", "Statistics", "Table Properties", "score"}
        return {name: lines[name] for name in lines.keys() - changing}

    before, wide = description(), {"features": ["a column's name"] * 3000}
    df = lake.createDataFrame([(2, "two\nlines", "02"), (3, None, "03")], "id long, note string, day string")
    for new, record in ((df.where("id = 2"), wide), (df.selectExpr("*", "id / 2 as score"), {"rows": 2})):
        assert overwrite(f"table:{table}", new, record is wide and wide) == record
        assert description() == before
        assert sorted(lake.table(table).select(new.columns).collect()) == sorted(new.collect())
        properties = dict(lake.sql(f"SHOW TBLPROPERTIES {table}").collect())
        parts = [properties[name] for name in sorted(properties) if name.startswith("spark_imbal.job.")]
        assert properties["team"] == "risk" and json.loads("".join(parts) or properties["spark_imbal.job"]) == record
    assert not lake.sql("SHOW TABLES LIKE '*imbal*'").collect()


@pytest.mark.parametrize("lake", ["hive"], indirect=True)
def test_a_delta_path_keeps_its_partitioning_properties_and_history(lake, tmp_path):
    table = f"delta.`{tmp_path}/out`"
    df = lake.range(4).selectExpr("id", "id % 2 as odd")
    df.write.partitionBy("odd").save(f"{tmp_path}/out", "delta")
    lake.sql(f"ALTER TABLE {table} SET TBLPROPERTIES ('team' = 'risk')")
    overwrite("out", df.where("id = 3").selectExpr("*", "'x' as new"))
    detail, history = lake.sql(f"DESCRIBE DETAIL {table}").first(), lake.sql(f"DESCRIBE HISTORY {table}").collect()
    assert (detail.partitionColumns, detail.properties["team"]) == (["odd"], "risk")
    assert [row.userMetadata for row in history] == ['{"rows": 1}', None, None]
    assert [tuple(row) for row in lake.table(table).collect()] == [(3, 1, "x")]


def test_a_metastore_that_would_lose_a_renamed_tables_files_is_never_asked_to(shell):
    job = [sys.executable, "-m spark_imbal resample --input in.parquet --label y --method random-under --overwrite"]
    shell(*job, "--output table:first")
    before = set(Path("spark-warehouse").rglob("*"))
    moved = "--conf spark.sql.warehouse.dir=elsewhere"
    assert "cannot be replaced safely" in shell(*job, moved, "--output table:first", code=1)
    assert set(Path("spark-warehouse").rglob("*")) == before
