#!/bin/bash
# As limits-launch.sh, for the files and numbers that the worker and the planner read.
# usage: limits-files.sh [PREFIX of the inputs' names]
set -euo pipefail
here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
build=$(realpath "${PENTAD_BUILDDIR:-build}")
# The worker finds its backends only where it is installed.
worker=$(find "$build/stage" -path '*/bin/pentad-train' -print -quit)
PATH=$(dirname "${worker:?run make check first}"):$PATH
LIMITS_INPUTS=$here/../worker/limits.bash exec "$here/limits-launch.sh" "$@"
