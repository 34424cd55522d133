#!/bin/bash
# What the plugin costs an srun that does not use it. Fails above 1 ms. Needs pentad in PATH.
#
# A whole step varies by far more than that. `srun --version` loads the plugins and runs their first
# hook, which is all of the client's cost but for a few getenv calls, and then exits.
# Usage: idle-plugin.sh [ROUNDS]
set -euo pipefail

rounds=${1:-500}
if [[ -z ${PENTAD_BENCH_INSIDE:-} ]]; then
    PENTAD_BENCH_INSIDE=1 exec pentad sandbox -- "$0" "$rounds"
fi

directory=${SLURM_CONF%/*}
cp "$SLURM_CONF" "$directory/with.conf"
: >"$directory/no-plugins.conf"
sed 's/plugstack\.conf/no-plugins.conf/' "$SLURM_CONF" >"$directory/without.conf"
[[ $(SLURM_CONF=$directory/with.conf srun --help) == *--parallel-layout* ]]
[[ $(SLURM_CONF=$directory/without.conf srun --help) != *--parallel-layout* ]]

declare -A times
for ((round = 0; round < rounds; round++)); do
    for name in with without; do
        start=${EPOCHREALTIME//[.,]/}
        SLURM_CONF=$directory/$name.conf srun --version >/dev/null
        times[$name]+="$((${EPOCHREALTIME//[.,]/} - start))"$'\n'
    done
done

median() {
    printf %s "${times[$1]}" | sort -n | sed -n "$(((rounds + 1) / 2))p"
}

cost=$(($(median with) - $(median without)))
echo "srun's start-up, median of $rounds: $(median without) us without the plugin, $(median with) us with it"
echo "the plugin costs $cost us"
((cost < 1000))
