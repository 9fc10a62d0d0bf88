"""An output that is replaced keeps all but its rows. tests/lakes has the same for Delta, Iceberg and Hive."""

import json
from pathlib import Path

import pytest
from pyspark.sql import functions as F

from spark_imbal.core.errors import ImbalError
from spark_imbal.core.label_columns import class_tag
from spark_imbal.io.columns import fit_columns
from spark_imbal.io.guards import refuse_overlap
from spark_imbal.io.options import Job, Reading, WritingTable
from spark_imbal.io.places import Place
from spark_imbal.io.reading import open_input
from spark_imbal.io.staging import Work
from spark_imbal.io.writing import FolderOutput, table_output

NAMES = ["model", "metrics.json", "_job.json"]
DYNAMIC = {"write.partitionOverwriteMode": "dynamic"}


@pytest.fixture
def kept(spark):
    yield "table:kept"
    spark.sql("DROP TABLE IF EXISTS kept")


def output(spark, name, **settings):
    return table_output(spark, WritingTable(input="in.parquet", output=name, **settings), [])


def write(name, df, **settings):
    return output(df.sparkSession, name, overwrite=True, **settings).write(df, lambda _: {})


def rows(spark, *ids):
    """The tens of an id are its day."""
    df = spark.range(1, numPartitions=1).select(F.explode(F.lit(list(ids)).cast("array<long>")).alias("id"))
    return df.selectExpr("id", "concat('d', id div 10) as day")


def ids(spark, name):
    with open_input(spark, Reading(input=name, output="unused")) as source:
        return sorted(row.id for row in source.df.collect())


def write_results(spark, age):
    with FolderOutput(spark, Job(output="run", overwrite=True), NAMES).stage() as folder:
        for name in ("model/part-00000", "metrics.json", "_job.json"):
            (folder / name).write_text(age)


def files():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def mode(path):
    return Path(path).stat().st_mode & 0o777


@pytest.mark.parametrize("name", ["out", "out.csv"])
def test_a_dynamic_overwrite_replaces_only_its_own_partitions(spark, name):
    write(name, rows(spark, 10, 20, 21, 30).withColumn("x", F.lit(-1)), partition_by=["day"])
    write(name, rows(spark, 22, 40).select(F.lit(-2).alias("x"), "day", "id"), option=DYNAMIC)
    assert ids(spark, name) == [10, 22, 30, 40]

    before = files()
    new = rows(spark, 23).withColumn("x", F.lit(-1))
    for df, settings, message in [
        (new, {"partition_by": ["id"]}, "is partitioned by 'day'"),
        (new.drop("x"), {}, "lack the output's 'x'"),
        (new.withColumn("y", F.lit(1)), {}, "no column 'y'"),
        (new, {"format": "orc"}, "parquet files in out would stay"),
    ][: 4 if name == "out" else 3]:
        with pytest.raises(ImbalError, match=message):
            write(name, df, option=DYNAMIC, **settings)
    assert files() == before


def test_a_jobs_setting_is_followed_in_a_session_that_is_running(spark, cli, payments):
    write("out", spark.createDataFrame(payments).coalesce(1), partition_by=["y"])
    payments.assign(id=payments.id + 1000, y="fraud").to_parquet("new.parquet")
    setting = "spark.sql.sources.partitionOverwriteMode"
    cli(
        "resample --input new.parquet --where 'id < 1100' --output out --label shop --method random-over "
        f"--overwrite --partition-by y --conf {setting}=dynamic"
    )
    found = spark.read.parquet(str(Path("out").absolute())).toPandas()
    assert sorted(found.id[found.y == "ok"]) == list(payments.id[payments.y == "ok"])
    assert set(found.id[found.y == "fraud"]) == set(range(1000, 1100))
    assert spark.conf.get(setting).lower() == "static"


