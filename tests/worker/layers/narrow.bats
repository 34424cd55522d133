# The narrow types on the cpu backend. tests/peers/narrow.py compares them with torchao.

load ../checkpoint/checkpoint

RECIPES=(fp8 fp8-block mxfp8 nvfp4)
# Under tp=2 and cp=2, every shard of this still ends on a block of 128.
ON_BLOCKS=(--model "$MODELS/blocks.json" --seq 512 --batch 2 --steps 3 --lr 1e-3)
SMALL=(--seq 24 --batch 4 --steps 2 --lr 1e-3)

# same_losses NAME REFERENCE TOLERANCE
same_losses() {
    jq -c '{step, loss}' "$2.jsonl" >losses.jsonl
    same_metrics "$1.jsonl" losses.jsonl "$3"
}

# near NAME REFERENCE TOLERANCE: every tensor of the first gradient is within it, and not all are equal.
near() {
    tensors compare "$1.safetensors" "$2.safetensors" "$3" 1e-6
    run ! tensors compare "$1.safetensors" "$2.safetensors" 1e-3 1e-7
}

on_any_layout() {
    local layout turn=0
    train one 1 "" "${ON_BLOCKS[@]}" --dtype "$1"
    for layout in '8 tp=2,cp=2,pp=2' '2 dp=2,zero=3,recompute=full' \
        '4 tp=2,pp=2,schedule=zero-bubble,recompute=selective' '2 pp=2,vpp=2' '2 cp=2,mbs=2'; do
        train "run$((++turn))" "${layout% *}" "${layout#* },dtype=$1" "${ON_BLOCKS[@]}"
        same_losses "run$turn" one 1e-3
    done
}

@test "mxfp8 gives one rank's loss on layouts whose shards end on blocks" { on_any_layout mxfp8; }
@test "fp8-block does too" { on_any_layout fp8-block; }

@test "tensor collectives in chunks keep the blocks whole" {
    local options=(--model two.json --seq 128 --batch 16 --mbs 16 --steps 1)
    jq '.num_hidden_layers = 2' "$MODELS/blocks.json" >two.json
    train one 1 "" "${options[@]}" --dtype fp8-block
    train wide 1 "" "${options[@]}"
    train run 2 tp=2,dtype=fp8-block "${options[@]}"
    same_losses run one 1e-4
    tensors compare run.safetensors one.safetensors 0.02 1e-7
    run ! tensors compare wide.safetensors one.safetensors 0.02 1e-7
}

# These keep each micro-batch whole, and so even a tensor's scale and the random rounding agree.
@test "recomputation, schedules and ZeRO change no bit of what is quantised" {
    local options=(--model "$MODELS/llama.json" "${SMALL[@]}") dtype layout turn=0
    for dtype in fp8 nvfp4; do
        train "$dtype" 1 "" "${options[@]}" --dtype "$dtype"
        for layout in '1 recompute=selective' '2 dp=2,zero=3,recompute=full' '4 dp=4' \
            '2 pp=2,schedule=zero-bubble'; do
            train "run$((++turn))" "${layout% *}" "${layout#* },dtype=$dtype" "${options[@]}"
            tensors compare "run$turn.safetensors" "$dtype.safetensors" 1e-5 1e-9
            same_losses "run$turn" "$dtype" 1e-3
        done
    done
}

@test "nor do they with biases, post-norms, dropout or latent attention" {
    local model options
    for model in gpt2 olmo2 gemma3 deepseek-v3-plain; do
        options=(--model "$FIXTURES/$model" "${SMALL[@]}" --dtype nvfp4)
        train "$model" 1 "" "${options[@]}"
        train "$model-full" 1 "" "${options[@]}" --recompute full
        train "$model-cut" 2 pp=2,schedule=zero-bubble,recompute=selective "${options[@]}"
        tensors compare "$model-full.safetensors" "$model.safetensors" 1e-5 1e-9
        tensors compare "$model-cut.safetensors" "$model.safetensors" 1e-5 1e-9
    done
}

@test "LoRA trains over narrow matmuls" {
    local dtype
    for dtype in fp32 mxfp8; do
        pentad-train --model "$FIXTURES/gpt2" --data "$TEXT" --seq 24 --batch 4 --steps 3 --lr 0.05 \
            --lr-schedule constant --warmup 0 --eps 0.1 --lora 4 --dtype "$dtype" --no-save \
            --export "$dtype"
    done
    near mxfp8/adapter_model fp32/adapter_model 0.2
}

