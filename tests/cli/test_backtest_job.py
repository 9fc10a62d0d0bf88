import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import spark_imbal as si
from spark_imbal.cli.settings import BacktestJob, load

ROOT = Path(__file__).parents[2]


def test_the_example_configuration_is_valid():
    assert load(BacktestJob, ROOT / "conf/backtest.toml", {}).entities == ["card", "terminal"]


def test_a_file_may_give_dates_and_a_group_needs_no_budget():
    Path("job.toml").write_text('input = "a"\noutput = "b"\nlabel = "y"\nstart = 2024-03-01\ngroup = "card"')
    assert load(BacktestJob, "job.toml", {}).start == "2024-03-01"
    with pytest.raises(si.ImbalError, match="--per-day describes a budget"):
        load(BacktestJob, "job.toml", {"per_day": "at"})


@pytest.mark.slow
def test_a_policys_actions_and_promises_are_printed_and_written(cli, payments):
    payments.assign(day=payments.id // 100, card=payments.id % 7).to_csv("log.csv", index=False)
    printed = cli(
        "backtest --input log.csv --output out --label y --id id --features risk --method cost-tree --time day"
        " --every 1 --periods 2 --amount amount --scored --alerts 2 --group card --cooldown 2"
        " --actions block=threshold=0.9 --actions review=maxAlertRate=0.3"
    )
    results = json.loads(Path("out/metrics.json").read_text())
    scored = pd.read_parquet("out/scored.parquet")
    assert {row["action"]: row["rows"] for row in results["actions"] if row["rows"]} == dict(
        scored.action.value_counts()
    )
    assert results["actions"][-1]["amount"] == scored.amount[scored.action == "approve"].sum()
    assert [row["period"] for row in results["promisesByPeriod"]] == [1, 2]
    assert "an alert rate of at most 0.3 for 'review'" in printed and "Their money" in printed


def test_a_recipe_is_held_against_a_saved_model(spark, cli, refused, payments, tmp_path):
    log = payments.assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(payments.id // 20, "D"), unused="x")
    log.to_csv("log.csv", index=False)
    early = spark.createDataFrame(payments[:200]).coalesce(1)
    si.CostSensitiveTreeClassifier(labelCol="y", inputCols=["amount"], maxDepth=1).fit(early).save(f"{tmp_path}/old")
    flags = "backtest --input log.csv --output out --label y --id id --features risk --method cost-tree --every 5d"
    assert "too short" in refused(f"{flags} --periods 9")

    printed = cli(
        f"{flags} --periods 2 --label-delay 1d --model old --alerts 2 --per-day day --scored --set maxDepth=2"
    )
    results = json.loads(Path("out/metrics.json").read_text())
    assert (results["baseline"], results["winner"]) == ("saved", "cost-tree")
    assert results["verdict"] in printed and "saved does not record when" in results["verdict"]
    assert [each["start"][:10] for each in results["periods"]] == ["2024-01-10", "2024-01-15"]
    scored = pd.read_parquet("out/scored.parquet")
    assert list(scored.columns) == ["id", "risk", "amount", "y", "day", "period", "model", "score", "prediction"]
    for row in results["table"]:
        own = scored[(scored.period == row["period"]) & (scored.model == row["model"])]
        assert np.array_equal(np.sort(own.id), 80 + 100 * row["period"] + np.arange(100))
        assert row["averagePrecision"] == pytest.approx(average_precision_score(own.y == "fraud", own.score))
        assert row["precisionAtBudget"] == pytest.approx(row["recallAtBudget"])  # Ten alerts, and ten frauds.
    assert json.loads(Path("out/_job.json").read_text())["settings"]["every"] == "5d"
