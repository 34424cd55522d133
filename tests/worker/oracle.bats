# One rank against Hugging Face transformers and PyTorch's AdamW: see tests/fixtures.

load training

@test "llama: grouped queries, Llama 3 RoPE, sharded bf16 weights" {
    like_transformers llama llama 1 ""
}

@test "llama: a tied head, and biases" {
    like_transformers llama-tied llama-tied 1 "" --mbs 4
}

@test "gpt2" {
    like_transformers gpt2 gpt2 1 "" --mbs 2
}

@test "mixtral" {
    like_transformers mixtral mixtral 1 "" --aux-loss 0
}

@test "mixtral with the balance loss" {
    like_transformers mixtral mixtral-balance 1 "" --aux-loss 0.5 --mbs 2
}

@test "mixtral from stacked experts" {
    like_transformers mixtral-fused mixtral 1 ""
}

@test "mistral: a window that the sequence just fits in" {
    like_transformers mistral mistral 1 ""
}

@test "qwen2: biases on queries, keys and values alone" {
    like_transformers qwen2 qwen2 1 "" --mbs 2
}

@test "qwen3: norms on query and key heads" {
    like_transformers qwen3 qwen3 1 "" --mbs 2
}

@test "qwen3-moe" {
    like_transformers qwen3-moe qwen3-moe 1 ""
}

@test "qwen3-moe from stacked experts" {
    like_transformers qwen3-moe-fused qwen3-moe 1 "" --mbs 4
}

@test "qwen3-moe: gates that do not sum to 1, and biases" {
    like_transformers qwen3-moe-raw qwen3-moe-raw 1 ""
}

@test "olmo2: norms after the blocks, and over all heads" {
    like_transformers olmo2 olmo2 1 "" --mbs 2
}

@test "granite: multipliers" {
    like_transformers granite granite 1 "" --mbs 2
}

@test "what would differ from transformers is refused by name" {
    jq '.rope_parameters += {rope_type: "yarn", factor: 4}' "$FIXTURES/qwen3/config.json" >yarn.json
    refused 2 'yarn.json: .*rope_type is "yarn"' pentad-train --model yarn.json --data "$TEXT"
    echo '{"model_type": "deepseek_v3"}' >deepseek.json
    refused 2 'latent attention' pentad-train --model deepseek.json --data "$TEXT"
}

@test "stacked experts of another width are refused" {
    mkdir model
    ln -s "$FIXTURES/qwen3-moe-fused/model.safetensors" model
    jq '.moe_intermediate_size = 6' "$FIXTURES/qwen3-moe-fused/config.json" >model/config.json
    refused 2 'gate_up_proj .* is 96 by 16, but config.json makes it 48 by 16' \
        pentad-train --model model --data "$TEXT"
}

@test "the comparison notices the balance loss, and so a wrong gradient" {
    run ! tensors compare "$FIXTURES"/mixtral{,-balance}/expected.safetensors 1e-4 1e-7
    [[ $output == *"block_sparse_moe.gate.weight: off by"* ]]
    run ! same_metrics "$FIXTURES"/{gpt2,llama}/expected.jsonl 1e-4
}
