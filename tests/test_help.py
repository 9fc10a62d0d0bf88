"""``help()`` on every public name is complete, and its example runs."""

import doctest
import inspect

import pytest

import spark_imbal as si


@pytest.mark.parametrize("name", si.__all__)
def test_help_names_every_parameter_and_the_result(name):
    thing = getattr(si, name)
    text = inspect.getdoc(thing)
    arguments = inspect.signature(thing).parameters if inspect.isfunction(thing) else getattr(thing, "settings", {})
    listed = [line.partition(" : ")[0] for line in text.partition("Parameters\n---")[2].splitlines()]
    assert set(arguments) <= {each for line in listed for each in line.split(", ")}
    assert "\nReturns\n---" in text or not arguments
    assert ">>> " in text and "+SKIP" not in text


@pytest.mark.slow
@pytest.mark.parametrize("name", si.__all__)
def test_the_example_prints_what_it_shows(spark, name):
    names = {"spark": spark, "si": si, "__name__": "__main__"}
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(getattr(si, name)), names, name, None, 0)
    assert doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example).failed == 0
