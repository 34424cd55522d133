# Each feature of attention on the simulator, against the cpu backend.

load ../training
load ../attention

@test "our kernels match the cpu round rings of 1, 2 and 3" {
    for ranks in 1 2 3; do
        PENTAD_SIM_SEED=$ranks ring "$ranks" cuda-sim builtin
    done
}

# documents_like_cpu MODEL RANKS LAYOUT
documents_like_cpu() {
    local options=(--model "$1" --document-mask --seq 32 --batch 4 --mbs 2 --steps 2)
    TEXT=$FIXTURES/documents train cpu 1 "" "${options[@]}"
    TEXT=$FIXTURES/documents train gpu "$2" "$3" "${options[@]}" --backend cuda-sim
    tensors compare gpu.safetensors cpu.safetensors 0.03 0
    same_metrics gpu.jsonl cpu.jsonl 0.02
}

@test "documents with learned positions, under tp=2" {
    documents_like_cpu "$MODELS/gpu-gpt2.json" 2 tp=2
}

@test "documents with QK norm and a window in one layer, under cp=2,pp=2" {
    jq '.model_type = "qwen3" | .intermediate_size = 40 | .use_sliding_window = true
        | .sliding_window = 7 | .max_window_layers = 1' "$MODELS/gpu-qwen3-moe.json" >windowed.json
    documents_like_cpu windowed.json 4 cp=2,pp=2
}
