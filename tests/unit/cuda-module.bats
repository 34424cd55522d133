#!/usr/bin/env bats
# The real cuda module, as far as it goes with no GPU.

@test "with no driver or no GPU, the cuda back end says so in one line" {
    run env CUDA_VISIBLE_DEVICES= pentad-train --self-test --backend cuda
    [ "$status" -eq 2 ]
    [ "${#lines[@]}" -eq 1 ]
    [[ $output == *"no NVIDIA driver"* || $output == *"no GPU is visible"* ]]
    [[ $output == *"--backend cpu" ]]
}
