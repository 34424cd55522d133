# shellcheck shell=bash
# Claims about the simulator's trace of a short run, of $MODEL or else a small dense model.

# trace BACKEND_DIRECTORY RANKS LAYOUT OPTION...: leaves a file for each rank in trace/.
trace() {
    rm -rf trace && mkdir trace
    PENTAD_BACKEND_PATH=$PENTAD_BUILDDIR/sim/$1 PENTAD_SIM_TRACE=$PWD/trace PENTAD_SIM_SEED=1 \
        timeout 300 pentad run -n "$2" --layout "$3" -- pentad-train --backend cuda-sim \
        --model "${MODEL:-$MODELS/gpu-overlap.json}" --data "$TEXT" --seq 12 --mbs 1 --steps 2 --no-save \
        "${@:4}" >train.log 2>&1 || { cat train.log && false; }
}

# answers EXPECTED RANKS CLAIM: every rank's trace gives that answer, or null if it has no say.
answers() {
    local rank given=()
    for ((rank = 0; rank < $2; rank++)); do
        given+=("$(jq --slurp -L "$PENTAD_SRCDIR/tests/gpusim" --argjson rank "$rank" \
            "include \"trace\"; annotated | $3" "trace/rank-$rank.jsonl")")
    done
    echo "expected $1, and the ranks say ${given[*]}"
    [[ ${given[*]} =~ ^(null )*$1( $1| null)*$ ]]
}

# holds CLAIM RANKS LAYOUT OPTION...: true of the backend, and false of $mutant.
holds() {
    echo "$3"
    trace . "${@:2}"
    answers true "$2" "$1"
    trace "mutants/${mutant:-serial}" "${@:2}"
    answers false "$2" "$1"
}
