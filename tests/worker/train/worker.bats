# pentad-train on one rank: its options, its output, and bad input.

load ../training

LLAMA_WITHOUT_DATA=(--model "$MODELS/llama.json" --seq 16 --batch 2 --steps 2)
LLAMA=("${LLAMA_WITHOUT_DATA[@]}" --data "$TEXT")

losses() {
    pentad-train "${LLAMA_WITHOUT_DATA[@]}" --data "${DATA:-$TEXT}" "$@" --metrics losses.jsonl \
        >/dev/null 2>&1 || return
    jq -sc 'map(.loss)' losses.jsonl
}

@test "it learns, and says how it is going" {
    run -0 pentad-train --model "$MODELS/gpt2.json" --data "$TEXT" --seq 32 --steps 40 --lr 1e-2 \
        --metrics run.jsonl
    [[ $output == *"read as bytes"* ]]
    [[ ${lines[-1]} =~ ^step\ 40/40\ +loss\ .*tokens/s\ .*left$ ]]
    jq -es 'map(.step) == [range(1; 41)] and .[-1].loss < .[0].loss - 2 and
            all(.format == 1 and .tokens_per_second > 0)' run.jsonl
}

@test "every option that tunes the run changes it" {
    local plain option changed
    plain=$(losses --steps 4)
    [[ $(losses --steps=4) == "$plain" ]]
    for option in --seed=1 --no-shuffle --lr=1e-2 --warmup=3 --lr-schedule=cosine --beta1=0.5 \
        --beta2=0.5 --eps=1e-2 --weight-decay=9 --clip=0; do
        echo "$option"
        changed=$(losses --steps 4 "$option")
        [[ $changed != "$plain" ]]
    done
}

@test "the schedule's options reach the learning rate" {
    losses --steps 6 --lr 1 --lr-schedule wsd --warmup 2 --decay-steps 2 --min-lr 0.5 --clip 0.01
    jq -es 'map(.lr) == [0.5, 1, 1, 1, 0.75, 0.5]' losses.jsonl
}

@test "without --steps it makes one pass over the data" {
    head -c 161 "$TEXT" >short.txt
    pentad-train --model "$MODELS/llama.json" --data short.txt --seq 16 --batch 2 --metrics m.jsonl
    (($(wc -l <m.jsonl) == 5))
}

@test "the three data formats train alike" {
    local count
    count=$(wc -c <"$TEXT")
    perl -0777 -ne 'print pack "v*", unpack "C*"' "$TEXT" >megatron.bin
    perl -e 'print pack "a9 Q< C Q< Q< l< q<3", "MMIDIDX", 1, 8, 1, 2, shift, 0, 0, 1' "$count" \
        >megatron.idx
    perl -e 'print pack "l<256", 20240520, 1, shift' "$count" | cat - megatron.bin >llmc.bin
    local text
    text=$(losses)
    [[ $(DATA=llmc.bin losses) == "$text" ]]
    [[ $(DATA=megatron losses) == "$text" ]]
}

@test "mistakes on the command line are named" {
    refused 2 'unknown option --stesp; did you mean --steps' pentad-train --stesp 3
    refused 2 '--steps takes a whole number.*not "3k"' pentad-train --steps 3k
    refused 2 '--beta1 takes a number from 0 to just under 1' pentad-train --beta1 1
    refused 2 '--lr needs a value' pentad-train --lr --steps 3
    refused 2 '--data is missing' pentad-train --model x
    refused 2 'has a weight and .* has none' pentad-train "${LLAMA[@]}" --data "$TEXT@2"
    refused 2 'multiple of 3, such as --batch 3' pentad-train "${LLAMA[@]}" --mbs 3
    refused 2 'computes in fp32, not bf16' pentad-train "${LLAMA[@]}" --dtype bf16
    refused 2 'tpu' pentad-train "${LLAMA[@]}" --backend tpu
}

