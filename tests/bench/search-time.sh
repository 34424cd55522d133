#!/bin/bash
# The time of a whole `pentad plan --layout auto`: the slowest of five runs, under any stack.
# usage: search-time.sh [DIRECTORY of configs], with pentad in PATH. Fails if a bound is missed.
set -euo pipefail

models=${1:-../shared/data/models}
TIMEFORMAT='%3R %3U %3S'
missed=0

# timings MODEL NODES...: a line of wall, user and system seconds for each run.
timings() {
    for stack in '' ,stack={pentad,megatron,torchtitan,deepspeed}; do
        for _ in {1..5}; do
            { time pentad plan --layout "auto$stack" --nodes "${@:2}" \
                --model "$models/$1.json" >/dev/null 2>&3; } 3>&2 2>&1 || return
        done
    done
}

# bench MODEL GPUS BOUND NODES...: a row of the table.
bench() {
    local runs
    runs=$(timings "$1" "${@:4}") || exit
    awk -v row="$1 | $2" -v bound="$3" '
        $1 > wall { wall = $1 }
        $2 + $3 > cpu { cpu = $2 + $3 }
        END { printf "| %s | %.2f s | %.2f s | %s s |\n", row, wall, cpu, bound; exit wall >= bound }
    ' <<<"$runs" || missed=1
}

printf '| Model | GPUs | Wall time | CPU time | Bound |\n|---|---|---|---|---|\n'
for model in llama-3.1-405b qwen3-235b-a22b; do
    bench $model 2048 0.3 256:dgx-h100
    bench $model 16384 1 2048:dgx-h100
done
bench llama-3.1-70b '1024 H100, 512 A100, 512 MI300X' 2 128:dgx-h100 64:dgx-a100 64:mi300x
exit $missed
