import shlex

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from spark_imbal.cli.app import build_app


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def cli(spark):
    """Runs a command line on the shared session, checks its exit code, and gives what it printed."""

    def run(command, code=0):
        result = CliRunner().invoke(build_app(), shlex.split(command), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.output

    return run


@pytest.fixture(scope="session")
def refused(cli):
    """Runs a command line that must fail, and gives its one message."""

    def run(command):
        output = cli(command, code=1)
        assert output.count("Error: ") == 1 and "Traceback" not in output, output
        return output.partition("Error: ")[2]

    return run


@pytest.fixture
def payments():
    """400 rows, also in in.parquet. One in ten is a fraud, and `risk` tells them apart well but not wholly."""
    random = np.random.default_rng(0)
    fraud = np.arange(400) % 10 == 0
    table = pd.DataFrame(
        {
            "id": np.arange(400),
            "risk": (random.normal(size=400) + 2.5 * fraud).round(4),
            "amount": random.integers(20, 200, 400),
            "shop": random.choice(["007", "010", "7"], 400),
            "y": np.where(fraud, "fraud", "ok"),
        }
    )
    table.to_parquet("in.parquet")
    return table
