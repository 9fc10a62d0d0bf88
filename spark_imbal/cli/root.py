"""Where the spark-imbal command starts. It imports the jobs, and so PySpark, only if they are wanted."""

import sys
from importlib.util import find_spec

import typer

import spark_imbal
from spark_imbal.cli.commands.forget import forget
from spark_imbal.cli.commands.serve import serve

_WITHOUT_SPARK = (
    "This install has no PySpark, so it has only serve and forget. The others need the spark-imbal package."
)
_NEED_NO_SPARK = ("serve", "forget")


def main() -> None:
    word = sys.argv[1] if len(sys.argv) > 1 else ""
    has_spark = find_spec("pyspark") is not None
    if has_spark and word not in _NEED_NO_SPARK:
        from spark_imbal.cli.app import build_app

        app = build_app()
    elif word.isalpha() and word not in _NEED_NO_SPARK:
        sys.exit(f"Error: {_WITHOUT_SPARK}")
    else:
        app = build_root(_WITHOUT_SPARK)
        app.command()(serve)
        app.command()(forget)
    app(prog_name="spark-imbal")


def build_root(about: str) -> typer.Typer:
    """The command, before it has any subcommand."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )

    @app.callback(invoke_without_command=True, help=about)
    def _root(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
        if version:
            typer.echo(spark_imbal.__version__)
            raise typer.Exit

    return app
