#!/bin/bash
# The CPU time and peak memory with which pentad refuses input past each limit, under a cap of
# 1 GiB, and with which it reads an input of the usual size and of ten times that.
# usage: limits-launch.sh [PREFIX of the inputs' names]
# It needs GNU time, and `make check` to have built $PENTAD_BUILDDIR (build).
# Fails if a refusal takes a second, or if a cost grows more than MOST_GROWTH times.
# $LIMITS_INPUTS names other generators than the launcher's.
set -euo pipefail
# shellcheck source=tests/launcher/limits.bash
source "$(realpath "${LIMITS_INPUTS:-$(dirname "${BASH_SOURCE[0]}")/../launcher/limits.bash}")"

type -P time >/dev/null || { echo "GNU time is missing; install the package time" >&2 && exit 1; }

MOST_GROWTH=15 # sorting alone gives 13
TIMEFORMAT='%3U %3S'
PENTAD_BUILDDIR=$(realpath "${PENTAD_BUILDDIR:-build}")
PATH=$PENTAD_BUILDDIR:$PATH
prefix=${1-}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
missed=0

# measure RUNS FUNCTION [SIZE]: sets status, the least milliseconds, and kib.
measure() {
    local run user system spent
    rm -rf "$scratch/input" && mkdir "$scratch/input" && cd "$scratch/input"
    "${@:2}"
    milliseconds=
    for ((run = 0; run < $1; run++)); do
        status=0
        (
            ulimit -v "$MEMORY_CAP_KIB" -t 5
            time command time --quiet -f %M -o peak "${command[@]}" >out 2>err
        ) 2>spent || status=$?
        read -r user system <spent
        spent=$((10#${user/./} + 10#${system/./}))
        ((${milliseconds:=$spent} <= spent)) || milliseconds=$spent
    done
    kib=$(<peak)
}

miss() {
    echo "missed: $*" >&2
    missed=1
}

printf '| Input | Refused with | CPU time | Peak memory |\n|---|---|---|---|\n'
while read -r name message; do
    [[ $name && $name == "$prefix"* ]] || continue
    measure 1 "$name"
    echo "| $name | $message | $milliseconds ms | $((kib / 1024)) MiB |"
    [[ $status == $(status_of "$name") && $(<err) == *"$message"* ]] ||
        miss "status $status: $(<err)"
    ((milliseconds < 1000)) || miss "$name takes over a second"
done <<<"$LIMITS"

printf '\n| Input | Size | CPU time | Peak memory | Tenfold: CPU time | Peak memory |\n'
printf '|---|---|---|---|---|---|\n'
while read -r name size; do
    [[ $name && $name == "$prefix"* ]] || continue
    measure 3 "$name" "$size"
    usual=("$status" "$milliseconds" "$kib")
    measure 3 "$name" $((10 * size))
    echo "| $name | $size | ${usual[1]} ms | $((usual[2] / 1024)) MiB" \
        "| $milliseconds ms | $((kib / 1024)) MiB |"
    ((usual[0] == 0 && status == 0)) || miss "$name fails: $(<err)"
    ((milliseconds <= MOST_GROWTH * (usual[1] + 1) && kib <= MOST_GROWTH * usual[2])) ||
        miss "$name grows out of proportion"
done <<<"$SIZES"
exit $missed
