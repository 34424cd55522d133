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

@test "qwen3-moe: dense layers among the others" {
    like_transformers qwen3-moe-dense qwen3-moe-dense 1 "" --mbs 2
}

@test "deepseek-v3: MLA, YaRN, shared experts, groups, and the balancing bias" {
    like_transformers deepseek-v3 deepseek-v3 1 "" --mbs 2
}

@test "deepseek-v3: uncompressed queries, and gates that do not sum to 1" {
    like_transformers deepseek-v3-plain deepseek-v3-plain 1 "" --mbs 2
}

@test "glm4-moe: norms on heads of which half turns" {
    like_transformers glm4-moe glm4-moe 1 "" --mbs 2
}

@test "gpt-oss: sinks, windows, clamps and biases" {
    like_transformers gpt-oss gpt-oss 1 "" --mbs 2
}

@test "gemma3: norms on both sides, two RoPEs, and a padding token" {
    like_transformers gemma3 gemma3 1 "" --mbs 2
}

@test "phi3: joined projections, and LongRoPE on a part of each head" {
    like_transformers phi3 phi3 1 "" --mbs 2
}

@test "olmo3: YaRN in the layers without a window" {
    like_transformers olmo3 olmo3 1 "" --mbs 2
}

@test "smollm3: layers without RoPE" {
    like_transformers smollm3 smollm3 1 "" --mbs 2
}

@test "what would differ from transformers is refused by name" {
    jq '.rope_parameters += {rope_type: "dynamic", factor: 4}' "$FIXTURES/qwen3/config.json" >ntk.json
    refused 2 'ntk.json: .*rope_type is "dynamic"' pentad-train --model ntk.json --data "$TEXT"
    echo '{"model_type": "deepseek_v3", "scoring_func": "softmax"}' >deepseek.json
    refused 2 'scoring_func is "softmax"' pentad-train --model deepseek.json --data "$TEXT"
    echo '{"model_type": "gemma3_text", "final_logit_softcapping": 30}' >gemma.json
    refused 2 'final_logit_softcapping is 30' pentad-train --model gemma.json --data "$TEXT"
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
