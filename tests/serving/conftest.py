import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

COLUMNS = ["id", "x0", "x1", "count", "city", "amount", "risk", "label"]


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """Models that Spark saved, with what Spark made of every ninth row, so that these tests need no Spark."""
    folder = tmp_path_factory.mktemp("format1")
    shutil.unpack_archive(Path(__file__).parents[1] / "compatibility" / "format1.zip", folder)
    return folder


@pytest.fixture(scope="session")
def expected(saved):
    return json.loads((saved / "expected.json").read_text())


@pytest.fixture(scope="session")
def records(expected):
    return [dict(zip(COLUMNS, row)) for row in sorted(expected["rows"], key=lambda row: row[0]) if row[0] % 9 == 0]


@pytest.fixture
def table(records):
    return pd.DataFrame(records)
