#!/bin/bash
# The time and memory that --dry-run takes for 2,048 ranks of three large models. Fails above 60 s of
# CPU time or 4 GB. Needs pentad-train in PATH, GNU time and jq.
# Usage: dry-run-scale.sh DIRECTORY [ITEMS]...
# DIRECTORY holds llama-3.1-405b.json, qwen3-235b-a22b.json and deepseek-v3.json, the models'
# config.json files. Each ITEMS is added to every layout for one more run.
set -euo pipefail

directory=${1:?usage: dry-run-scale.sh DIRECTORY [ITEMS]...}
shift
(($# > 0)) || set -- zero=1 vpp=2,recompute=selective,zero=2 vpp=2,recompute=full,zero=3 \
    schedule=zero-bubble
declare -A layouts=(
    ["llama-3.1-405b"]="tp=8,cp=2,pp=8,seq=8192,batch=1024,mbs=1"
    ["qwen3-235b-a22b"]="tp=2,cp=2,pp=8,ep=32,seq=4096,batch=2048,mbs=1"
    ["deepseek-v3"]="pp=16,ep=64,seq=4096,batch=4096,mbs=1"
)
usage=$(mktemp)
trap 'rm -f "$usage"' EXIT

status=0
printf '%-16s %-34s %9s %6s %5s\n' model layout calls 'CPU s' MB
for model in llama-3.1-405b qwen3-235b-a22b deepseek-v3; do
    for items; do
        calls=$(command time --format='%U %S %M' --output="$usage" pentad-train --dry-run --json \
            --model "$directory/$model.json" --layout "${layouts[$model]},world=2048,$items" | jq .calls)
        awk -v model=$model -v items="$items" -v calls="$calls" '{
            seconds = $1 + $2; megabytes = $3 * 1024 / 1e6
            printf "%-16s %-34s %9d %6.1f %5.0f\n", model, items, calls, seconds, megabytes
            exit seconds > 60 || megabytes > 4000 }' "$usage" || status=1
    done
done
exit $status
