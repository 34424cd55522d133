#!/bin/bash
# Launches an MPI program behind the plugin, many times in a row. The exchanges take turns. In half
# of the launches one task is late, either to the exchange or from it to MPI_Init. Needs pentad in PATH.
# Usage: many-launches.sh BUILD/tests/slurm/sum-ranks [LAUNCHES]
set -euo pipefail

program=$(realpath "${1:?name the program tests/slurm/sum-ranks}") launches=${2:-200}
if [[ -z ${PENTAD_BENCH_INSIDE:-} ]]; then
    PENTAD_BENCH_INSIDE=1 exec pentad sandbox -- "$0" "$program" "$launches"
fi

directory=${SLURM_CONF%/*}
cat >"$directory/late-launcher" <<END
#!/bin/bash
[[ \$LATE != before:\$SLURM_PROCID ]] || sleep 0.5
$(printf %q "$(command -v pentad)") "\$@" || exit
[[ \$LATE != after:\$SLURM_PROCID ]] || sleep 0.5
END
chmod +x "$directory/late-launcher"
line="$(<"$directory/plugstack.conf") launcher=$directory/late-launcher"

exchanges=(pmix tcp) delays=(before after never never) succeeded=0
for ((launch = 0; launch < launches; launch++)); do
    exchange=${exchanges[launch % 2]} late=${delays[launch / 2 % 4]}:$((launch / 8 % 8))
    echo "$line exchange=$exchange" >"$directory/plugstack.conf"
    if said=$(LATE=$late timeout 120 srun -Q -N2 --ntasks-per-node=4 --gpus-per-node=4 --mpi=pmix \
        --parallel-layout=tp=4 "$program" 2>&1) && grep -qx 'sum 28' <<<"$said"; then
        succeeded=$((succeeded + 1))
    else
        echo "launch $launch ($exchange, $late) failed: $said"
    fi
done
echo "$succeeded of $launches launches succeeded, in $SECONDS s"
((succeeded == launches))
