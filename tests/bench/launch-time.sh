#!/bin/bash
# How much later a step of 128 tasks starts with a layout, under each exchange, than a bare
# `srun --mpi=pmix /bin/true`. Fails above 0.3 s. Needs pentad in PATH.
# For comparison: a bare step without PMIx; and CLIENT, tests/bench/pmix-client, in place of true.
# Usage: launch-time.sh [ROUNDS [CLIENT]]
set -euo pipefail

rounds=${1:-15}
if [[ -z ${PENTAD_BENCH_INSIDE:-} ]]; then
    PENTAD_BENCH_INSIDE=1 exec pentad sandbox --nodes 16:dgx-h100 -- "$0" "$@"
fi

step=(srun -N16 --ntasks-per-node=8 --gpus-per-node=8)
layout=--parallel-layout=tp=8,pp=4
names=(bare pmix tcp no-pmix ${2:+client})
declare -A options=([bare]=--mpi=pmix [pmix]="--mpi=pmix $layout" [tcp]="--mpi=none $layout"
    [no-pmix]=--mpi=none [client]="--mpi=pmix ${2-}") times

# They take turns, so that a change in the machine's load affects them alike.
for ((round = 0; round < rounds; round++)); do
    for name in "${names[@]}"; do
        start=${EPOCHREALTIME//[.,]/}
        # shellcheck disable=SC2086 # several options
        said=$("${step[@]}" ${options[$name]} /bin/true 2>&1) || { echo "$said" >&2 && exit 1; }
        times[$name]+="$(((${EPOCHREALTIME//[.,]/} - start) / 1000))"$'\n'
        # Otherwise the next job would queue until this one has been cleared away.
        while [[ -n $(squeue -h) ]]; do sleep 0.02; done
    done
done

median() {
    printf %s "${times[$1]}" | sort -n | sed -n "$(((rounds + 1) / 2))p"
}

echo "128 tasks on 16 nodes, $(nproc --all) CPUs, median of $rounds"
printf '%-7s %5d ms\n' bare "$(median bare)"
status=0
for name in "${names[@]:1}"; do
    later=$(($(median "$name") - $(median bare)))
    printf '%-7s %5d ms  %+d ms\n' "$name" "$(median "$name")" $later
    [[ $name != pmix && $name != tcp ]] || ((later <= 300)) || status=1
done
exit $status
