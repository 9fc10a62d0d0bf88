#!/usr/bin/env bash
# Usage: conda-forge.sh DIR PACKAGE. Installs the package from conda-forge into DIR, with any conda client.
set -euo pipefail

for client in micromamba mamba conda; do
    if command -v "$client" >/dev/null; then
        echo "Installing $2 from conda-forge into $1" >&2
        exec "$client" create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "$2" >&2
    fi
done
exit 1