@pytest.mark.parametrize(
    "option, message",
    [
        ({"write.replaceWhere": "day = 2"}, "write.replaceWhere has no effect on parquet"),
        ({"write.branch": "audit"}, "write.branch has no effect"),
        ({"write.path": "elsewhere"}, "write.path has no effect"),
        ({"partitionOverwriteMode": "dynamic"}, "Pass it as --option write.partitionOverwriteMode"),
        ({"write.partitionOverwriteMode": "dinamic"}, "as dynamic"),
    ],
)
def test_an_option_that_would_be_ignored_is_refused(spark, option, message):
    with pytest.raises(ImbalError, match=message):
        output(spark, "out", option=option)


def test_files_keep_their_folder_format_and_partitioning(spark):
    write("out", rows(spark, 10, 20), format="orc", partition_by=["day"])
    for folder in ("out", "out/day=d2"):
        Path(folder).chmod(0o700)
    inode = Path("out").stat().st_ino
    record = output(spark, "out", overwrite=True).write(rows(spark, 21), lambda df: df.first().asDict())
    assert record == {"id": 21, "day": "d2"} and [path.parent.name for path in Path().rglob("part*.orc")] == ["day=d2"]
    assert sorted(path.name for path in Path("out").glob("[!.]*")) == ["_SUCCESS", "_job.json", "day=d2"]
    assert (Path("out").stat().st_ino, mode("out"), mode("out/day=d2")) == (inode, 0o700, 0o700)
    with pytest.raises(ImbalError, match="partitioned by 'day'.*--partition-by"):
        write("out", rows(spark, 3).drop("day"))


def test_what_takes_the_name_of_a_private_file_or_model_is_private(spark):
    Path("out.csv").write_text("id\n1\n")
    write_results(spark, "old")
    Path("out.csv").chmod(0o640)
    Path("run/model").chmod(0o700)
    write("out.csv", rows(spark, 2))
    write_results(spark, "new")
    assert ids(spark, "out.csv") == [2] and Path("run/model/part-00000").read_text() == "new"
    assert (mode("out.csv"), mode("run/model")) == (0o750, 0o700) and not list(Path().rglob("_spark*"))


def test_results_never_go_among_a_tables_files(spark):
    write("run", rows(spark, 1))
    with pytest.raises(ImbalError, match="is a table"):
        write_results(spark, "new")


def test_nothing_is_deleted_through_a_link(spark):
    write("theirs", rows(spark, 1))
    Path("out").mkdir()
    Path("out/day=d0").symlink_to("../theirs")
    with pytest.raises(ImbalError, match="such as 'day=d0'"):
        write("out", rows(spark, 2))


@pytest.mark.parametrize(
    "source, target",
    [
        ("s3://b/t", "s3a://b/t"),
        ("s3n://b/t/day=2", "S3A://b/t/"),
        ("wasbs://c@acc.blob.example/t", "abfss://c@acc.dfs.example/t/balanced"),
        ("hdfs://node:8020/t", "webhdfs://NODE:9870/t"),
    ],
)
def test_one_place_under_two_schemes_is_an_overlap(spark, monkeypatch, source, target):
    monkeypatch.delattr(Place, "_fs")  # no store is asked
    with pytest.raises(ImbalError, match="overlaps"):
        refuse_overlap(spark, Job(output=target), [Place(spark, target)], [source])
    for other in (target.replace("/t", "/t2"), target.replace("//", "//other")):
        assert not Place(spark, source).contains(Place(spark, other))


@pytest.mark.parametrize("name", ["out", "table:kept"])
def test_of_two_jobs_to_one_new_output_the_later_is_refused(spark, kept, name):
    def finish_the_other(_):
        output(spark, name).write(rows(spark, 1), lambda _: {})
        return {}

    with pytest.raises(ImbalError, match="already exists"):
        output(spark, name).write(rows(spark, 2), finish_the_other)
    assert ids(spark, name) == [1]


def test_of_two_jobs_to_one_new_folder_the_later_is_refused(spark):
    later = FolderOutput(spark, Job(output="run"), NAMES)
    with pytest.raises(ImbalError, match="already exists"), later.stage() as folder:
        (folder / "_job.json").write_text("later")
        write_results(spark, "earlier")
    assert set(files().values()) == {b"earlier"}


