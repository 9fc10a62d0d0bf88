"""A Connect server that refuses caches and hides settings, as serverless ones do. ``make test-connect`` runs it."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from stages import SCHEMA, STAGES, mixed_rows
from tables import rows, values

import spark_imbal as si
from spark_imbal.core.limits import LIMITS

pytestmark = pytest.mark.skipif(os.environ.get("TEST_SPARK_CONNECT") != "1", reason="needs Spark Connect")

SHOWN = (
    "spark.sql.execution.",
    "spark.sql.ansi.",
    "spark.sql.timestampType",
    "spark.sql.repl.",
    "spark.python.",
    "spark.connect.",
)
"""The settings that PySpark's own client asks for singly. Even the time zone is not among them."""


@pytest.fixture(scope="module")
def serverless(spark):
    """A session through a gateway in front of the suite's own server, and the calls that the gateway has refused."""
    import grpc
    from pyspark.sql.connect import proto
    from pyspark.sql.connect.session import SparkSession

    channel, refused = grpc.insecure_channel(spark.client._builder.endpoint), []

    def require_supported(method, request, context):
        if method.endswith("AnalyzePlan"):
            kind = proto.AnalyzePlanRequest.FromString(request).WhichOneof("analyze")
        elif method.endswith("ExecutePlan"):
            kind = proto.ExecutePlanRequest.FromString(request).plan.command.WhichOneof("command_type")
        elif method.endswith("Config"):
            operation = proto.ConfigRequest.FromString(request).operation
            # PySpark's client reads settings of its own in batches, and a program reads or sets one at a time.
            asked = getattr(operation, operation.WhichOneof("op_type"))
            keys = [*getattr(asked, "keys", []), *(pair.key for pair in getattr(asked, "pairs", []))]
            if len(keys) == 1 and not keys[0].startswith(SHOWN):
                context.abort(grpc.StatusCode.INTERNAL, f"[CONFIG_NOT_AVAILABLE] {keys[0]} is not available.")
            return
        else:
            return
        if kind in ("persist", "unpersist", "get_storage_level", "checkpoint_command"):
            refused.append(kind)
            context.abort(grpc.StatusCode.INTERNAL, f"[NOT_SUPPORTED_WITH_SERVERLESS] {kind} is not supported.")

    class Gateway(grpc.GenericRpcHandler):
        def service(self, call):
            def forward(requests, context):
                requests = list(requests)
                require_supported(call.method, requests[0], context)
                token = [pair for pair in call.invocation_metadata if pair[0] == "authorization"]
                try:
                    yield from channel.stream_stream(call.method)(iter(requests), metadata=token)
                except grpc.RpcError as error:
                    context.set_trailing_metadata(error.trailing_metadata())  # It names the error's class.
                    context.abort(error.code(), error.details())

            return grpc.stream_stream_rpc_method_handler(forward)

    server = grpc.server(ThreadPoolExecutor(8), [Gateway()])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()

    session = SparkSession(f"sc://localhost:{port}")
    yield session, refused
    session.client.close()
    server.stop(None)


@pytest.mark.parametrize("name", ["SMOTEENN", "Pipeline", "AdaCostClassifier", "RareEventClassifier"])
def test_results_are_the_same_without_caches(spark, serverless, name):
    def result(session):
        table, stage = session.createDataFrame(mixed_rows(), SCHEMA), STAGES[name]
        if hasattr(stage, "transform"):
            return rows(stage.transform(table))
        scored = stage.fit(table).transform(table)
        return rows(scored), si.evaluate(scored).metrics["areaUnderROC"]

    session, refused = serverless
    refused.clear()
    with LIMITS.changed(held_rows=0, cascade_values_in_task=0):  # so that each round would cache its blocks
        assert result(session) == result(spark)
    assert "persist" in refused


def test_a_table_is_split_and_a_model_is_fitted_saved_and_loaded_without_settings(serverless, tmp_path, monkeypatch):
    session, _ = serverless
    with pytest.raises(Exception, match="CONFIG_NOT_AVAILABLE"):
        session.conf.get("spark.imbal.trustPickles", "false")
    # Saving and loading take the active session.
    monkeypatch.setattr(type(session)._active_session, "session", session, raising=False)
    monkeypatch.setattr(type(session), "_default_session", session)

    table = session.range(200).selectExpr("id", "id % 5 = 0 as label", "id % 5 as x", "current_timestamp() as at")
    assert [part.count() for part in si.time_split(table, [3, 1], "id")] == [150, 50]
    train, test = si.stratified_split(table, [3, 1])
    assert sorted(values(train) + values(test)) == list(range(200))
    stages = [si.RandomUnderSampler(), si.CostSensitiveTreeClassifier(inputCols=["x"])]
    model = si.Pipeline(stages=stages).fit(train)
    for _ in range(2):
        model.write().overwrite().save(str(tmp_path / "model"))
    scored = type(model).load(str(tmp_path / "model")).transform(test)
    assert [row.prediction == row.label for row in scored.collect()] == [True] * 50
