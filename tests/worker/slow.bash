# shellcheck shell=bash
# Training on ranks that are hindered: see slow-backend.c and slow-files.c.

SLOW=$PENTAD_BUILDDIR/tests/worker/.libs

# hindered RANKS LAYOUT SCRIPT OPTION...: each rank runs SCRIPT first, and exports what that sets.
# Ranks 0 and 1 call their node n1, the next two n2, and so on. Leaves run.jsonl and run.log.
hindered() {
    local launcher=(pentad run -n "$1" --layout "$2" --) status=0
    [[ $2 ]] || launcher=()
    rm -f run.jsonl
    PENTAD_BACKEND_PATH=$SLOW:$PENTAD_BACKEND_PATH timeout 120 "${launcher[@]}" bash -c "set -a
        SLURMD_NODENAME=n\$((RANK / 2 + 1)) LD_PRELOAD=$SLOW/slow-files.so
        $3
        exec \"\$@\"" - pentad-train --backend slow --model "${MODEL:-$MODELS/llama.json}" \
        --data "$TEXT" --seq 24 --batch 4 --metrics run.jsonl "${@:4}" >run.log 2>&1 || status=$?
    grep -v '^step' run.log
    return "$status"
}

# said PATTERN: in just one line.
said() {
    (($(grep -cE "^pentad-train: .*$1" run.log) == 1))
}
