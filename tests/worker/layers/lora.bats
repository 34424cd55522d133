# LoRA under each layout against one rank, and what it keeps. tests/peers/lora.py compares with PEFT.

load ../checkpoint/checkpoint

# B starts at 0, so only later steps move A. With so large an epsilon, an update follows the size of
# its gradient.
ADAPT=(--data "$TEXT" --seq 24 --batch 4 --lr 0.05 --lr-schedule constant --warmup 0 --eps 0.1 --lora 3)

# adapt NAME RANKS LAYOUT MODEL OPTION...: leaves NAME.jsonl, and the export in NAME.
adapt() {
    on "$2" "$3" --model "$FIXTURES/$4" "${ADAPT[@]}" --steps 3 --metrics "$1.jsonl" \
        --checkpoint "$1.saves" --export "$1" "${@:5}"
}

same_adapter() {
    tensors compare "$1/adapter_model.safetensors" "$2/adapter_model.safetensors" 1e-4 1e-7
}

# every_way "EP" OPTION...: the test's name begins with the fixture.
every_way() {
    local model=${BATS_TEST_DESCRIPTION%%[ ,]*} layout turn=0
    adapt one 1 "" "$model" "${@:2}"
    for layout in "8 tp=2,cp=2,pp=2,ep=$1" '2 dp=2,zero=3,recompute=full' \
        '4 tp=2,pp=2,schedule=zero-bubble,recompute=selective'; do
        adapt "run$((++turn))" "${layout% *}" "${layout#* },stack=pentad" "$model" "${@:2}"
        same_metrics "run$turn.jsonl" one.jsonl 1e-4
        same_adapter "run$turn" one
    done
}

@test "llama, with the head" { every_way 1 --lora-targets all-linear,lm_head; }
@test "gpt2, whose queries, keys and values are one matrix" { every_way 1; }
@test "deepseek-v3, with latent attention and experts" { every_way 4; }
@test "gpt-oss, whose experts interleave two projections" { every_way 4; }

@test "two ranks that hold the same head of keys add up their adapters' gradients" {
    adapt one 1 "" qwen2 --lora-targets k_proj,v_proj
    adapt run 4 tp=4 qwen2 --lora-targets k_proj,v_proj
    same_adapter run one
    jq -e '.target_modules == ["k_proj", "v_proj"] and .r == 3 and .lora_alpha == 6' run/adapter_config.json
}

@test "a stage may have nothing to train" {
    adapt one 1 "" llama --lora-targets lm_head
    adapt run 4 pp=2,dp=2,zero=2 llama --lora-targets lm_head
    same_adapter run one
}

@test "a run resumes as it was, under another layout too, from a checkpoint of its adapters alone" {
    adapt whole 1 "" phi3 --lora-alpha 5 --lora-targets qkv_proj,down_proj
    adapt parts 1 "" phi3 --lora-alpha 5 --lora-targets qkv_proj,down_proj --steps 2
    cp -r parts.saves moved.saves
    adapt parts 1 "" phi3
    identical parts.jsonl whole.jsonl
    cmp parts/adapter_model.safetensors whole/adapter_model.safetensors
    adapt moved 4 tp=2,pp=2 phi3
    same_adapter moved whole

    # Of the model's names, only those of the targets are stored.
    [[ $(grep -aoE '[a-z_.]{5,}' whole.saves/step-*3/index.bin | sort -u | paste -sd ' ') == \
        'attention.key attention.query attention.value mlp.down' ]]
}

@test "a checkpoint exports an adapter, or a merged model with the checkpoint's held-out loss" {
    adapt run 4 tp=2,pp=2,ep=2,stack=pentad mixtral --merge --no-shuffle
    alone --checkpoint run.saves --export merged --merge
    cmp merged/model.safetensors run/model.safetensors
    alone --checkpoint run.saves --export adapter
    [[ -s adapter/adapter_model.safetensors && ! -e adapter/config.json ]]

    rev "$TEXT" >held.txt
    local held=(--eval-only --seq 24 --batch 4 --eval-data held.txt --eval-batches 2 --no-shuffle)
    on 2 dp=2 --checkpoint run.saves "${held[@]}" --metrics saved.jsonl
    alone --model merged "${held[@]}" --metrics merged.jsonl
    alone --model "$FIXTURES/mixtral" "${held[@]}" --metrics base.jsonl
    jq -es 'map(.eval_loss // empty) | (.[0] - .[1] | fabs) < 1e-4 and (.[0] - .[2] | fabs) > 1e-2' \
        saved.jsonl merged.jsonl base.jsonl
}

