"""Write reference.md from the docstrings and the tables of settings."""

import inspect
import re
from pathlib import Path

import spark_imbal as si
from spark_imbal.mlflow import log_model

PAGE = Path(__file__).with_name("reference.md")
INTRODUCTION = """This page lists every public name. `help()` shows the same text with an example that runs. Each
Param is a keyword of the constructor, and has a getter and a setter, such as `getK()` and `setK(3)`. `make generated`
writes this page from the code."""


def described(thing):
    """The docstring as Markdown, without its example."""
    text = inspect.getdoc(thing).partition("\nExamples\n---")[0].replace("``", "`")
    if hasattr(thing, "settings"):  # They get a table.
        text = re.sub(r"^Parameters\n-+\n(.+\n?)+\n?", "", text, flags=re.MULTILINE)
    text = re.sub(r"^Returns\n-+\n(.+)\n +((?:.+\n?)+)", _returns, text, flags=re.MULTILINE)
    text = re.sub(r"^References\n-+\n", "From ", text, flags=re.MULTILINE)
    return re.sub(r"^((?:Attributes|Parameters)\n-+(?:\n.+)+)", r"```text\n\1\n```", text, flags=re.MULTILINE).strip()


def _returns(section):
    return f"**Returns** `{section[1]}`. " + section[2].replace("\n    ", "\n")


def table(settings):
    rows = [f"| `{name}` | `{each.default!r}` | {each.doc} | {each.rule.wanted} |" for name, each in settings.items()]
    return "\n".join(["| Param | Default | Meaning | Takes |", "|---|---|---|---|", *rows])


def call(name, function):
    given = inspect.signature(function).parameters.values()
    return (
        f"`{name}{inspect.Signature([each.replace(annotation=each.empty) for each in given if each.name != 'self'])}`"
    )


def page():
    things = {name: getattr(si, name) for name in sorted(si.__all__, key=str.lower)}
    things["mlflow.log_model"] = log_model
    uses = [pair for thing in things.values() for pair in getattr(thing, "settings", {}).items()]
    shared = {name: setting for name, setting in uses if uses.count((name, setting)) > 5}
    parts = ["# Reference", INTRODUCTION, "## Shared Params", table(shared)]
    for name, thing in things.items():
        parts.append(f"## {name}")
        if inspect.isfunction(thing):
            parts.append(call(name, thing))
        parts.append(described(thing))
        for method in ("load", "of", "predict", "explain") if thing is si.Predictor else ():
            parts += [f"### {call(method, getattr(thing, method))}", described(getattr(thing, method))]
        settings = getattr(thing, "settings", {})
        if own := {key: setting for key, setting in settings.items() if shared.get(key) != setting}:
            parts.append(table(own))
        if common := [f"`{key}`" for key in settings if key not in own]:
            parts.append(f"[Shared Params](#shared-params): {', '.join(common)}.")
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
