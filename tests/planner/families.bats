#!/usr/bin/env bats
# Which models the planner, the worker and placement each take.

load ../topology/helpers

setup() {
    cd "$BATS_TEST_TMPDIR" || return
}

# config TYPE [MEMBERS]: writes config.json, for a model of two layers.
config() {
    jq -n "{model_type: \"$1\", num_hidden_layers: 2} + {${2-}}" >config.json
}

# agree STATUS TYPE [MEMBERS]: the worker and the planner both end so, and for the same reason.
agree() {
    config "${@:2}"
    local job=seq=64,batch=8,stack=pentad reason layout
    run pentad-train --dry-run --model config.json --layout "dp=8,$job"
    [[ $status == "$1" ]] || { echo "the worker, $*: $output" && false; }
    reason=${output#pentad-train: }
    for layout in dp=8 auto; do
        run pentad plan --nodes 1:dgx-h100 --model config.json --layout "$layout,$job"
        [[ $status == "$1" && ($1 == 0 || $output == *"${reason#config.json: }") ]] ||
            { echo "the planner, $*: $output, and not $reason" && false; }
    done
}

@test "with stack=pentad, the planner refuses exactly the models that the worker does" {
    local type
    for type in deepseek_v3 kimi_k2 gpt_oss glm4_moe gemma3_text phi3 olmo3 smollm3; do
        agree 0 "$type" 'hidden_size: 1536'
    done
    for type in qwen2_moe qwen3_next qwen3_5_text qwen3_5_moe_text llama4_text falcon; do
        agree 2 "$type"
    done
    agree 2 gemma3 'text_config: {num_hidden_layers: 2}'
    agree 2 llama 'hidden_act: "relu"'
    agree 2 llama 'head_dim: 20'
    agree 2 llama 'head_dim: 512'
    agree 2 llama 'head_dim: 64, hidden_size: 100'
    agree 2 deepseek_v3 'kv_lora_rank: 100'
    agree 2 deepseek_v3 'first_k_dense_replace: 1, n_group: 7'
}

@test "families that the worker lacks are planned for other stacks" {
    local type
    for type in qwen2_moe qwen3_next qwen3_5 qwen3_5_moe llama4 gemma3; do
        echo "{\"model_type\": \"$type\"}" >config.json
        holds '.prediction.fits' --layout auto,stack=megatron --nodes 16:dgx-h100 --model config.json
    done
}

@test "placement alone takes an unknown family, and says so" {
    config novel 'hidden_size: 64'
    run pentad run -n 1 --layout dp=1 --model config.json -- true
    [[ $status == 0 && $output == *'"novel" is unknown, so placement uses'*'common fields'* ]]
    config novel
    run pentad run -n 1 --layout dp=1 --model config.json -- true
    [[ $status == 0 && $output == *'placement goes by no model' ]]
    run pentad run -n 1 --layout auto --model config.json -- true
    [[ $status == 2 && $output == *'"novel" is not implemented'* ]]
}
