"""The ``forget`` command. It is no Spark job, and nothing here imports PySpark."""

import os
from typing import Annotated

import typer

from spark_imbal.core.errors import ImbalError


def forget(
    entity: Annotated[
        list[str],
        typer.Option(metavar="COLUMN=VALUE", help="Such as card=7. Repeat it for an entity of several columns."),
    ],
    history: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="The store's SQLite file, or redis://... Default: $SPARK_IMBAL_HISTORY."),
    ] = None,
) -> None:
    """Delete one entity's past from a history store."""
    # Imported only here, so that --help and the jobs need not wait for it.
    from spark_imbal.serving.history.store import Store

    try:
        columns = {name: value for name, equals, value in (pair.partition("=") for pair in entity) if equals}
        if len(columns) < len(entity):
            raise ImbalError("--entity takes COLUMN=VALUE, once for each column. Forget one entity at a time.")
        events = Store(find_address(history)).forget(**columns)
    except ImbalError as error:
        typer.secho(f"Error: {error.found} {error.job_fix or error.fix}".strip(), err=True, fg="red")
        raise typer.Exit(1) from None
    noun = "event" if events == 1 else "events"
    typer.echo(f"Forgot {events:,} {noun}.")


def find_address(given: str | None) -> str:
    from spark_imbal.serving.hosting import HISTORY_VARIABLE

    if address := given or os.environ.get(HISTORY_VARIABLE):
        return address
    raise ImbalError(f"Give the store's address in --history or {HISTORY_VARIABLE}.")