@test "missing and truncated files are named" {
    refused 2 'nowhere.json' pentad-train --model nowhere.json --data "$TEXT"
    refused 2 'nowhere.txt' pentad-train --model "$MODELS/llama.json" --data nowhere.txt
    cp -r --no-preserve=mode "$FIXTURES/gpt2" model
    truncate -s -100 model/model.safetensors
    refused 2 'model.safetensors' pentad-train --model model --data "$TEXT"
}

@test "weights that disagree with their config are refused" {
    cp -r --no-preserve=mode "$FIXTURES/mixtral" model
    local options=(--model model --data "$TEXT" --seq 16 --steps 1)
    jq '.intermediate_size += 1' "$FIXTURES/mixtral/config.json" >model/config.json
    refused 2 'is 24 by 32, but config.json makes it 25 by 32' pentad-train "${options[@]}"
    jq '.num_hidden_layers += 1' "$FIXTURES/mixtral/config.json" >model/config.json
    refused 2 'have no model.layers.2' pentad-train "${options[@]}"
    jq '.num_hidden_layers -= 1' "$FIXTURES/mixtral/config.json" >model/config.json
    refused 2 'no place for 19 of its tensors, such as model.layers.1.' pentad-train "${options[@]}"
}

@test "600 experts train" {
    jq '.num_local_experts = 600 | .num_hidden_layers = 1' "$FIXTURES/mixtral/config.json" >600.json
    pentad-train --model 600.json --data "$TEXT" --seq 64 --steps 2 --metrics run.jsonl
    jq -es 'map(.grad_norm // empty) | length == 2 and all(. > 0)' run.jsonl
}

@test "more routed tokens than a rank can count are refused" {
    jq '.num_local_experts = 4096 | .num_experts_per_tok = 64' "$FIXTURES/mixtral/config.json" >k.json
    refused 2 "tokens to one rank's experts" pentad-train --dry-run --model k.json \
        --layout dp=64,ep=64,seq=1048576,mbs=1,batch=64
}

@test "what the model cannot do is refused" {
    refused 2 "128 learned positions" \
        pentad-train --model "$MODELS/gpt2.json" --data "$TEXT" --seq 129
    jq '.hidden_act = "relu"' "$MODELS/llama.json" >relu.json
    refused 2 'hidden_act' pentad-train "${LLAMA[@]}" --model relu.json
    jq '.vocab_size = 100' "$MODELS/llama.json" >small.json
    refused 2 'vocabulary' pentad-train "${LLAMA[@]}" --model small.json
    jq '.hidden_size = 65536 | .intermediate_size = 1000000' "$MODELS/llama.json" >huge.json
    refused 2 'needs .* GiB free; split the model' pentad-train "${LLAMA[@]}" --model huge.json
}

@test "a run that diverges stops, and its metrics stay JSON" {
    refused 1 'step 11 has a loss of' pentad-train "${LLAMA[@]}" --steps 20 --lr 3e38 \
        --metrics run.jsonl
    jq -es 'map(.step) == [range(1; 12)] and (.[1:] | all(.skipped and .loss == null))' run.jsonl
    refused 1 'step 3 has a loss of' pentad-train "${LLAMA[@]}" --steps 3 --lr 3e38
}

@test "output replaces only earlier metrics, and only once there is a step" {
    cp --no-preserve=mode "$TEXT" precious
    refused 2 'holds no metrics' pentad-train "${LLAMA[@]}" --metrics precious
    refused 2 'exists already' pentad-train "${LLAMA[@]}" --gradients precious
    cmp precious "$TEXT"

    pentad-train "${LLAMA[@]}" --steps 3 --metrics run.jsonl
    jq '.vocab_size = 100' "$MODELS/llama.json" >small.json
    refused 2 'vocabulary' pentad-train "${LLAMA[@]}" --model small.json --metrics run.jsonl
    (($(wc -l <run.jsonl) == 3))
    pentad-train "${LLAMA[@]}" --metrics run.jsonl
    (($(wc -l <run.jsonl) == 2))
}
