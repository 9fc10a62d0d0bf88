"""Write spark_imbal/__init__.pyi, from which editors and type checkers learn every stage's settings."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import spark_imbal as si
from spark_imbal.core.configured import Configured
from spark_imbal.core.settings import Setting

STUB = Path(si.__file__).with_suffix(".pyi")
_HEAD = """# Written by scripts/write_stubs.py from each stage's table of settings. Run `make generated` to update it.
from collections.abc import Mapping, Sequence
from typing import Any, Literal
from pyspark.ml import Estimator, Model, Transformer
from pyspark.ml.evaluation import Evaluator
from pyspark.ml.param import Param
from pyspark.ml.util import MLReader, MLWritable
from typing_extensions import Self
"""
_SPARK_BASES = {"Model": "_transform", "Transformer": "_transform", "Estimator": "_fit", "Evaluator": "_evaluate"}


def _title(name: str) -> str:
    return name[0].upper() + name[1:]


def _mixin(name: str, setting: Setting, mixins: dict[tuple[str, str], str]) -> str:
    """The name of the class that holds one Param and its accessors. Stages share it, as in pyspark.ml."""
    if (name, setting.annotation) not in mixins:
        namesakes = sum(known == name for known, _ in mixins)
        mixins[name, setting.annotation] = f"_Has{_title(name)}{namesakes + 1 if namesakes else ''}"
    return mixins[name, setting.annotation]


def _accessors(mixin: str, name: str, annotation: str) -> str:
    kept, taken = annotation.replace("Sequence[", "list["), annotation.removesuffix(" | None")
    return f"""class {mixin}:
    {name}: Param[{kept}]
    def get{_title(name)}(self) -> {kept}: ...
    def set{_title(name)}(self, value: {taken} | None) -> Self: ...
"""


def _own_members(cls: type) -> list[str]:
    """The public properties and methods that our own classes write by hand."""
    made = {"load", "read", "write", "copy", "transform", "setParams"}
    made |= {verb + _title(name) for name in cls.settings for verb in ("get", "set")}
    members = {}
    for base in reversed([base for base in cls.__mro__ if base.__module__.startswith("spark_imbal.")]):
        for name, member in vars(base).items():
            function = member.fget if isinstance(member, property) else member
            if inspect.isfunction(function) and not name.startswith("_") and name not in made:
                decorator = "@property\n    " * isinstance(member, property)
                body = f'\n        """{function.__doc__}"""' if function.__doc__ else " ..."
                members[name] = f"{decorator}def {name}{inspect.signature(function)}:{body}"
    return list(members.values())


def _stage(cls: type, mixins: dict[tuple[str, str], str]) -> str:
    role = next(name for name in _SPARK_BASES if name in [base.__name__ for base in cls.__mro__])
    model = cls._model_type.__name__ if cls._model_type else None
    parents = [base.__name__ for base in cls.__mro__[1:] if getattr(si, base.__name__, None) is base][:1]
    inherited = getattr(si, parents[0]).settings if parents else {}
    bases = [_mixin(name, setting, mixins) for name, setting in cls.settings.items() if name not in inherited]
    bases += parents or [f"{role}[{model}]" if model else role, "MLWritable"]
    given = ", ".join(f"{name}: {each.annotation} = {each.default!r}" for name, each in cls.settings.items())
    changed = ", ".join(f"{name}: {each.rule.annotation} | None = ..." for name, each in cls.settings.items())
    members = [
        '"""' + inspect.getdoc(cls).partition("\n\nParameters\n")[0].replace("\n", "\n    ") + '"""',
        *([] if role == "Model" else [f"def __init__(self, *, {given}) -> None: ..."]),
        f"def setParams(self, *, {changed}) -> Self: ...",
    ]
    if not parents:
        members += [
            f"@classmethod\n    def load(cls, path: str, trusted: bool = False) -> {'Any' if model else 'Self'}: ...",
            "@classmethod\n    def read(cls) -> MLReader[Any]: ...",
            f"def {_SPARK_BASES[role]}(self, dataset: Any) -> Any: ...",
        ]
    return "\n    ".join([f"class {cls.__name__}({', '.join(bases)}):", *members, *_own_members(cls)]) + "\n"


def _ruff(text: str, *command: str) -> str:
    arguments = [sys.executable, "-m", "ruff", *command, "--quiet", "--stdin-filename", str(STUB)]
    return subprocess.run(arguments, input=text, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout


def stub() -> str:
    things, mixins = [getattr(si, name) for name in si.__all__], {}
    stages = [thing for thing in things if isinstance(thing, type) and issubclass(thing, Configured)]
    body = "\n".join(_stage(stage, mixins) for stage in stages).replace("typing.Any", "Any")
    imports = {
        f"from {thing.__module__} import {thing.__name__} as {thing.__name__}"
        for thing in things
        if thing not in stages
    }
    qualified = r"(?<=: |> |\| |, )((?:numpy|pandas|pyspark|spark_imbal|typing)(?:\.[a-z_]+)*)\.(\w+)"
    imports |= {f"from {module} import {name}" for module, name in re.findall(qualified, body) if name not in dir(si)}
    accessors = [_accessors(mixin, *key) for key, mixin in sorted(mixins.items())]
    parts = [_HEAD, *sorted(imports), "__version__: str", *accessors, re.sub(qualified, r"\2", body)]
    return _ruff(_ruff("\n".join(parts), "check", "--fix-only", "--select", "I,UP"), "format")


if __name__ == "__main__":
    STUB.write_text(stub(), encoding="utf-8")
