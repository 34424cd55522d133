#!/bin/bash
# The held-out loss after 2,000 steps on real text, with state=full and state=compact, from the same
# weights and samples. Fails if they differ by over 0.5%. Needs pentad in PATH, and jq.
# Usage: compact-loss.sh TEXT [SEED]...
# TEXT is read as bytes, and should have 2 MB or more. Its last twentieth is held out.
set -euo pipefail

text=${1:?usage: compact-loss.sh TEXT [SEED]...}
shift
(($# > 0)) || set -- 1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cat >"$work/config.json" <<'JSON'
{"model_type": "llama", "vocab_size": 256, "hidden_size": 64, "intermediate_size": 192,
 "num_hidden_layers": 3, "num_attention_heads": 4}
JSON
held_out=$(($(wc -c <"$text") / 20))
head -c "-$held_out" "$text" >"$work/train.txt"
tail -c "$held_out" "$text" >"$work/held-out.txt"
export OMP_NUM_THREADS=1 PENTAD_BACKEND=cpu

# loss STATE SEED
loss() {
    pentad run -n 1 --layout "state=$1" -- pentad-train --no-save --model "$work/config.json" \
        --data "$work/train.txt" --eval-data "$work/held-out.txt" --eval-batches 96 --seed "$2" \
        --seq 64 --batch 16 --mbs 16 --steps 2000 --lr 3e-3 --lr-schedule cosine --warmup 100 \
        --metrics "$work/$1-$2.jsonl" >"$work/log" 2>&1 || { cat "$work/log" >&2 && return 1; }
    jq -es 'map(.eval_loss // empty) | last' "$work/$1-$2.jsonl"
}

status=0
printf '%4s %8s %8s %10s\n' seed full compact difference
for seed; do
    full=$(loss full "$seed")
    compact=$(loss compact "$seed")
    awk -v seed="$seed" -v full="$full" -v compact="$compact" 'BEGIN {
        percent = 100 * (compact / full - 1)
        printf "%4d %8.4f %8.4f %+9.3f%%\n", seed, full, compact, percent
        exit percent > 0.5 || percent < -0.5 }' || status=1
done
exit $status
