#!/usr/bin/env bats
# The cuda backend's narrow types on the simulator. backend.bats has sm_90's self-test.

load self_test

# step ARCH TYPE [OPTION]...: trains for one step, and leaves the metrics in TYPE-FAULT.jsonl.
step() {
    run timeout 300 env PENTAD_SIM_ARCH="$1" pentad-train --backend cuda-sim --dtype "$2" \
        --model "$PENTAD_SRCDIR/tests/worker/models/gpu-gpt2.json" --seq 24 --batch 1 --steps 1 \
        --data "$PENTAD_SRCDIR/tests/fixtures/text.txt" --no-save --attention builtin \
        --metrics "$2-${PENTAD_SIM_FAULT-}.jsonl" "${@:3}"
    echo "$output"
}

# same_step FILE FILE
same_step() {
    jq -en --slurpfile a "$1" --slurpfile b "$2" \
        'all("loss", "grad_norm"; $a[0][.] / $b[0][.] - 1 | fabs < 0.01)'
}

@test "the quantisers and matmuls match their twins, with conversions in software" {
    self_test . 1 1 PENTAD_SIM_ARCH=89
    passed
    [[ $output =~ quantize\ +65\ cases.*narrow_matmul\ +28\ cases ]]
    self_test . 2 1 PENTAD_SIM_ARCH=120
    passed
    [[ $output =~ quantize\ +195\ cases.*narrow_matmul\ +84\ cases ]]
}

@test "they match with conversions in hardware, and are clean under AddressSanitizer" {
    sanitized_self_test 3 1 PENTAD_SIM_ARCH=100
    passed
    [[ $output =~ quantize\ +195\ cases.*cutlass\ +[1-9] ]]
}

@test "our own kernel runs the matmuls that cuBLASLt gets wrong or lacks, and the run says so" {
    local gpu
    for gpu in "89 fp8" "90 fp8-block" "120 mxfp8" "100 nvfp4"; do
        local architecture=${gpu% *} type=${gpu#* }
        step "$architecture" "$type"
        [[ $status -eq 0 && $output != *cuBLASLt* ]]
        PENTAD_SIM_FAULT=cublaslt-narrow step "$architecture" "$type"
        [[ $status -eq 0 && $output == *"cuBLASLt "*" disagrees "*"not used"* ]]
        same_step "$type-.jsonl" "$type-cublaslt-narrow.jsonl"
    done
    PENTAD_SIM_FAULT=cublaslt-narrow-plan step 90 fp8
    [[ $status -eq 0 && $output == *"has no algorithm for the matmul with m=24, "*"in fp8, so a slow"* ]]
    same_step fp8-.jsonl fp8-cublaslt-narrow-plan.jsonl
}

@test "a job in bf16 checks no narrow matmul" {
    PENTAD_SIM_FAULT=cublaslt-narrow step 90 bf16
    [[ $status -eq 0 && $output != *cuBLASLt* ]]
}

@test "a wrong layout of scales, and a stale alpha, are caught before the first step" {
    PENTAD_BACKEND_PATH=$PENTAD_BUILDDIR/sim/mutants/scale-modes step 90 fp8-block
    [[ $output =~ 'cuBLASLt '.*' disagrees '|'gpusim: '.*'the scales' ]]
    PENTAD_BACKEND_PATH=$PENTAD_BUILDDIR/sim/mutants/stale-alpha step 100 nvfp4
    [[ $status -eq 1 && $output == *"failed its check"*"narrow_matmul (nvfp4, "*"is wrong"* ]]
}
