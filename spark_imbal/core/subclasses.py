"""Users' subclasses of our stages. A saved one is looked up among the classes already defined, and never imported."""

import inspect
from typing import Any

from pyspark.ml.param import Param

from spark_imbal.core.errors import ImbalError

_DEFINED: dict[tuple[str, str], type] = {}
"""By module and name. A notebook's cell that runs again replaces its class."""


def is_ours(cls: type) -> bool:
    return cls.__module__.startswith("spark_imbal.")


def register(cls: type) -> None:
    if not is_ours(cls):
        _DEFINED[cls.__module__, cls.__qualname__] = cls


def described(stage: Any, base: type | None) -> tuple[str, str, dict[str, Any]]:
    """The module and name of the stage's class, and the attributes that a plain instance of ``base`` lacks."""
    cls, attributes = type(stage), {}
    if base is not None:
        try:
            inspect.signature(cls.__init__).bind(stage)
        except TypeError as error:
            raise ImbalError(
                f"{cls.__name__} could not be loaded again, because loading calls {cls.__name__}() ({error}). Give"
                " every argument of its constructor a default."
            ) from None
        inherited = {*vars(base()), "_input_kwargs"}
        attributes = {
            name: value for name, value in vars(stage).items() if name not in inherited and not isinstance(value, Param)
        }
    return cls.__module__, cls.__qualname__, attributes


def defined(module: str, name: str, base: type, expected: type, path: str) -> Any:
    """The subclass of ``base`` that was saved. ``expected`` is the class whose ``load`` was called."""
    namesakes = {
        cls.__module__: cls
        for cls in (*_DEFINED.values(), expected)
        if cls.__qualname__ == name and issubclass(cls, base)
    }
    # One file is __main__ when it is run, and has its own name when it is imported.
    renamed = [cls for own, cls in namesakes.items() if "__main__" in (own, module) and not is_ours(cls)]
    if module in namesakes:
        return namesakes[module]
    if expected in renamed or len(renamed) == 1:
        return expected if expected in renamed else renamed[0]
    raise ImbalError(
        f"{path} holds a {name}, a subclass of {base.__name__} from the module {module!r}, and this program has"
        f" {'several classes' if renamed else 'no such class'} of that name. Loading never imports a module, so import"
        f" or define {name} first{f', and use {name}.load' if renamed else ''}."
    )
