"""The ``serve`` command: a saved model behind HTTP. It is no Spark job, and nothing here imports PySpark."""

from typing import Annotated

import typer

from spark_imbal.core.errors import ImbalError
from spark_imbal.io.masking import mask_text


def serve(
    model: Annotated[str, typer.Option(metavar="PATH", help="A saved model, or the folder that train wrote.")],
    history: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS",
            help="For a model with history: its SQLite file, or redis://... Default: $SPARK_IMBAL_HISTORY.",
        ),
    ] = None,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Any other address needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free port.")] = 8000,
    workers: Annotated[int, typer.Option(min=1, metavar="N", help="Processes that answer. Each uses one core.")] = 1,
    token_file: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Holds the token that callers must send. Default: $SPARK_IMBAL_TOKEN."),
    ] = None,
    max_body: Annotated[int, typer.Option(min=1, metavar="BYTES", help="A larger request is refused.")] = 2**20,
    trusted: Annotated[
        bool, typer.Option("--trusted", help="Allow a pickled scikit-learn learner, which can run any code.")
    ] = False,
) -> None:
    """Answer HTTP requests with a saved model's predictions and reasons. It needs no Spark and no Java."""
    # Imported only here, so that --help and the jobs need not wait for them.
    from spark_imbal.serving.hosting import host_stages
    from spark_imbal.serving.stages import load_stages
    from spark_imbal.serving.web import server
    from spark_imbal.serving.web.gate import Gate

    try:
        gate = Gate(server.read_token(host, token_file), max_body)
        predictor = host_stages(load_stages(_find_model(model), trusted), history, "--history")
        listener = server.listen(host, port)
    except ImbalError as error:
        message = mask_text(f"{error.found} {error.job_fix or error.fix}".strip())
        typer.secho(f"Error: {message}", err=True, fg="red")
        raise typer.Exit(1) from None
    with listener:
        address, port = listener.getsockname()[:2]
        if ":" in address:
            address = f"[{address}]"
        typer.echo(f"Serving {mask_text(model)} at http://{address}:{port}")
        server.run(predictor, gate, listener, workers, history)


def _find_model(address: str) -> str:
    """The model in the folder that train wrote, or else the address as it is."""
    from spark_imbal.core.folders import ArrowFolder
    from spark_imbal.core.saved_reader import report_damage

    with report_damage(address):
        if not (ArrowFolder.at(address) / "model/metadata").list_files():
            return address
    if "://" not in address:
        return f"{address}/model"
    path, mark, query = address.partition("?")
    return f"{path.rstrip('/')}/model{mark}{query}"