@test "the run says what is padded, and what stays wide" {
    local options=(--data "$TEXT" --batch 2 --steps 1 --no-save)
    run -0 pentad-train "${options[@]}" --model "$MODELS/blocks.json" --seq 128 --dtype fp8-block
    [[ $output == *'in fp8-block; the rest stays in fp32'* && $output != *pads* ]]
    run -0 pentad-train "${options[@]}" --model "$MODELS/gpu-llama.json" --seq 24 --dtype MXFP8
    [[ $output == *"mxfp8 pads"*"of 32: "*"mlp.down (72 x 104), a micro-batch's 24 tokens"* ]]
    run -0 pentad-train "${options[@]}" --model "$MODELS/blocks.json" --seq 32 --dtype nvfp4
    [[ $output == *'of layers 0 to 2 '* ]]
    run -0 pentad-train "${options[@]}" --model "$MODELS/mixtral.json" --seq 32 --dtype fp8
    [[ $output == *'experts and the rest stay in fp32'* ]]
    run -0 pentad-train "${options[@]}" --model "$MODELS/blocks.json" --seq 30 --dtype fp8-block
    [[ $output == *'all layers stay in fp32: fp8-block needs a multiple of 8 tokens'* ]]
}

@test "a step that overflows is skipped" {
    local dtype
    for dtype in "${RECIPES[@]}"; do
        pentad-train --model "$MODELS/blocks.json" --data "$TEXT" --seq 32 --batch 1 --steps 3 \
            --lr 1e25 --no-save --dtype "$dtype" --metrics "$dtype.jsonl" || true
        jq -es '(.[0].skipped | not) and .[1].skipped' "$dtype.jsonl"
    done
}

@test "a run resumes bit for bit, or in another type" {
    local options=(--model "$MODELS/llama.json" --data "$TEXT" --seq 24 --batch 4 --lr 1e-3)
    pentad-train "${options[@]}" --dtype nvfp4 --steps 4 --no-save --metrics whole.jsonl
    pentad-train "${options[@]}" --dtype nvfp4 --steps 2 --checkpoint saves --metrics run.jsonl
    pentad-train "${options[@]}" --dtype nvfp4 --steps 4 --checkpoint saves --metrics run.jsonl
    same_metrics run.jsonl whole.jsonl 0
    run -0 pentad-train "${options[@]}" --steps 5 --checkpoint saves --metrics run.jsonl
    [[ $output == *'the dtype has changed from nvfp4 to fp32'* ]]
    jq -es '[.[].job.peak_dtype | values] == ["nvfp4", "nvfp4", "fp32"]' run.jsonl
}

@test "two types, or an unknown one, are refused" {
    local run=(pentad-train --model "$MODELS/llama.json" --data "$TEXT" --no-save)
    refused 2 'takes bf16, fp32, fp8, fp8-block, mxfp8 or nvfp4, not "fp4"' "${run[@]}" --dtype fp4
    refused 2 '--dtype bf16 conflicts with dtype=fp8' \
        pentad run -n 1 --layout dtype=fp8 -- "${run[@]}" --dtype bf16
}

# dry_run LAYOUT OPTION...
dry_run() {
    pentad-train --dry-run --json --model "$PENTAD_SRCDIR/tests/bench/qwen2.5-1.5b.json" \
        --layout "seq=1024,mbs=8,$1" "${@:2}"
}

@test "saved activations shrink, and a step is modelled as faster" {
    local dtype
    for dtype in bf16 fp8 nvfp4; do dry_run "batch=64,dtype=$dtype"; done >all.json
    jq -es '[.[].stages[0].memory_bytes.activations] | .[1] < 0.9 * .[0] and .[2] < .[1]' all.json
    jq -es '[.[].stages[0].seconds.forward] | .[1] < .[0] and .[2] < .[1]' all.json
}

@test "weights are quantised once a step" {
    pentad-train --benchmark --json --model "$MODELS/blocks.json" --seq 64 --batch 3 --steps 1 \
        --dtype mxfp8 >report.json
    jq -e '.job.dtype == "mxfp8" and .ceilings.dtype == "mxfp8"
        and ([.operations[] | select(.name == "quantize" and .shape.rows != 64).calls] | add) == 16
        and ([.operations[] | select(.name == "narrow_matmul").calls] | add) == 3 * 3 * 16' report.json
}
