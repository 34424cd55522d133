#!/usr/bin/env bats
# The simulator's trace of the small programs in probe/, whose order is plain from their source.
# shellcheck disable=SC2016 # the variables are jq's

setup() {
    unset CUDA_VISIBLE_DEVICES RANK
    export PENTAD_SIM_TRACE=$BATS_TEST_TMPDIR
}

# traced PROBE VERSION QUESTION: leaves each process's answer in $output.
traced() {
    rm -f "$PENTAD_SIM_TRACE"/*
    run timeout 300 "$PENTAD_BUILDDIR/sim/probe" "$1" "$2"
    output=$(for file in "$PENTAD_SIM_TRACE"/process-*.jsonl; do
        jq -cs -L "$PENTAD_SRCDIR/tests/gpusim" "include \"trace\"; annotated | $3" "$file"
    done | sort -u)
    echo "$output"
}

@test "an event orders two streams, and without it they run side by side" {
    local reads='[.[] | select(.stream == 2) | .id as $id | any(.beside[]; . == $id - 1)] | unique'
    traced stream-wait sound "$reads"
    [[ $output == '[false]' ]]
    traced stream-wait flawed "$reads"
    [[ $output == '[true]' ]]
}

@test "what the host has waited for precedes all later work" {
    traced stream-wait sound 'map(.beside[]?) | length'
    [[ $output == 0 ]]
}

@test "allocations, pageable copies and synchronisations are the host's waits, on any seed" {
    local waits='map(select(.type == "host") | .name[4:]) | join(" ")'
    for seed in 1 2; do
        PENTAD_SIM_SEED=$seed traced pinned-reuse sound "$waits"
        [[ $output == '"Malloc MemcpyAsync MemcpyAsync StreamSynchronize"' ]]
        PENTAD_SIM_SEED=$seed traced pinned-reuse flawed "$waits"
        [[ $output == '"Malloc MallocHost MemcpyAsync StreamSynchronize"' ]]
    done
}

@test "an NCCL operation has its stream, communicator and size" {
    PENTAD_SIM_SEED=1 traced communicator-order sound \
        'calling("AllReduce")
        | map([.stream, (.calls[] | .communicator, .ranks, .bytes), (.under | length)])'
    [[ $output == '[[1,1,3,4000,0],[2,2,3,4000,1]]' ]]
}

@test "a directory that does not exist is refused" {
    PENTAD_SIM_TRACE=$BATS_TEST_TMPDIR/none run "$PENTAD_BUILDDIR/sim/probe" barrier sound
    [[ $status -eq 2 && $output == *"cannot write $BATS_TEST_TMPDIR/none/"*PENTAD_SIM_TRACE* ]]
}
