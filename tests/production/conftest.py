import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def environ():
    """A shell's environment in which no virtual environment is activated and nothing of Spark is set."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("SPARK", "PYSPARK", "VIRTUAL"))}
    path = [folder for folder in kept["PATH"].split(os.pathsep) if not folder.startswith(sys.prefix)]
    # Short jobs do not repay the optimising compiler.
    quick = {"JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m"}
    return kept | quick | {"PATH": os.pathsep.join(path), "SPARK_LOCAL_IP": "127.0.0.1"}


@pytest.fixture(scope="session")
def run(environ):
    def run(*command, cwd, code=0, **variables):
        done = subprocess.run(
            list(map(str, command)), cwd=cwd, env=environ | variables, capture_output=True, text=True, timeout=900
        )
        assert done.returncode == code, done.stdout[-3000:] + done.stderr[-3000:]
        return done

    return run


@pytest.fixture(scope="session")
def wheel(run, tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    shutil.copytree(ROOT / "spark_imbal", source / "spark_imbal")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    run(sys.executable, "-m", "uv", "build", "--wheel", "--python", sys.executable, cwd=source)
    return next((source / "dist").glob("*.whl"))
