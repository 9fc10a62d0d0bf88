"""From a trained model to a day's alerts, their reasons and their drift."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from stages import SCHEMA, mixed_rows

import spark_imbal as si


@pytest.fixture
def dated(payments):
    table = payments.assign(
        at=pd.Timestamp("2024-03-01") + pd.to_timedelta(payments.id * 15, "min"), card=payments.id % 40
    )
    table.to_csv("dated.csv", index=False)
    return table.assign(day=table["at"].dt.date)


def test_a_days_best_cards_are_alerted_explained_measured_and_watched(cli, dated, count_explained):
    cli("train --input dated.csv --output fit --label y --features risk,amount,shop --method rare-event")
    assert count_explained() == 0
    budget = "--alerts 3 --per-day at --group card --value amount"
    cli(f"score --input dated.csv --output alerts.csv --model fit --reasons 2 {budget}")
    alerts = pd.concat(map(pd.read_csv, Path("alerts.csv").glob("part-*"))).set_index("id").sort_index()
    served = si.Predictor.load("fit/model").explain(dated, top=2)
    assert alerts.score.tolist() == pytest.approx(served.score.tolist()) and "spark_imbal_day" not in alerts
    is_alert = (alerts.prediction == "fraud").to_numpy()
    assert alerts.reasons[~is_alert].isna().all() and count_explained() == is_alert.sum()
    for written, reasons in zip(alerts.reasons[is_alert], served.reasons[is_alert], strict=True):
        assert json.loads(written) == [pytest.approx(each) for each in reasons]

    cards = dated.assign(priority=served.score * dated.amount).groupby(["day", "card"]).priority.max()
    best = cards.groupby("day", group_keys=False).nlargest(3).index
    is_chosen = pd.MultiIndex.from_frame(dated[["day", "card"]]).isin(best)
    assert (alerts.prediction == "fraud").tolist() == is_chosen.tolist()

    judge = f"evaluate --input alerts.csv --output judged --label y --cluster shop {budget}"
    assert "At a budget of alerts" in cli(judge)
    assert "clusters of rows that share &#39;shop&#39;" in Path("judged/report.html").read_text()
    metrics, frauds = json.loads(Path("judged/metrics.json").read_text())["metrics"], dated.y == "fraud"
    caught = dated.amount[frauds & is_chosen].sum() / dated.amount[frauds].sum()
    assert [metrics["amountShare"], metrics["groupAmountShareAtBudget"]] == pytest.approx([caught, caught])

    assert "There is none" in cli("drift --input dated.csv --model fit")
    dated.assign(shop=dated.shop.replace("010", "new")).to_csv("moved.csv", index=False)
    assert "Moved: 'shop'" in cli("drift --input moved.csv --model fit --output watched")
    columns = {row["column"]: row for row in json.loads(Path("watched/drift.json").read_text())["columns"]}
    assert columns["shop"]["unseen"] == pytest.approx((dated.shop == "010").mean())


@pytest.mark.slow
def test_daily_runs_with_a_cooldown_give_the_alerts_of_one_run(spark, cli, refused, dated):
    tree = si.CostSensitiveTreeClassifier(labelCol="y", inputCols=["risk"], maxDepth=2)
    tree.fit(spark.createDataFrame(dated[["y", "risk"]]).coalesce(1)).save(str(Path("tree").resolve()))
    budget = "--alerts 3 --per-day at --group card --cooldown 2d"
    score = f"score --input dated.csv --model tree {budget}"
    assert "needs --group" in refused(f"{score} --output whole.csv".replace("--group card", ""))
    cli(f"{score} --output whole.csv")
    whole = pd.concat(map(pd.read_csv, Path("whole.csv").glob("part-*"))).query("prediction == 'fraud'")
    alerted = dated[dated.id.isin(whole.id)].groupby(["card", "day"])["at"].agg(["min", "max"])
    gaps = alerted["min"] - alerted["max"].groupby("card").shift()
    assert len(alerted) == 3 * dated.day.nunique() and not (gaps < pd.Timedelta("2d")).any()

    whole[whole.id < 192].to_csv("earlier.csv", index=False)
    cli(f"{score} --output later.csv --where 'id >= 192' --alerted earlier.csv")
    later = pd.concat(map(pd.read_csv, Path("later.csv").glob("part-*"))).query("prediction == 'fraud'")
    assert sorted(later.id) == sorted(whole.id[whole.id >= 192]) and list(later) == list(whole)

    assert "By day" in cli(f"evaluate --input whole.csv --output judged --label y {budget}")
    metrics = json.loads(Path("judged/metrics.json").read_text())["metrics"]
    assert metrics["precisionAtBudget"] == metrics["precision"] == pytest.approx((whole.y == "fraud").mean())


@pytest.mark.slow
def test_a_policys_actions_are_found_in_a_scored_csv_file(spark, cli, payments):
    tree = si.CostSensitiveTreeClassifier(labelCol="y", inputCols=["risk"], maxDepth=2)
    actions = {"hold": si.Threshold(threshold=150, scoreCol="amount"), "call": si.Threshold(threshold=0.2)}
    recipe = si.Pipeline(stages=[tree, si.Policy(actions=actions, otherwise="pass")])
    recipe.fit(spark.createDataFrame(payments).coalesce(1)).save(str(Path("policy").resolve()))
    cli("score --input in.parquet --model policy --output scored.csv")
    assert "Their money" in cli("evaluate --input scored.csv --output judged --label y --amount amount")
    found = json.loads(Path("judged/metrics.json").read_text())["actions"]
    held = payments[payments.amount >= 150]
    assert [row["action"] for row in found] == ["hold", "call", "pass"]
    assert (found[0]["rows"], found[0]["amount"]) == (len(held), held.amount.sum())
    assert found[0]["precision"] == pytest.approx((held.y == "fraud").mean())


def test_a_model_without_a_profile_says_how_to_get_one(cli, refused, tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "compatibility" / "format1.zip", tmp_path)
    pd.DataFrame(mixed_rows(), columns=SCHEMA.names).to_parquet("rows.parquet")
    command = "drift --input rows.parquet --model CostSensitiveTreeClassifier"
    assert "--reference" in refused(command)
    assert "'x0'" in cli(f"{command} --reference rows.parquet --where 'x0 > 1'").partition("Moved:")[2]
