"""The wheel, in an environment of its own that is never activated, away from the checkout."""

import json
import sys

import pytest

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def demo(run, wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=folder)
    install = ["pip", "install", "--compile-bytecode", "--python", "env/bin/python", f"{wheel}[demo]"]
    run(sys.executable, "-m", "uv", *install, cwd=folder)
    return folder, run("env/bin/spark-imbal", "demo", cwd=folder)


def test_the_demo_ends_with_its_table_and_shows_nothing_of_the_jvm(demo):
    folder, done = demo
    table = {name: cells for name, *cells in map(str.split, done.stdout.splitlines()[-5:])}
    assert list(table) == ["RareEvent", "RareEvent+costs", "Plain", "SMOTE", "EasyEnsemble"]
    cost = {name: int(cells[-1].replace(",", "")) for name, cells in table.items()}
    assert cost["RareEvent+costs"] < cost["Plain"]
    metrics = json.loads((folder / "spark-imbal-demo/metrics.json").read_text())["metrics"]
    assert metrics["cost"] == cost["RareEvent"] and metrics["areaUnderROC"] > 0.68
    assert not [word for word in ("WARN", "Picked up", "org.apache", "log4j") if word in done.stdout + done.stderr]
