# A checkpoint belongs to no layout, and nor does an evaluation.

load checkpoint

# repeats RANKS LAYOUT OPTION...: two jobs give the losses and the final weights of one.
repeats() {
    on "$@" --steps 4 --metrics whole.jsonl --export whole
    on "$@" --steps 2 --metrics parts.jsonl --checkpoint c
    on "$@" --steps 4 --metrics parts.jsonl --checkpoint c --export parts
    (($(wc -l <parts.jsonl) == 4))
    identical parts.jsonl whole.jsonl
    cmp parts/model.safetensors whole/model.safetensors
}

@test "one rank resumes bit for bit" {
    repeats 1 "" "${TINY[@]}" --lr-schedule cosine --warmup 1 --decay-steps 3
}

@test "four ranks resume bit for bit" {
    repeats 4 pp=2,dp=2,ep=2,zero=3 "${TINY[@]}" --model "$MODELS/mixtral.json"
}

small_gpu_model() {
    need_simulator
    jq '.head_dim = 64 | .num_attention_heads = 2' "$MODELS/gpu-llama.json" >small.json
    SMALL=(--model small.json --data "$TEXT" --seq 16 --batch 2 --lr 3e-3)
}

@test "cuda resumes bit for bit" {
    small_gpu_model
    repeats 2 dp=2 "${SMALL[@]}" --backend cuda-sim
}

# relay MODEL RANKS:LAYOUT...: each takes two steps from the last one's checkpoint. The second
# step's loss depends on the moments that were loaded, and the final weights on all of them.
relay() {
    # The true gradient of a key's bias is 0, and a tiny epsilon would scale its rounding to a step.
    local options=("${TINY[@]}" --model "$MODELS/$1.json" --eps 1e-5) steps=0 leg
    for leg in "${@:2}"; do
        steps=$((steps + 2))
        on "${leg%%:*}" "${leg#*:}" "${options[@]}" --steps "$steps" --checkpoint c \
            --metrics relay.jsonl --export relay
    done
    alone "${options[@]}" --steps "$steps" --metrics one.jsonl --export one
    same_metrics relay.jsonl one.jsonl 1e-4
    tensors compare relay one 1e-3 1e-5
}

@test "llama, across 5 pairs of layouts" {
    relay llama 4:tp=4 3:dp=3,zero=0 4:pp=2,vpp=2,cp=2,zero=2 3:dp=3,zero=3 6:tp=6 1:
}

@test "a tied head, across 3 pairs" {
    relay llama-tied 1: 4:pp=2,dp=2,schedule=zero-bubble 3:tp=3 4:pp=2,vpp=2,cp=2,zero=3
}

@test "gpt2, across 2 pairs" {
    relay gpt2 4:tp=2,pp=2 3:cp=3 4:dp=2,tp=2,zero=3,order=dp-tp-cp-pp
}

@test "experts, across 3 pairs, and 18 ranks write two files" {
    relay mixtral 2:dp=2,ep=2,zero=3 4:tp=2,cp=2,ep=4 18:tp=3,dp=3,pp=2,ep=3 2:dp=2
    [[ $(cd c/step-00000006 && echo state-*) == 'state-00000.bin state-00001.bin' ]]
}

@test "the bias that balances experts goes along to another layout" {
    local options=("${TINY[@]}" --model "$FIXTURES/deepseek-v3" --eps 1e-5 --expert-bias-rate 0.05)
    on 4 tp=2,pp=2,ep=2 "${options[@]}" --steps 2 --checkpoint c --metrics relay.jsonl
    on 2 dp=2,ep=2,zero=3 "${options[@]}" --steps 4 --checkpoint c --metrics relay.jsonl --export relay
    alone "${options[@]}" --steps 4 --metrics one.jsonl --export one
    same_metrics relay.jsonl one.jsonl 1e-4
    tensors compare relay one 1e-3 1e-5
    # With no learning, only the bias can tell an export from the model.
    alone "${options[@]}" --steps 2 --lr 0 --export moved
    run ! tensors compare moved "$FIXTURES/deepseek-v3" 1e-3 1e-5
    [[ $output == *e_score_correction_bias* ]]
}

@test "from cpu to cuda and back" {
    small_gpu_model
    alone "${SMALL[@]}" --steps 6 --metrics one.jsonl
    alone "${SMALL[@]}" --steps 2 --checkpoint c --metrics relay.jsonl
    on 2 tp=2 "${SMALL[@]}" --steps 4 --checkpoint c --metrics relay.jsonl --backend cuda-sim
    alone "${SMALL[@]}" --steps 6 --checkpoint c --metrics relay.jsonl
    same_metrics relay.jsonl one.jsonl 0.02
}

@test "cuda keeps every bit of the weights that it loads, though it computes in bf16" {
    small_gpu_model
    alone "${SMALL[@]}" --steps 1 --checkpoint c --export before
    on 2 dp=2 "${SMALL[@]}" --steps 2 --checkpoint c --lr 0 --backend cuda-sim
    alone --checkpoint c --export after
    [[ $(saved c) == '1 2' ]]
    cmp before/model.safetensors after/model.safetensors
}

@test "an evaluation is the loss of the held-out data" {
    tac "$TEXT" >held.txt
    alone "${TINY[@]}" --no-shuffle --steps 2 --eval-data held.txt --eval-batches 3 \
        --metrics m.jsonl --export out
    alone "${TINY[@]/"$TEXT"/held.txt}" --model out --no-shuffle --steps 3 --lr 0 --metrics held.jsonl
    jq -es --slurpfile held held.jsonl \
        '.[0].eval_loss == null and (.[1].eval_loss - ($held | map(.loss) | add / 3) | fabs) < 1e-6' m.jsonl
}

# evaluates MODEL RANKS LAYOUT: as one rank does, and the training is the same without it.
evaluates() {
    local options=("${TINY[@]}" --model "$MODELS/$1.json" --steps 3)
    local held=(--eval-data held.txt --eval-every 1 --eval-batches 2)
    tac "$TEXT" >held.txt
    alone "${options[@]}" "${held[@]}" --metrics one.jsonl
    on "$2" "$3" "${options[@]}" "${held[@]}" --metrics with.jsonl
    on "$2" "$3" "${options[@]}" --metrics without.jsonl
    identical with.jsonl without.jsonl
    same_metrics <(jq -c '{loss: .eval_loss}' with.jsonl) <(jq -c '{loss: (.eval_loss + 0)}' one.jsonl) 1e-5
}

@test "evaluation with interleaved chunks and ZeRO-3" { evaluates llama-tied 4 pp=2,vpp=2,cp=2,zero=3; }
@test "evaluation with zero-bubble and experts" { evaluates mixtral 4 pp=2,tp=2,ep=2,schedule=zero-bubble; }
@test "evaluation with 1f1b and ZeRO-2" { evaluates gpt2 4 pp=2,dp=2,zero=2,recompute=full; }

@test "kill -9 loses no checkpoint" {
    timeout 600 "$PENTAD_SRCDIR/tests/bench/kill-9.sh" 6
}
