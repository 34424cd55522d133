# Each family on the cuda backend, on the simulator, against the cpu one: bf16 against fp32.

load training

SHAPE='vocab_size: 131, hidden_size: 64, intermediate_size: 72, num_hidden_layers: 2,
    num_attention_heads: 4, num_key_value_heads: 2, initializer_range: 0.05, pad_token_id: 101'
EXPERTS='n_routed_experts: 8, num_experts_per_tok: 2, moe_intermediate_size: 40,
    first_k_dense_replace: 1'
YARN='rope_type: "yarn", factor: 4, original_max_position_embeddings: 16'

# like_cpu KEYS [RANKS LAYOUT]: the test's name begins with the model_type. Experts follow the cpu's
# choices, which rounding may have changed for one token in ten at most.
like_cpu() {
    local options=(--model config.json --seq 32 --batch 4 --mbs 2 --steps 2 --backend routing)
    export PENTAD_BACKEND_PATH=$PENTAD_BUILDDIR/tests/worker/.libs:$PENTAD_BACKEND_PATH
    jq -n "{model_type: \"${BATS_TEST_DESCRIPTION%%[ ,]*}\", $SHAPE, $1}" >config.json
    ROUTING_BACKEND=cpu RECORD_ROUTES=routes train cpu "${2-1}" "${3-}" "${options[@]}"
    ROUTING_BACKEND=cuda-sim IMPOSE_ROUTES=routes train gpu "${2-1}" "${3-}" "${options[@]}" >gpu.out
    tensors compare gpu.safetensors cpu.safetensors 0.03 0
    same_metrics gpu.jsonl cpu.jsonl 0.02
    grep ^overruled gpu.out
    awk -v routed="$(cat routes* | wc -c)" '/^overruled/ { some += $2; all += $4 }
        END { exit (all > 0) != (routed > 0) || some > all / 10 }' gpu.out
}

DEEPSEEK="$EXPERTS, num_key_value_heads: 4, kv_lora_rank: 32, qk_nope_head_dim: 16,
    qk_rope_head_dim: 16, v_head_dim: 24, n_group: 4, topk_group: 2,
    rope_scaling: {$YARN, mscale: 1, mscale_all_dim: 1}"
GPT_OSS='head_dim: 16, num_local_experts: 8, num_experts_per_tok: 2, sliding_window: 9'

@test "deepseek_v3" { like_cpu "$DEEPSEEK, q_lora_rank: 48"; }
@test "deepseek_v3 on eight ranks, with dropout and uncompressed queries" {
    like_cpu "$DEEPSEEK, q_lora_rank: null, attention_dropout: 0.1" 8 tp=2,cp=2,pp=2,ep=4,stack=pentad
}
@test "gpt_oss" { like_cpu "$GPT_OSS"; }
@test "gpt_oss on four ranks" { like_cpu "$GPT_OSS" 4 tp=2,cp=2,ep=4,zero=3,stack=pentad; }
@test "gpt_oss with a compact state, whose tensors are updated one by one" {
    like_cpu "$GPT_OSS" 4 tp=4,ep=2,zero=3,shard=2,state=compact,recompute=full:1,stack=pentad
}
@test "glm4_moe" { like_cpu "$EXPERTS, head_dim: 32, use_qk_norm: true, attention_bias: true"; }
@test "qwen3_moe, with a dense layer" {
    like_cpu 'num_experts: 8, num_experts_per_tok: 2, moe_intermediate_size: 40, mlp_only_layers: [0]'
}
@test "mixtral" { like_cpu 'num_local_experts: 8, sliding_window: 9'; }
@test "gemma3_text" {
    like_cpu 'head_dim: 32, query_pre_attn_scalar: 32, sliding_window: 9, sliding_window_pattern: 2'
}
@test "phi3" {
    like_cpu 'partial_rotary_factor: 0.5, original_max_position_embeddings: 16, resid_pdrop: 0.1,
        rope_scaling: {type: "longrope", short_factor: [1, 1, 1, 1], long_factor: [1, 2, 3, 4]}'
}
@test "olmo3 on two ranks" {
    like_cpu "sliding_window: 9, layer_types: [\"sliding_attention\", \"full_attention\"],
        rope_scaling: {$YARN}" 2 tp=2
}
@test "smollm3, with exact GELU" { like_cpu 'no_rope_layer_interval: 2, hidden_act: "gelu"'; }
@test "granite" { like_cpu 'attention_multiplier: 0.2, residual_multiplier: 0.5, logits_scaling: 2'; }