@test "adapters are not carried over to other weights, or to another rank" {
    cp -r "$FIXTURES/qwen2" model
    alone --model model "${ADAPT[@]}" --steps 1 --checkpoint saves
    refused 2 'rank' pentad-train --model model "${ADAPT[@]}" --steps 2 --checkpoint saves --lora 4
    refused 2 'would replace the weights' pentad-train --checkpoint saves --export model
    flip model/model.safetensors "$(($(stat -c %s model/model.safetensors) - 2))"
    refused 2 'weights' pentad-train --model model "${ADAPT[@]}" --steps 2 --checkpoint saves
    refused 2 'weights' pentad-train --model model "${ADAPT[@]}" --steps 2 --resume-from saves --checkpoint new
    refused 2 'not those that the run began with' pentad-train --checkpoint saves --export out --merge
}

@test "a run with a head of its own, and an adapter for it, goes on under the same command" {
    adapt run 1 "" own-head --lora-targets lm_head --steps 1
    adapt run 1 "" own-head --lora-targets lm_head
    alone --model "$FIXTURES/own-head" --lora-targets lm_head --checkpoint run.saves --export again
    same_adapter again run
}

@test "with no checkpoint, a merge outlasts a change in the mode of the weights' files" {
    cp -r "$FIXTURES/qwen2" model
    while sleep 0.01 && chmod u+w model/*; do :; done 3>&- &
    local toucher=$! status=0
    alone --model model "${ADAPT[@]}" --steps 100 --no-save --merge --export out || status=$?
    kill "$toucher"
    ((status == 0)) && [[ -s out/model.safetensors ]]
}

@test "what cannot be meant is refused" {
    local train=(pentad-train --data "$TEXT" --seq 24 --steps 1 --no-save)
    cp -r "$FIXTURES/llama" model
    refused 2 'starts from scratch' "${train[@]}" --model model/config.json --lora 2
    refused 2 'would replace the weights' "${train[@]}" --model model --lora 2 --export model
    refused 2 'no linear layer "query"; use q_proj, ' "${train[@]}" --model model --lora 2 --lora-targets query
    refused 2 'apart from its embedding' "${train[@]}" --model "$FIXTURES/llama-tied" --lora 2 --lora-targets lm_head
    refused 2 '--merge needs --lora' "${train[@]}" --model model --merge --export out
    refused 2 '--lora-alpha needs --lora' "${train[@]}" --model model --lora-alpha 3
    refused 2 'the layout says lora=4' pentad run -n 1 --layout lora=4 -- "${train[@]}" --model model --lora 2
}

@test "a frozen weight costs two bytes, and Llama 3.1 70B fits on four GPUs of 80 GB" {
    jq -n '{model_type: "llama", hidden_size: 8192, intermediate_size: 28672, num_hidden_layers: 80,
        num_attention_heads: 64, num_key_value_heads: 8, vocab_size: 128256}' >70b.json
    pentad-train --dry-run --json --backend cuda --model 70b.json --lora 16 \
        --layout tp=4,world=4,seq=2048,batch=8 >dry.json
    cat dry.json
    jq -e '.peak_memory_bytes < 78e9 and (.stages[0].memory_bytes
        | .weights < 2.02 * 70.6e9 / 4 and .gradients + .optimizer < 0.1 * .weights)' dry.json
}

@test "on the simulated GPU, adapters of dense layers and of experts follow the cpu's" {
    need_simulator
    jq -n '{model_type: "mixtral", vocab_size: 131, hidden_size: 64, intermediate_size: 72,
        num_hidden_layers: 1, num_attention_heads: 4, num_key_value_heads: 2, num_local_experts: 2,
        initializer_range: 0.05}' >config.json
    alone --model config.json --data "$TEXT" --seq 32 --steps 1 --no-save --export model
    local backend
    for backend in cpu cuda-sim; do
        on 2 tp=2,stack=pentad --model model "${ADAPT[@]}" --seq 32 --steps 2 --backend $backend \
            --no-save --export $backend --export-dtype fp32 --metrics $backend.jsonl
    done
    same_metrics cuda-sim.jsonl cpu.jsonl 0.02
    tensors compare {cuda-sim,cpu}/adapter_model.safetensors 0.03 0
}
