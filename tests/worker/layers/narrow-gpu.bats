# The narrow types on the cuda backend, on the simulator, against the cpu's emulation.

load ../training

# Where bf16 has rounded an operand, its narrow elements round differently too. So the gradients
# differ by a part of the recipe's own noise, and not by bf16's.
like_cpu() {
    tensors compare gpu.safetensors cpu.safetensors "$1" 0
    jq -c '{step, loss}' cpu.jsonl >losses.jsonl
    same_metrics gpu.jsonl losses.jsonl 0.01
    jq -es '.[-1].loss < .[0].loss - 0.5' gpu.jsonl
}

# on_four ARCH TOLERANCE: the test's name begins with the type.
on_four() {
    local options=(--model small.json --seq 32 --batch 4 --mbs 2 --steps 4 --lr 3e-3)
    local layout=tp=2,pp=2,dtype=${BATS_TEST_DESCRIPTION%% *}
    jq '.num_hidden_layers = 3 | .head_dim = 32' "$MODELS/gpu-llama.json" >small.json
    train cpu 4 "$layout" "${options[@]}"
    PENTAD_SIM_ARCH=$1 train gpu 4 "$layout" "${options[@]}" --backend cuda-sim
    like_cpu "$2"
}

@test "fp8 trains under tp=2,pp=2" { on_four 90 0.2; }
@test "fp8-block trains under tp=2,pp=2" { on_four 90 0.2; }
@test "mxfp8 trains under tp=2,pp=2" { on_four 120 0.2; }
@test "nvfp4 trains under tp=2,pp=2" { on_four 100 0.6; }

@test "fp8 trains in five dimensions" {
    jq '.num_experts_per_tok = .num_local_experts' "$PENTAD_SRCDIR/docs/examples/tiny-moe.json" \
        >all-experts.json
    local options=(--model all-experts.json --seq 64 --batch 4 --steps 3 --lr 3e-3)
    train cpu 16 dp=2,tp=2,pp=2,cp=2,ep=4,stack=pentad,dtype=fp8 "${options[@]}"
    CUDA_VISIBLE_DEVICES=$(seq -s, 0 15) PENTAD_SIM_ARCH=90 \
        train gpu 16 dp=2,tp=2,pp=2,cp=2,ep=4,stack=pentad,dtype=fp8 "${options[@]}" --backend cuda-sim
    like_cpu 0.2
}

@test "a type that the GPU lacks is refused, with those that it has" {
    local run=(pentad-train --backend cuda-sim --model "$MODELS/gpu-llama.json" --data "$TEXT" --no-save)
    PENTAD_SIM_ARCH=80 refused 2 'cannot compute in fp8.*; use bf16$' "${run[@]}" --dtype fp8
    PENTAD_SIM_ARCH=90 refused 2 'in nvfp4.*; use bf16, fp8 or fp8-block$' "${run[@]}" --dtype nvfp4
    PENTAD_SIM_ARCH=100 refused 2 'in fp8-block.*; use bf16, fp8, mxfp8 or nvfp4$' "${run[@]}" \
        --dtype fp8-block --metrics run.jsonl
}
