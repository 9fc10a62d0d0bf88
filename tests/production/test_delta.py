"""Needs delta-spark and a PySpark that it supports, so ``make test-lowest`` runs it."""

import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from tables import blobs

pytestmark = pytest.mark.slow


def test_each_job_makes_one_table_version(tmp_path):
    def resample(*flags):
        command = [sys.executable, "-m", "spark_imbal", "resample", "--label", "label", "--output", "out.delta", *flags]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    blobs().to_parquet(tmp_path / "in.parquet")
    resample("--input", "in.parquet", "--method", "smote", "--partition-by", "label")
    shutil.copytree(tmp_path / "out.delta", tmp_path / "first")
    resample("--input", "first", "--method", "random-under", "--set", 'counts={"0": 50}', "--overwrite")

    log = sorted((tmp_path / "out.delta" / "_delta_log").glob("*.json"))
    actions = [json.loads(line) for line in log[-1].read_text().splitlines()]
    record = json.loads(next(action["commitInfo"]["userMetadata"] for action in actions if "commitInfo" in action))
    assert len(log) == 2 and record["counts"] == {"before": {"0": 200, "1": 200}, "after": {"0": 50, "1": 200}}
    added = [tmp_path / "out.delta" / action["add"]["path"] for action in actions if "add" in action]
    assert sum(len(pd.read_parquet(path)) for path in added) == 250
