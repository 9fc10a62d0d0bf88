"""The wheel, in an environment of its own that is never activated, away from the checkout."""

import json
import sys
from pathlib import Path

import pandas as pd
import pytest

from spark_imbal.cli.settings import JOBS, load

pytestmark = pytest.mark.slow
CONF = Path(__file__).parents[2] / "conf"


@pytest.fixture(scope="module")
def demo(run, wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=folder)
    run(sys.executable, "-m", "uv", "pip", "install", "--python", "env/bin/python", f"{wheel}[demo]", cwd=folder)
    return folder, run("env/bin/spark-imbal", "demo", cwd=folder)


def test_the_demo_ends_with_its_table_and_shows_nothing_of_the_jvm(demo):
    folder, done = demo
    table = {name: cells for name, *cells in map(str.split, done.stdout.splitlines()[-4:])}
    assert list(table) == ["Plain", "SMOTE", "EasyEnsemble", "Cost-sensitive"]
    cost = {name: int(cells[-1].replace(",", "")) for name, cells in table.items()}
    assert cost["Cost-sensitive"] < cost["Plain"]
    metrics = json.loads((folder / "spark-imbal-demo/metrics.json").read_text())["metrics"]
    assert metrics["cost"] == cost["EasyEnsemble"] and metrics["areaUnderROC"] > 0.68
    assert not [word for word in ("WARN", "Picked up", "org.apache", "log4j") if word in done.stdout + done.stderr]


def test_the_example_configurations_work(demo, spark, monkeypatch):
    from spark_imbal.cli.commands import compare, evaluate, resample, score, train

    monkeypatch.chdir(demo[0])
    for command in (resample, train, score, evaluate, compare):
        name = command.__name__.rpartition(".")[2]
        command.run(spark, load(JOBS[name], CONF / f"{name}.toml", {}))

    monkeypatch.chdir("spark-imbal-demo")
    assert pd.read_parquet("balanced").Class.value_counts().to_dict() == {"good": 9340, "bad": 4670}
    california = (pd.read_parquet("loans.parquet").addr_state == "CA").sum()
    assert json.loads(Path("evaluated/metrics.json").read_text())["rows"] == california
    recipes = json.loads(Path("compared/metrics.json").read_text())["comparison"]["recipes"]
    assert len(recipes) == 3 and all(recipe["mean"] > 517 / 9857 for recipe in recipes.values())
