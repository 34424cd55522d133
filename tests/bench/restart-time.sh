#!/bin/bash
# Seconds from a failure being known to the end of the first step after it, under `pentad supervise`
# with one spare, by its record. Fails above 10 s. Needs pentad and pentad-train in PATH.
# Usage: restart-time.sh [ROUNDS]
set -euo pipefail

source=$(realpath "${0%/*}/../..")
cd "$(mktemp -d)"
trap 'rm -r "$PWD"' EXIT
export PENTAD_BACKEND=cpu

# fail HOW
# shellcheck disable=SC2317 # a shell in the sandbox calls it
fail() {
    sbatch --quiet --nodes=4 --ntasks-per-node=1 --no-kill --parallel-layout=timeout=10 --wrap \
        'exec pentad supervise --spares 1 --record record -- srun ./rank'
    until grep -qs '"saved"' record; do sleep 0.1; done
    read -r rank stepd <pids-n3
    case $1 in
    killed) kill -KILL "$rank" ;;
    frozen) kill -STOP "$rank" ;;
    lost) kill -KILL "$(<"${SLURM_CONF%/*}/n/n3/slurmd.pid")" "$stepd" "$rank" ;;
    esac
    until (($(grep -c '"training"' record) > 1)); do sleep 0.2; done
    jq -s 'map(select(.event == "training"))[1].time - map(select(.event == "failure"))[0].time' record
    scancel --me --signal=KILL --full
}
export -f fail

cat >rank <<END
#!/bin/bash
echo \$\$ \$PPID >pids-\$SLURMD_NODENAME
exec pentad-train --model $source/tests/worker/models/llama.json --data $source/tests/fixtures/text.txt \\
    --seq 24 --batch 12 --steps 1000000 --checkpoint saves --checkpoint-every 20
END
chmod +x rank

status=0
for how in killed frozen lost; do
    for ((round = 0; round < ${1:-3}; round++)); do
        rm -rf record saves
        timeout 200 pentad sandbox -- bash -ec "fail $how" </dev/null
    done | sort -n >seconds
    printf '%-7s %.1f to %.1f s\n' "$how" "$(head -n 1 seconds)" "$(tail -n 1 seconds)"
    jq -es 'max < 10' seconds >/dev/null || status=1
done
exit $status
