# Runs the worker's self-test on one of the simulator's builds.

setup() {
    ulimit -c 0
    unset CUDA_VISIBLE_DEVICES
    cd "$BATS_TEST_TMPDIR" || return # a run leaves its checkpoints where it starts
}

# self_test DIRECTORY SEED RANKS [VARIABLE=VALUE]...: the directory is relative to sim/
self_test() {
    local directory=$1 seed=$2 ranks=$3 launcher=()
    shift 3
    ((ranks == 1)) || launcher=(pentad run --layout "dp=$ranks" -n "$ranks" --)
    echo "sim/$directory, seed $seed, $ranks ranks"
    run timeout 600 "${launcher[@]}" env PENTAD_BACKEND_PATH="$PENTAD_BUILDDIR/sim/$directory" \
        PENTAD_SIM_SEED="$seed" "$@" pentad-train --self-test --backend cuda-sim
}
