"""The spark-imbal command. Its flags are made from the fields of the job settings."""

import inspect
import json
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import Any, get_origin

import typer

from spark_imbal.cli import terminal
from spark_imbal.cli.advice import name_flags, word_for_job
from spark_imbal.cli.commands.forget import forget
from spark_imbal.cli.commands.serve import serve
from spark_imbal.cli.failures import explain
from spark_imbal.cli.root import build_root
from spark_imbal.cli.session import read_configuration, spark_session
from spark_imbal.cli.settings import JOBS, Budgeted, flag, load
from spark_imbal.core.errors import ImbalError
from spark_imbal.engine.steady import explain_changes
from spark_imbal.io.masking import mask_error
from spark_imbal.io.options import Job

_FIRST = ["input", "output", "label", "model", "method"]
_PANELS = {
    "Files": ["format", "option", "where", "encoding", "decimal", "type", "schema", "partition_by"],
    "Spark": ["master", "conf", "verbose"],
}
_HOLDS_JSON = {"set", "extra_recipes", "actions"}
_FLAG_TYPES: dict[Any, tuple[Any, str]] = {
    bool: (bool, ""),
    list: (list[str] | None, "A,B"),
    dict: (list[str] | None, "NAME=VALUE"),
}
"""For each kind of setting but a single value: what Typer collects, and how the help shows it."""
_INTERRUPTED = 130
"""The exit code that a shell gives a program that Ctrl-C ended."""


def main(args: Sequence[str] | None = None) -> None:
    """What the scripts in jobs/ call, under spark-submit."""
    build_app()(args, prog_name="spark-imbal")


def build_app() -> typer.Typer:
    app = build_root("Imbalanced learning for Apache Spark.")
    for name, job in JOBS.items():
        app.command(name, help=job.__doc__)(_build_command(name, job))
    app.command()(serve)
    app.command()(forget)
    return app


def _build_command(name: str, job_type: type[Job]) -> Callable[..., None]:
    """A function that runs the job, and whose signature tells Typer the flags."""

    def command(config: str | None, **flags: Any) -> None:
        job = None
        try:
            values = {key: _parse_flag(job_type, key, given) for key, given in flags.items() if given}
            job = load(job_type, config, values, partial(read_configuration, flags=values))
            _run(name, job)
        except KeyboardInterrupt:
            terminal.note("Interrupted.")
            raise typer.Exit(_INTERRUPTED) from None
        except Exception as error:
            if job and job.verbose:
                raise
            terminal.note(f"Error: {_word_error(error, job)}", "red")
            raise typer.Exit(1) from None

    keys = [key for key in dict.fromkeys([*_FIRST, *job_type.model_fields]) if key in job_type.model_fields]
    parameters = [_declare_flag(job_type, key) for key in keys if not job_type.model_fields[key].exclude]
    config = typer.Option(None, "--config", metavar="FILE", help="A TOML file of these settings. Flags win.")
    parameters.append(_declare_keyword("config", str | None, config))
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return command


def _run(name: str, job: Job) -> None:
    with terminal.messages(partial(name_flags, job=job)), spark_session(job) as spark, terminal.progress(spark):
        # Imported only here, so that --help need not wait for the libraries that a job uses.
        module = import_module(f"spark_imbal.cli.commands.{name}")
        with explain_changes():
            module.run(spark, job)


def _word_error(error: Exception, job: Job | None) -> str:
    if not isinstance(error, ImbalError):
        error = ImbalError(explain(error))
    return mask_error(word_for_job(error, job), job)


def _declare_keyword(name: str, annotation: Any, option: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option, annotation=annotation)


def _declare_flag(job_type: type[Job], key: str) -> inspect.Parameter:
    """Every flag is optional text here, so that files and flags are checked by the same code."""
    field = job_type.model_fields[key]
    kind = get_origin(field.annotation) or field.annotation
    annotation, metavar = _FLAG_TYPES.get(kind, (str | None, "VALUE"))
    help_ = str(field.description)
    if field.is_required():
        help_ += " Required."
    elif field.default:
        help_ += f" Default: {field.default}."
    panel = next((panel for panel, keys in _PANELS.items() if key in keys), None)
    if issubclass(job_type, Budgeted) and key in Budgeted.model_fields:
        panel = "A budget of alerts"
    option = typer.Option(None, flag(key), metavar=metavar, help=help_, rich_help_panel=panel)
    return _declare_keyword(key, annotation, option)


def _parse_flag(job_type: type[Job], key: str, given: Any) -> Any:
    """A flag's text as the list or the table that a configuration file would hold."""
    kind = get_origin(job_type.model_fields[key].annotation)
    if kind is list:
        return [name.strip() for names in given for name in names.split(",") if name.strip()]
    if kind is not dict:
        return given
    table = {}
    for position, pair in enumerate(given, start=1):
        name, equals, text = pair.partition("=")
        if not equals:  # the text is not repeated, because it may be a secret that a space cut off from its name
            raise ImbalError(f"{flag(key)} takes NAME=VALUE, but number {position} of them has no equals sign.")
        table[name.strip()] = _parse_json_or_text(text) if key in _HOLDS_JSON else text
    return table


def _parse_json_or_text(text: str) -> Any:
    if text in ("True", "False"):
        return text == "True"
    try:
        return json.loads(text)
    except ValueError:
        return text
