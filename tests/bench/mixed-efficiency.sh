#!/bin/bash
# Two CPU ranks on separate cores, the second of which shares its core with a busy loop: the job's
# tokens per second over the sum of what each reaches alone, with even and with measured portions.
# Fails below 90% across dp or 80% across pp. Needs pentad in PATH, and two idle cores.
# Usage: mixed-efficiency.sh [ROUNDS]
set -euo pipefail

rounds=${1:-3}
read -r fast slow _ < <(lscpu --parse=CPU,CORE | awk -F, '!/^#/ && !seen[$2]++ { print $1 }' | xargs)
work=$(mktemp -d)
taskset -c "$slow" bash -c 'while :; do :; done' &
busy=$!
trap 'kill "$busy"; rm -rf "$work"' EXIT

cat >"$work/config.json" <<'JSON'
{"model_type": "llama", "vocab_size": 256, "hidden_size": 256, "intermediate_size": 768,
 "num_hidden_layers": 12, "num_attention_heads": 4}
JSON
head -c 750000 /dev/urandom | base64 >"$work/data.txt"
export OMP_NUM_THREADS=1 PENTAD_BACKEND=cpu
worker=(pentad-train --no-save --model "$work/config.json" --data "$work/data.txt" --seq 128 --batch 24
    --steps 4 --metrics "$work/metrics.jsonl")

# speed COMMAND...: the median tokens per second of the steps after the first.
speed() {
    "$@" "${worker[@]}" >"$work/log" 2>&1 || { cat "$work/log" >&2 && return 1; }
    jq -s '.[1:] | map(.tokens_per_second) | sort | .[length / 2 | floor]' "$work/metrics.jsonl"
}

layouts=('dp=2' 'dp=2,shares=auto' 'pp=2' 'pp=2,split=auto')
declare -A floors=([${layouts[1]}]=90 [${layouts[3]}]=80) results chosen
for ((round = 1; round <= rounds; round++)); do
    alone=("$(speed taskset -c "$fast")" "$(speed taskset -c "$slow")")
    echo "round $round: alone, ${alone[0]} and ${alone[1]} tokens/s"
    for layout in "${layouts[@]}"; do
        # shellcheck disable=SC2016 # each rank expands it
        both=$(speed pentad run -n 2 --layout "$layout,bind=none" -- \
            bash -c 'cores=("$1" "$2"); exec taskset -c "${cores[RANK]}" "${@:3}"' - "$fast" "$slow")
        results[$layout]+=$(jq -n "100 * $both / (${alone[0]} + ${alone[1]})")$'\n'
        chosen[$layout]+=$(sed -n 's/.*speeds give / /p' "$work/log")
    done
done

status=0
for layout in "${layouts[@]}"; do
    median=$(printf %s "${results[$layout]}" | sort -n | sed -n "$(((rounds + 1) / 2))p")
    printf '%-18s %5.1f%% %s\n' "$layout" "$median" "${chosen[$layout]}"
    ((${median%.*} >= ${floors[$layout]:-0})) || status=1
done
exit $status
