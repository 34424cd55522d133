#!/usr/bin/env bats
# The real cuda module, as far as it goes with no GPU.

@test "with no driver or no GPU, the cuda backend says so in one line" {
    run env CUDA_VISIBLE_DEVICES= pentad-train --self-test --backend cuda
    [ "$status" -eq 2 ]
    [ "${#lines[@]}" -eq 1 ]
    [[ $output == *"no NVIDIA driver"* || $output == *"no GPU is visible"* ]]
    [[ $output == *"--backend cpu" ]]
}

# check_ptxas SIZE: on a kernel with an array of its own of that size
check_ptxas() {
    echo "__global__ void pick(float *x, int n) {
        float own[$1];
        for (int i = 0; i < $1; i++) own[i] = x[i] * n;
        own[n] += 1;
        for (int i = 0; i < $1; i++) x[i] = own[i];
    }" >"$BATS_TEST_TMPDIR/pick.cu"
    NVCC=$(sed -n 's/^NVCC = //p' "$PENTAD_BUILDDIR/Makefile") \
        run "$PENTAD_SRCDIR/build-aux/check-ptxas" "$BATS_TEST_TMPDIR/pick.cu"
}

@test "check-ptxas names a kernel with local memory, and fails on one that does not compile" {
    check_ptxas 1
    [ "$status" -eq 0 ]
    check_ptxas 4096
    [ "$status" -eq 1 ]
    [[ $output == *"sm_80: pick(float*, int):"*"16384 bytes stack frame"* && $output == *"sm_90: pick"* ]]
    check_ptxas undeclared
    [ "$status" -eq 1 ]
    [[ $output == *undeclared* ]]
}
