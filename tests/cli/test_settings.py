import json
from pathlib import Path

import pytest
import typer

from spark_imbal.cli.app import build_app
from spark_imbal.cli.settings import JOBS, Train, load
from spark_imbal.io.record import masked
from spark_imbal.workflow.recipes import CLASSIFIERS, SAMPLERS, Task


def test_no_released_flag_or_key_disappears():
    commands = typer.main.get_command(build_app()).commands
    for job, keys in json.loads(Path(__file__).with_name("released_settings.json").read_text()).items():
        keys = keys.split()
        assert set(keys) <= set(JOBS[job].model_fields)
        flags = {flag for option in commands[job].params for flag in option.opts}
        assert {"--" + key.replace("_", "-") for key in [*keys, "config"]} <= flags


@pytest.mark.parametrize("tune, keywords", [("mcc", {"metric": "mcc"}), ("minPrecision=0.9", {"minPrecision": 0.9})])
def test_tune_names_a_metric_or_a_limit(tune, keywords):
    assert load(Train, None, {"input": "a", "output": "b", "label": "y", "tune": tune}).recipe().tune == keywords


def test_secrets_are_masked_by_name_and_inside_addresses():
    given = {"fs.s3a.secret.key": "x", "url": "jdbc:db://ann:x@host/db?password=x&ssl=1", "sep": ";"}
    assert masked(given) == {
        "fs.s3a.secret.key": "***",
        "url": "jdbc:db://ann:***@host/db?password=***&ssl=1",
        "sep": ";",
    }


@pytest.mark.parametrize(("sampler", "method"), list(zip(SAMPLERS, CLASSIFIERS)))
def test_every_method_name_builds_its_stage(sampler, method):
    job = Train(input="in", output="out", label="y", sampler=sampler, method=method)
    stages = job.recipe().pipeline(Task("y", ["x"], seed=3)).getStages()
    assert [(type(stage), stage.getSeed()) for stage in stages] == [(SAMPLERS[sampler], 3), (CLASSIFIERS[method], 3)]


@pytest.mark.parametrize("name", ["resample", "train", "score", "evaluate", "compare", "drift"])
def test_example_configurations_are_valid(name):
    job = load(JOBS[name], Path(__file__).parents[2] / "conf" / f"{name}.toml", {})
    assert job.input.startswith("spark-imbal-demo/")
