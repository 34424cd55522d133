# Nor do shard=N and recompute=full:N change the mathematics, and state=compact is one for all.

load ../checkpoint/checkpoint

setup_file() {
    train_references llama llama-tied gpt2 mixtral qwen3-moe
}

@test "llama dp=4,shard=2" { like_one_rank 4; }
@test "llama dp=4,zero=2,shard=2" { like_one_rank 4; }
@test "llama dp=6,zero=3,shard=4" { like_one_rank 6; }
@test "llama dp=2,zero=3,shard=1,mbs=3" { like_one_rank 2; }
@test "llama tp=4,dp=2,zero=3,shard=2,mbs=3,recompute=full:1" { like_one_rank 8; }
@test "llama cp=2,dp=3,zero=3,shard=2,mbs=2,order=dp-cp-tp-pp" { like_one_rank 6; }
@test "llama-tied pp=2,dp=3,zero=3,shard=2,vpp=2,mbs=2" { like_one_rank 6; }
@test "llama-tied pp=3,dp=2,shard=2,schedule=zero-bubble" { like_one_rank 6; }
@test "gpt2 tp=2,dp=2,zero=2,shard=2,mbs=3,shares=1:1" { like_one_rank 4; }
@test "mixtral dp=4,tp=2,ep=2,zero=3,shard=2" { like_one_rank 8; }
@test "qwen3-moe dp=4,ep=2,zero=3,shard=2,recompute=full:2" { like_one_rank 4; }

@test "llama recompute=full:2" { like_one_rank 1; }
@test "llama pp=2,vpp=2,recompute=full:1,mbs=2" { like_one_rank 2; }
@test "gpt2 pp=2,recompute=full:9,mbs=3" { like_one_rank 2; }

# relay NAME MODEL RANKS:LAYOUT...: each takes two steps from the last one's checkpoint.
relay() {
    local steps=0 leg
    for leg in "${@:3}"; do
        on "${leg%%:*}" "${leg#*:}" "${TINY[@]}" --model "$2" --eps 1e-5 --steps $((steps += 2)) \
            --checkpoint "$1.saves" --metrics "$1.jsonl" --export "$1"
    done
}

@test "shards resume on other layouts" {
    relay many "$MODELS/llama.json" 4:dp=4,zero=3,shard=2 6:dp=6,shard=3 2:tp=2 4:dp=4,zero=2,shard=2
    relay one "$MODELS/llama.json" 1: 1: 1: 1:
    same_metrics many.jsonl one.jsonl 1e-4
    tensors compare many one 1e-3 1e-5
}

@test "so do experts, with the bias that balances them" {
    relay many "$FIXTURES/deepseek-v3" 4:dp=4,ep=2,zero=3,shard=2 4:dp=4,shard=2
    relay one "$FIXTURES/deepseek-v3" 1: 1:
    same_metrics many.jsonl one.jsonl 1e-4
    tensors compare many one 1e-3 1e-5
}

@test "an adapter trains alike on shards of frozen weights" {
    local options=(--model "$FIXTURES/llama" --lora 4 --seq 24 --batch 4 --steps 3 --lr 1e-2)
    train one 1 "" "${options[@]}"
    train two 4 dp=4,zero=2,shard=2 "${options[@]}"
    same_mathematics two one
}

# Rounding that followed the layout would leave two layouts as far apart as each is from state=full.
@test "a compact state is rounded alike in every layout" {
    local model=$MODELS/mixtral.json
    relay many "$model" 4:tp=2,dp=2,ep=2,zero=3,state=compact 4:dp=4,shard=2,state=compact
    relay one "$model" 1:state=compact 1:state=compact
    relay full "$model" 1: 1:
    tensors compare many one 2e-5 0
    run ! tensors compare full one 2e-5 0
    same_metrics full.jsonl one.jsonl 1e-3
}

