from pathlib import Path

import pytest

from spark_imbal.cli.settings import JOBS, Train, load
from spark_imbal.workflow.recipes import CLASSIFIERS, SAMPLERS, Task


@pytest.mark.parametrize("tune, keywords", [("mcc", {"metric": "mcc"}), ("minPrecision=0.9", {"minPrecision": 0.9})])
def test_tune_names_a_metric_or_a_limit(tune, keywords):
    job = load(Train, None, {"input": "a", "output": "b", "label": "y", "tune": tune})
    assert job.make_pipeline(Task("y", ["x"])).getStages()[-1]._given(keywords) == keywords


@pytest.mark.parametrize("name, key", [("evaluate", "cluster"), ("backtest", "cluster"), ("train", "label_time")])
def test_a_header_takes_the_letter_case_of_a_flag(name, key):
    job = load(JOBS[name], None, {"input": "a", "output": "b", "label": "y", key: "shop"})
    assert job.respell(["Y", "SHOP", "Other"], []) == ["y", "shop", "Other"]


def stages_of(**flags):
    job = Train(input="in", output="out", label="y", **flags)
    return [(type(stage), stage.getSeed()) for stage in job.make_pipeline(Task("y", ["x"], seed=3)).getStages()]


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_every_sampler_name_builds_its_stage(sampler):
    assert stages_of(sampler=sampler, method="cost-tree") == [(SAMPLERS[sampler], 3), (CLASSIFIERS["cost-tree"], 3)]


@pytest.mark.parametrize("method", CLASSIFIERS)
def test_every_method_name_builds_its_stage(method):
    assert stages_of(method=method) == [(CLASSIFIERS[method], 3)]


@pytest.mark.parametrize("name", ["resample", "train", "score", "evaluate", "compare", "drift"])
def test_example_configurations_are_valid(name):
    job = load(JOBS[name], Path(__file__).parents[2] / "conf" / f"{name}.toml", {})
    assert job.input.startswith("spark-imbal-demo/")
