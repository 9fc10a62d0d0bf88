"""A model in a real local MLflow store, used from other processes."""

import json
import os
import shutil
import socket
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

import pandas as pd
import psutil
import pytest
from stages import SCHEMA

import spark_imbal as si
import spark_imbal.mlflow

pytestmark = pytest.mark.slow

INPUTS = ["x0", "x1", "count", "city", "amount"]
CLIENT = """
import json, sys
import mlflow.pyfunc, pandas as pd

sys.modules["pyspark"] = None  # As if it were not installed.
model = mlflow.pyfunc.load_model(sys.argv[1])
scores = model.predict(pd.DataFrame(json.loads(sys.argv[2]))).to_dict("list")
print(json.dumps({"code": sys.modules["spark_imbal"].__file__, **scores}))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("mlflow")
    shutil.unpack_archive(Path(__file__).parents[1] / "compatibility/format1.zip", path)
    return path


@pytest.fixture(scope="module")
def case(folder):
    """Requests, and what Spark made of them."""
    expected = json.loads((folder / "expected.json").read_text())
    rows = [dict(zip(SCHEMA.names, row)) for row in sorted(expected["rows"], key=lambda row: row[0]) if row[0] % 9 == 0]
    return [{name: row[name] for name in INPUTS} for row in rows], expected["outputs"]["Pipeline"]


@pytest.fixture(scope="module")
def store(folder):
    settings = {
        "MLFLOW_TRACKING_URI": f"sqlite:///{folder}/mlflow.db",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "DO_NOT_TRACK": "true",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(name, value)
        pytest.importorskip("mlflow")
        yield settings


def logged_in(folder, model, experiment):
    import mlflow

    with mlflow.start_run(experiment_id=mlflow.create_experiment(experiment, str(folder / experiment))):
        return si.mlflow.log_model(model, "fraud")


@pytest.fixture(scope="module")
def logged(store, folder):
    return logged_in(folder, si.Predictor.load(folder / "Pipeline"), "saved")


def assert_sparks(answers, wanted):
    assert answers["score"] == pytest.approx(wanted["score"]) and answers["prediction"] == wanted["prediction"]


def test_the_signature_and_the_requirements(logged):
    import mlflow.pyfunc

    assert logged.signature.inputs.input_names() == INPUTS
    outputs = [(column.name, column.type.name) for column in logged.signature.outputs]
    assert outputs == [("score", "double"), ("prediction", "string")]
    requirements = Path(mlflow.pyfunc.get_model_dependencies(logged.model_uri)).read_text()
    assert "xgboost==" in requirements and "spark" not in requirements


def test_another_process_loads_it_as_a_pyfunc(run, store, logged, case, folder):
    done = run(sys.executable, "-c", CLIENT, logged.model_uri, json.dumps(case[0]), cwd=folder, **store)
    answers = json.loads(done.stdout)
    assert answers["code"].endswith(os.path.join("code", "spark_imbal", "__init__.py"))
    assert_sparks(answers, case[1])


@pytest.fixture
def server(environ, store, logged, folder):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = ["models", "serve", "-m", logged.model_uri, "--env-manager", "local", "-h", "127.0.0.1", "-p", str(port)]
    variables = environ | store | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), environ["PATH"]])}
    process = psutil.Popen([sys.executable, "-m", "mlflow", *command], cwd=folder, env=variables)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def call(route, body=None):
        data = body and json.dumps(body).encode()
        request = urllib.request.Request(f"http://127.0.0.1:{port}/{route}", data, {"Content-Type": "application/json"})
        with direct.open(request, timeout=60) as response:
            return response.read()

    try:
        for _ in range(600):
            assert process.poll() is None
            try:
                call("ping")
                break
            except OSError:
                time.sleep(0.5)
        yield call
    finally:
        family = [*process.children(recursive=True), process]
        for member in family:
            member.kill()
        psutil.wait_procs(family, timeout=10)


def test_mlflow_serves_it(server, case):
    answers = json.loads(server("invocations", {"dataframe_records": case[0]}))["predictions"]
    assert_sparks(pd.DataFrame(answers).to_dict("list"), case[1])
    with pytest.raises(urllib.error.HTTPError) as refusal:
        server("invocations", {"dataframe_records": [case[0][0] | {"x0": "high"}]})
    assert refusal.value.code == 400 and "'x0' must be a number" in refusal.value.read().decode()


def test_a_model_from_spark_goes_in_and_comes_back_out(spark, store, folder):
    import mlflow
    from sklearn.linear_model import LogisticRegression

    df = spark.range(200).selectExpr(
        "id", "id % 3 = 0 as flag", "timestamp_seconds(id * 86400) as at", "int(id % 50 + id / 10 > 50) as label"
    )
    model = si.EasyEnsembleClassifier(inputCols=["id", "flag", "at"], numEstimators=1, learner=LogisticRegression())
    model = model.fit(df)
    uri = logged_in(folder, model, "fitted").model_uri
    rows = df.drop("label").toPandas().assign(at=lambda table: table["at"].dt.tz_localize("UTC"))
    wanted = [row["score"] for row in model.transform(df).collect()]
    assert mlflow.pyfunc.load_model(uri).predict(rows)["score"].tolist() == pytest.approx(wanted)
    assert "scikit-learn==" in Path(mlflow.pyfunc.get_model_dependencies(uri)).read_text()
    again = si.Pipeline.load(mlflow.artifacts.download_artifacts(uri) + "/data/model", trusted=True)
    assert [row["score"] for row in again.transform(df).collect()] == wanted
