"""An output that is replaced keeps all but its rows, and is never lost, whenever the job stops."""

import itertools
import json
import shutil
from pathlib import Path

import pytest
from steps import stopping_at

from spark_imbal.core.errors import ImbalError
from spark_imbal.io.options import Job, Reading, WritingTable
from spark_imbal.io.places import Place
from spark_imbal.io.reading import open_input
from spark_imbal.io.writing import FolderOutput, table_output

NAMES = ["model", "metrics.json", "_job.json"]


@pytest.fixture(autouse=True)
def drop_table(spark):
    yield
    spark.sql("DROP TABLE IF EXISTS kept")


def output(spark, name, **settings):
    return table_output(spark, WritingTable(input="in.parquet", output=name, **settings), [])


def rows(spark, *ids):
    return spark.createDataFrame([(id_, f"0{id_}") for id_ in ids], "id long, day string").coalesce(1)


def ids(spark, name):
    with open_input(spark, Reading(input=name, output="unused")) as source:
        return sorted(row.id for row in source.df.collect())


def write_results(spark, age):
    with FolderOutput(spark, Job(output="run", overwrite=True), NAMES).staged() as folder:
        for name in ("model/part-00000", "model/part-00001", "metrics.json", "_job.json"):
            (folder / name).write_text(age)


def files():
    return {str(path): path.read_text() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def object_store(monkeypatch):
    """A folder is renamed one file at a time, each by a copy and a delete."""

    def move_to(source, target):
        for name in list(source.files()) if source.is_folder() else [""]:
            (target / name).write_text((source / name).read_text())
            (source / name).delete()
        source.delete()

    monkeypatch.setattr(Place, "move_to", move_to)


@pytest.mark.slow
@pytest.mark.parametrize("for_good", [False, True], ids=["interrupted", "killed"])
def test_results_are_all_old_or_all_new_whenever_a_job_stops(spark, object_store, monkeypatch, for_good):
    outcomes = []
    for step in itertools.count(step=1 if for_good else 3):
        write_results(spark, "old")
        old = files()
        with stopping_at(step, for_good) as stopped:
            write_results(spark, "new")
        if Path("run/_job.json").exists():  # it looks whole, so it is
            assert len({text for name, text in files().items() if name in old}) == 1 and old.keys() <= files().keys()
        with monkeypatch.context() as later:
            later.setattr("spark_imbal.io.staging._is_running", lambda _: False)
            FolderOutput(spark, Job(output="run", overwrite=True), NAMES)
        assert files() in (old, dict.fromkeys(old, "new")), step
        outcomes.append(files()["run/metrics.json"])
        if not stopped:
            break
    assert outcomes == sorted(outcomes, reverse=True) and min(map(outcomes.count, ["old", "new"])) > 1


def test_a_rename_that_fails_half_way_is_never_read_and_names_the_way_back(spark, monkeypatch):
    output(spark, "out").write(rows(spark, 1, 2), lambda _: {})
    move_to = Place.move_to

    def failing(source, target):
        if source.parent.name != "new":
            return move_to(source, target)
        shutil.copytree(str(source).removeprefix("file:"), "out", ignore=shutil.ignore_patterns("*00001*"))
        monkeypatch.setattr(Place, "merge_into", lambda *_: 1 / 0)
        raise OSError("the store is down")

    monkeypatch.setattr(Place, "move_to", failing)
    with pytest.raises(ImbalError, match=r"old output is in file:(\S+)\. Run") as error:
        output(spark, "out", overwrite=True).write(rows(spark, 3, 4).repartition(2), lambda _: {})
    assert not Path("out/_SUCCESS").exists()
    assert ids(spark, str(error.value).split(" is in ")[1].split(". Run")[0] + "/out") == [1, 2]
    with pytest.raises(ImbalError, match="is not whole"):
        ids(spark, "out")
    folder = Path.cwd()
    monkeypatch.undo()
    monkeypatch.chdir(folder)
    with pytest.raises(ImbalError, match="already exists"):
        output(spark, "out")
    assert ids(spark, "out") == [1, 2] and Path("out/_SUCCESS").exists() and not list(Path().glob("_spark*"))


@pytest.mark.parametrize("name", ["out", "table:kept"])
def test_of_two_jobs_to_one_new_output_the_later_is_refused(spark, name):
    def finish_the_other(_):
        output(spark, name).write(rows(spark, 1), lambda _: {})
        return {}

    with pytest.raises(ImbalError, match="already exists"):
        output(spark, name).write(rows(spark, 2), finish_the_other)
    assert ids(spark, name) == [1]


def test_of_two_jobs_to_one_new_folder_the_later_is_refused(spark):
    later = FolderOutput(spark, Job(output="run"), NAMES)
    with pytest.raises(ImbalError, match="already exists"), later.staged() as folder:
        (folder / "_job.json").write_text("later")
        write_results(spark, "earlier")
    assert set(files().values()) == {"earlier"}


def test_files_keep_their_format_and_partitioning(spark):
    output(spark, "out", format="orc", partition_by=["day"]).write(rows(spark, 1), lambda _: {})
    record = output(spark, "out", overwrite=True).write(rows(spark, 2), lambda df: df.first().asDict())
    assert record == {"id": 2, "day": "02"} and [path.parent.name for path in Path().rglob("part*.orc")] == ["day=02"]
    with pytest.raises(ImbalError, match="partitioned by 'day'.*--partition-by"):
        output(spark, "out", overwrite=True).write(rows(spark, 3).drop("day"), lambda _: {})


@pytest.mark.parametrize("is_external", [True, False])
def test_a_catalog_table_keeps_all_but_its_rows_and_columns(spark, tmp_path, is_external):
    spark.sql(
        "CREATE TABLE kept (id long COMMENT 'the key', old int, day string) USING orc OPTIONS (compression 'zlib') "
        "PARTITIONED BY (day) CLUSTERED BY (id) INTO 2 BUCKETS COMMENT 'Ann\\'s' TBLPROPERTIES ('team' = 'risk') "
        + f"LOCATION '{tmp_path}/my lake/kept'"
        * is_external
    )
    spark.sql("INSERT INTO kept VALUES (1, 1, '01')")

    def description():
        lines = {row[0]: row[1:] for row in spark.sql("DESCRIBE EXTENDED kept").collect()}
        return {name: lines[name] for name in lines.keys() - {"Created Time", "Statistics", "Table Properties"}}

    before, record = description(), {"features": ["it's ${x} \\ é"] * 4000}
    output(spark, "table:kept", overwrite=True).write(
        rows(spark, 2, 3).selectExpr("*", "id / 2 as new"), lambda _: record
    )
    assert description() == {name: line for name, line in before.items() if name != "old"} | {"new": ("double", None)}
    assert sorted(map(tuple, spark.table("kept").collect())) == [(2, 1.0, "02"), (3, 1.5, "03")]
    properties = dict(spark.sql("SHOW TBLPROPERTIES kept").collect())
    parts = [properties[f"spark_imbal.job.{at}"] for at in range(json.loads(properties["spark_imbal.job"])["parts"])]
    assert properties["team"] == "risk" and json.loads("".join(parts)) == record


def test_a_model_with_any_file_missing_is_refused(cli, payments):
    cli("train --input in.parquet --output run --label y --method cost-tree")
    needed = [path for path in Path("run/model").rglob("*") if path.name.startswith(("part-", "_columns"))]
    assert len(needed) == 4
    for path in needed:
        path.rename("aside")
        assert "not a whole" in cli("score --input in.parquet --output out --model run", code=1), path
        Path("aside").rename(path)
