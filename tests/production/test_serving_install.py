"""The manual's install command for a service, in an environment of its own."""

import json
import re
import shlex
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
SERVICE = """
import importlib.util, json, sys
import spark_imbal as si

assert importlib.util.find_spec("pyspark") is None
expected = json.load(open("expected.json"))
names = ["id", "x0", "x1", "count", "city", "amount"]
rows = sorted((dict(zip(names, row)) for row in expected["rows"] if row[0] % 9 == 0), key=lambda row: row["id"])
print(json.dumps({name: si.Predictor.load(name).explain(rows).to_dict("list") for name in sys.argv[1:]}))
"""


def test_a_service_scores_with_neither_pyspark_nor_java(run, wheel, tmp_path):
    (line,) = re.findall(r"^pip install .*--no-deps.*$", (ROOT / "docs/serving.md").read_text("utf-8"), re.MULTILINE)
    run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=tmp_path)
    for command in line.split("&&"):
        words = [wheel if word == "." else word for word in shlex.split(command)]
        run(sys.executable, "-m", "uv", *words, "--python", "env/bin/python", cwd=tmp_path)
    shutil.unpack_archive(ROOT / "tests/compatibility/format2.zip", tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text())["outputs"]
    names = ["Pipeline", *(name for name in expected if name.endswith("Classifier"))]
    served = json.loads(run("env/bin/python", "-c", SERVICE, *names, cwd=tmp_path, PATH="", PYTHONPATH="").stdout)
    for name in names:
        assert served[name]["score"] == pytest.approx(expected[name]["score"])
        assert served[name]["prediction"] == expected[name]["prediction"]
        assert {len(reasons) for reasons in served[name]["reasons"]} == {3}


def test_a_plain_install_still_brings_pyspark(wheel):
    with zipfile.ZipFile(wheel) as archive:
        (name,) = [name for name in archive.namelist() if name.endswith("/METADATA")]
        assert "Requires-Dist: pyspark[sql]>=3.5" in archive.read(name).decode().splitlines()