# repeats RANKS LAYOUT OPTION...: two jobs give the losses and the final weights of one.
repeats() {
    on "$@" --steps 3 --metrics whole.jsonl --export whole --export-dtype fp32
    on "$@" --steps 1 --metrics parts.jsonl --checkpoint c
    on "$@" --steps 3 --metrics parts.jsonl --checkpoint c --export parts --export-dtype fp32
    identical parts.jsonl whole.jsonl
    cmp parts/model.safetensors whole/model.safetensors
}

@test "a compact state resumes bit for bit" {
    repeats 4 dp=4,zero=3,shard=2,state=compact "${TINY[@]}"
}

@test "checkpoints move between full and compact" {
    relay moved "$MODELS/llama.json" 1: 2:dp=2,zero=0,state=compact 1:
    relay full "$MODELS/llama.json" 1: 1: 1:
    same_metrics moved.jsonl full.jsonl 1e-3
    tensors compare moved full 3e-3 1e-5
}

@test "on a GPU, a compact state keeps the whole master weight, and resumes bit for bit" {
    need_simulator
    jq '.head_dim = 64 | .num_attention_heads = 2' "$MODELS/gpu-llama.json" >small.json
    local options=(--model small.json --data "$TEXT" --seq 16 --batch 4 --lr 3e-3 --backend cuda-sim)
    repeats 4 dp=4,shard=2,state=compact "${options[@]}"
    # The first update uses its moments before they are rounded.
    for state in full compact; do
        on 1 state=$state "${options[@]}" --steps 1 --export $state --export-dtype fp32
    done
    tensors compare compact full 1e-6 0
}

@test "on 16 GPUs, the world meets at two ids, and shards and copies are split from it" {
    need_simulator
    local options=(--model "$MODELS/gpu-gpt2.json" --seq 8 --batch 16 --steps 1)
    train cpu 1 "" "${options[@]}"
    CUDA_VISIBLE_DEVICES=$(seq -s, 0 15) train gpu 16 dp=16,zero=3,shard=4 "${options[@]}" --backend cuda-sim
    tensors compare gpu.safetensors cpu.safetensors 0.03 0
}

# memory LAYOUT: of a GPU's first stage.
memory() {
    pentad-train --dry-run --json --model "$MODELS/gpu-llama.json" --seq 64 --batch 8 "${@:2}" \
        --layout "$1" | jq '.stages[0].memory_bytes'
}

@test "a compact state takes 12 bytes a parameter, where the full one takes 18, or 16 on a CPU" {
    local bytes='(.weights + .gradients + .optimizer) / (.gradients / 4)'
    [[ $(memory state=full | jq "$bytes") == 18 ]]
    [[ $(memory state=compact | jq "$bytes") == 12 ]]
    [[ $(memory state=full --backend cpu | jq "$bytes") == 16 ]]
    [[ $(memory state=compact --backend cpu | jq "$bytes") == 12 ]]
}

@test "in the dry run's model, near shards hide ZeRO-3's traffic, and one rank exposes none" {
    jq -n '{model_type: "llama", hidden_size: 4096, intermediate_size: 14336, vocab_size: 32000,
            num_hidden_layers: 8, num_attention_heads: 32}' >large.json
    for layout in dp=64 dp=64,shard=8 dp=1; do
        pentad-train --dry-run --json --model large.json --layout $layout,zero=3,seq=4096,batch=512
    done | jq -es 'map(.exposed_seconds / .step_seconds) | .[0] > 0.5 and .[1] < 0.1 and .[2] == 0'
}

@test "each layer that is recomputed in full saves as much again" {
    jq '.num_hidden_layers = 6' "$MODELS/gpu-llama.json" >deep.json
    for recompute in selective full:1 full:2 full:5 full; do
        pentad-train --dry-run --json --model deep.json --seq 64 --layout recompute=$recompute
    done | jq -es 'map(.step_seconds) as $time | map(.stages[0].memory_bytes.activations)
        | .[0] > .[1] and .[0] - .[1] == .[1] - .[2] and .[3] == .[4]
        and $time == ($time | unique)'
}
