#!/usr/bin/env bash
# Usage: make-env.sh DIR PYTHON REQUIREMENT... Makes the virtual environment DIR and installs into it.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
env=$1 python=$2
shift 2

if [ ! -x "$env/bin/uv" ]; then
    if ! "$python" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; then
        python=$root/.python/bin/python
        [ -x "$python" ] || bash "$root/scripts/conda-forge.sh" "$root/.python" python=3.10 || {
            echo "Python 3.10 or later, with venv, was not found and could not be installed from conda-forge." \
                "Install it, or put micromamba or conda on PATH." >&2
            exit 1
        }
    fi
    "$python" -m venv "$env"
    "$env/bin/python" -m pip install --quiet uv
fi

# uv installs in seconds what takes pip minutes, but does not read pip's choice of a mirror.
if mirror=${PIP_INDEX_URL:-$("$env/bin/python" -m pip config get global.index-url 2>/dev/null)}; then
    export UV_DEFAULT_INDEX=${UV_DEFAULT_INDEX:-$mirror}
fi
# Compiled now, or each of Spark's workers would compile pandas again wherever Python may not write bytecode.
"$env/bin/uv" pip install --quiet --compile-bytecode --python "$env/bin/python" "$@"
