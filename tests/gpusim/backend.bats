#!/usr/bin/env bats
# The cuda backend on the simulator, against the cpu one. These are also the mutants' controls.

load self_test

@test "every operation matches its twin, in several orders and on several architectures" {
    local seed=0 architecture
    for architecture in 86 90 80; do
        self_test . $((++seed)) 1 PENTAD_SIM_ARCH=$architecture
        passed
    done
}

@test "the collectives work on 3 ranks, overlapping and blocking" {
    for seed in 1 2; do
        self_test . "$seed" 3
        passed
        [[ $output == *reduce_scatter* ]]
    done
}

@test "attention's backward pass takes one more launch on sm_80 than on sm_90" {
    local architecture launches=()
    for architecture in 80 90; do
        PENTAD_SIM_ARCH=$architecture PENTAD_SIM_TRACE=$BATS_TEST_TMPDIR timeout 300 \
            pentad run --layout dp=1 -n 1 -- pentad-train --backend cuda-sim --attention builtin \
            --model "$PENTAD_SRCDIR/tests/worker/models/gpu-llama.json" \
            --data "$PENTAD_SRCDIR/tests/fixtures/text.txt" --seq 16 --batch 1 --steps 1
        launches+=("$(grep -c '"attention_backward".*"layer 0"' "$BATS_TEST_TMPDIR/rank-0.jsonl")")
    done
    echo "${launches[*]}"
    ((launches[1] > 0 && launches[0] == launches[1] + 1))
}

# The first stage's first exchange both sends and receives, while the second's only receives.
@test "a pipeline with one micro-batch connects" {
    for seed in 1 2; do
        PENTAD_SIM_SEED=$seed timeout 300 pentad run --layout pp=2 -n 2 -- pentad-train \
            --backend cuda-sim --model "$PENTAD_SRCDIR/tests/worker/models/gpu-gpt2.json" \
            --data "$PENTAD_SRCDIR/tests/fixtures/text.txt" --seq 16 --batch 1 --steps 1
    done
}

@test "every operation and collective is clean under AddressSanitizer" {
    sanitized_self_test 4 1
    passed
    sanitized_self_test 5 2
    passed
}