def test_a_catalog_table_keeps_its_rows_until_the_commit(spark, kept, monkeypatch):
    write(kept, rows(spark, 10, 20), partition_by=["day"], option={"write.compression": "gzip"})

    def stop(_):
        with pytest.raises(ImbalError, match="is not whole"):
            ids(spark, kept)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Work, "commit", stop)
        write(kept, rows(spark, 21, 30), option={"write.compression": "gzip"})
    assert ids(spark, kept) == [10, 20] and spark.sql("SHOW PARTITIONS kept").count() == 2
    for settings, message in [({"option": {"write.compression": "zstd"}}, "own options"), ({"format": "orc"}, "Drop")]:
        with pytest.raises(ImbalError, match=message):
            write(kept, rows(spark, 21), **settings)


def test_a_partition_in_a_folder_of_its_own_is_never_left_behind(spark, kept, tmp_path):
    write(kept, rows(spark, 10), partition_by=["day"])
    write("aside", rows(spark, 20).drop("day"))
    spark.sql(f"ALTER TABLE kept ADD PARTITION (day = 'd2') LOCATION '{tmp_path}/aside'")
    with pytest.raises(ImbalError, match="location of its own"):
        write(kept, rows(spark, 11))
    write(kept, rows(spark, 11), option=DYNAMIC)
    assert ids(spark, kept) == [11, 20]


def test_rows_take_a_tables_types_only_where_no_value_changes(spark):
    def fit(value, type_):
        table = spark.sql(f"SELECT cast(null AS {type_}) AS x").schema
        return fit_columns(spark.sql(f"SELECT {value} AS X"), table).first().x

    assert (fit("7L", "int"), fit("7", "double"), fit("7", "string")) == (7, 7.0, "7")
    for value, type_ in [("0.5D", "long"), ("0.1D", "float"), ("'007'", "int"), ("7L", "double")]:
        with pytest.raises(ImbalError, match="the new rows have"):
            fit(value, type_)
    with pytest.raises(Exception, match="OVERFLOW|the new rows have"):
        fit("5000000000", "int")


def test_scores_never_go_under_the_mark_of_another_kind_of_score(spark):
    def scores(positive, calibrated):
        return spark.range(1).select(F.lit(0.5).alias("score", metadata=class_tag(["a", "b"], positive, calibrated)))

    fit_columns(scores("a", True), scores("a", None).schema)
    for new in (scores("b", True), scores("a", False)):
        with pytest.raises(ImbalError, match="is marked as"):
            fit_columns(new, scores("a", True).schema)


@pytest.mark.parametrize("name", ["out", "table:kept"])
def test_a_record_holds_the_versions_and_no_secret(spark, cli, kept, payments, name):
    secrets = [
        "DB_PASS=hunter2",
        "passphrase=hunter2",
        "a=ann/hunter2@host",
        "b=https://hunter2@host",
        "c='Bearer hunter2'",
    ]
    said = cli(
        f"resample --input in.parquet --output {name} --label y --method random-under --option token=hunter2 "
        f"--where \"shop != 'hunter2'\" --conf spark.sql.shuffle.partitions=1 --conf {' --conf '.join(secrets)}"
    )
    if name == kept:
        text = spark.sql("SHOW TBLPROPERTIES kept('spark_imbal.job')").first().value
    else:
        text = Path("out/_job.json").read_text()
    assert "hunter2" not in text + said
    record = json.loads(text)
    assert record["settings"]["conf"]["spark.sql.shuffle.partitions"] == "1"
    assert record["versions"]["xgboost"] == pytest.importorskip("xgboost").__version__


def test_a_model_with_any_file_missing_is_refused(cli, payments):
    cli("train --input in.parquet --output run --label y --method cost-tree")
    needed = list(Path("run/model").rglob("part-*"))
    assert len(needed) == 3
    for path in needed:
        path.rename("aside")
        assert "not a whole" in cli("score --input in.parquet --output out --model run", code=1), path
        Path("aside").rename(path)
