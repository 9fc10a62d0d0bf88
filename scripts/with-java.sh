#!/usr/bin/env bash
# Usage: with-java.sh COMMAND... Runs the command with Java 17 or later, which goes into .java/ if there is none.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)

has_java() {
    local major
    major=$("${JAVA_HOME:+$JAVA_HOME/bin/}java" -version 2>&1 | sed -n 's/.* version "\([0-9]*\).*/\1/p') || return 1
    [ "${major:-0}" -ge 17 ]
}

if ! has_java; then
    export JAVA_HOME=$root/.java/lib/jvm
    has_java || bash "$root/scripts/conda-forge.sh" "$root/.java" openjdk=17 || {
        echo "Spark needs Java 17 or later. None was found, and none could be installed from conda-forge." \
            "Install a JDK (such as openjdk-17-jre-headless), or put micromamba or conda on PATH." >&2
        exit 1
    }
fi
exec "$@"
