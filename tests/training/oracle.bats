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

@test "the comparison notices the balance loss, and so a wrong gradient" {
    run ! tensors compare "$FIXTURES"/mixtral{,-balance}/expected.safetensors 1e-4 1e-7
    [[ $output == *"block_sparse_moe.gate.weight: off by"* ]]
    run ! same_metrics "$FIXTURES"/{gpt2,llama}/expected.jsonl 1e-4
}
