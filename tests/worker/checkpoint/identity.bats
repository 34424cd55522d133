# A checkpoint knows its run, and a run reads its model once.
# shellcheck disable=SC2030,SC2031,SC2154 # bats sets output

load checkpoint

SMALL=(--data "$TEXT" --seq 24 --batch 4)

teardown() {
    [[ -z ${job-} ]] || kill "$job" 2>/dev/null || true
}

copy_model() {
    cp -r --no-preserve=mode "$FIXTURES/llama-tied" "$1"
    echo '{"top_k": 7}' >"$1/generation_config.json"
}

# untouched PATTERN OPTION...: refused, with `c` as it was and nothing exported.
untouched() {
    fingerprint c >before
    refused 2 "$1" pentad-train --checkpoint c --export refused "${@:2}"
    fingerprint c | diff before -
    [[ ! -e refused ]]
}

@test "editing or moving the model during a run changes nothing" {
    copy_model model
    alone --model model "${SMALL[@]}" --steps 2 --export calm
    hold 1 "" --model model "${SMALL[@]}" --steps 2 --checkpoint c --export out
    jq '.rms_norm_eps = 0.5' "$FIXTURES/llama-tied/config.json" >model/config.json
    mv model moved && rm moved/generation_config.json
    release 0
    alone --checkpoint c --export stored
    diff -r -x pentad-export.json calm out
    diff -r out stored
    cp "$FIXTURES/llama-tied/config.json" moved && echo edited >moved/chat_template.jinja
    cp -r c more
    run -0 alone --model moved "${SMALL[@]}" --steps 3 --checkpoint more --export later
    [[ $output == *"tokenizer's files"*'have changed'* && $(<later/chat_template.jinja) == edited ]]
    cmp {calm,later}/generation_config.json
    flip c/step-00000002/generation_config.json 3
    refused 2 'holds no sound checkpoint' pentad-train --checkpoint c --export damaged
}

@test "other starting weights of the same shape are refused" {
    copy_model model && copy_model other
    flip other/model.safetensors $(($(stat -c %s other/model.safetensors) - 4003))
    alone --model model "${SMALL[@]}" --steps 1 --checkpoint c --export out
    untouched 'began with other weights' --model other "${SMALL[@]}" --steps 2
    untouched 'began with other weights' --model out "${SMALL[@]}" --steps 1
    untouched 'began with other weights' --model other "${SMALL[@]}" --steps 2 --resume-from 1
    untouched 'did not begin with the weights' --model other
    untouched 'starts from scratch' --model model/config.json "${SMALL[@]}" --steps 2
    mv model moved && cp -r other model
    untouched 'began with other weights' --model model "${SMALL[@]}" --steps 2

    cp other/model.safetensors out && touch -d tomorrow out/model.safetensors
    untouched 'began with other weights' --model out --export out "${SMALL[@]}" --steps 2

    copy_model copy
    alone --model copy "${SMALL[@]}" --steps 2 --checkpoint c
    cp copy/config.json bare.json
    alone --model bare.json "${SMALL[@]}" --steps 3 --checkpoint c --resume-from 2 --export bare
    cmp bare/generation_config.json copy/generation_config.json
    rm -r c
    alone --model bare.json "${SMALL[@]}" --steps 1 --checkpoint c
    untouched 'began with random weights' --model copy "${SMALL[@]}" --steps 2
}

@test "the weights have one digest on any number of ranks" {
    need_ranks
    copy_model model && copy_model copy
    on 3 dp=3 --model model --data "$TEXT" --seq 24 --batch 3 --steps 1 --checkpoint c
    alone --model copy --data "$TEXT" --steps 2 --checkpoint c
}

@test "a config whose mathematics differs is refused, unless --resume-from asks for it" {
    jq '.rope_theta = 10000' "$MODELS/llama.json" >a.json
    jq '.rope_theta = 500000' a.json >b.json
    jq '.initializer_range = 0.5 | .use_cache = false' a.json >same.json
    alone --model a.json "${SMALL[@]}" --steps 4 --checkpoint c
    untouched 'differs in rope_theta \(10000 then, 500000 now\)' --model b.json "${SMALL[@]}" --steps 5
    untouched 'differs in rope_theta' --model b.json
    alone --model same.json "${SMALL[@]}" --steps 5 --checkpoint c
    run -0 alone --model b.json "${SMALL[@]}" --steps 6 --checkpoint c --resume-from 5 --export out
    [[ $output == *'has changed in rope_theta'* ]]
    jq -e '.rope_theta == 500000' out/config.json
}

@test "settings that are left out keep their values, and those that differ are announced" {
    local base=(--model "$MODELS/mixtral.json" --data "$TEXT")
    local settings=(--seq 16 --batch 3 --seed 9007199254740993 --no-shuffle --lr 0.012345678901234567
        --lr-schedule cosine --warmup 1 --decay-steps 5 --min-lr 1e-3 --beta1 0.8 --beta2 0.7
        --eps 1e-4 --weight-decay 0.5 --clip 0 --aux-loss 0.3)
    alone "${base[@]}" "${settings[@]}" --steps 5 --metrics whole.jsonl
    alone "${base[@]}" "${settings[@]}" --steps 2 --metrics m.jsonl --checkpoint c
    run -0 alone "${base[@]}" --steps 5 --metrics m.jsonl --checkpoint c
    [[ $output == *'records: --seq 16 --batch 3 --seed 9007199254740993 --no-shuffle --lr 0.0123'* ]]
    [[ $output != *changed* ]]
    identical m.jsonl whole.jsonl
    run -0 alone "${base[@]}" --steps 6 --checkpoint c --beta1 0.5 --no-shuffle=default --clip default
    [[ $output == *'--no-shuffle has changed from on to default'*'--beta1 has changed from 0.8 to 0.5'* ]]
    [[ $output == *'--clip has changed from 0 to 1'* ]]
    untouched '--min-lr 0.001 is above --lr 0.0001' "${base[@]}" --steps 7 --lr 1e-4
    need_ranks
    run -0 on 2 dp=2,batch=4 "${base[@]}" --steps 7 --checkpoint c
    [[ $output == *'4 x 16 tokens'*'the batch size has changed from 3 to 4'* ]]
}

@test "an export is never of other steps or settings than were asked for" {
    alone "${TINY[@]}" --steps 3 --checkpoint c
    untouched 'is past the 2 steps' "${TINY[@]}" --steps 2
    untouched '--lr was 0.001 and is now 0.01, but all 3 steps are done' "${TINY[@]}" --steps 3 --lr 1e-2
    tac "$TEXT" >other.txt
    untouched 'the data set has changed, but' "${TINY[@]/"$TEXT"/other.txt}" --steps 3
    cp --no-preserve=mode "$TEXT" edited.txt && poke edited.txt 100 '~'
    untouched 'the data set has changed, but' "${TINY[@]/"$TEXT"/edited.txt}" --steps 3
    untouched 'is not of --steps 2' --steps 2
    untouched '--lr was 0.001 and is now 0.01; leave' --lr 1e-2
    alone "${TINY[@]}" --steps 3 --checkpoint c --keep 5 --export out
    alone "${TINY[@]}" --steps 8 --checkpoint c --lr-schedule cosine --checkpoint-every 2
    rm -r c/step-00000008
    untouched 'length has changed from 8 to 6 steps' "${TINY[@]}" --steps 6
}

@test "without --steps a run ends after one pass, whatever the batch, seq and data have been" {
    head -c 1281 "$TEXT" >text.txt
    local options=(--model "$MODELS/llama.json" --seq 32 --no-shuffle)
    alone "${options[@]}" --data text.txt --checkpoint c --batch 2 --steps 10
    cp -r c shorter && cp -r c other
    run -0 alone "${options[@]}" --data text.txt --checkpoint c --batch 4
    [[ $output == *'15 steps of 4 x 32 tokens are 1 epochs'* ]]
    jq -e '.samples == 40' c/step-00000015/manifest.json
    alone "${options[@]}" --data text.txt --checkpoint shorter --batch 4 --seq 16
    jq -e '.samples == 80' shorter/step-00000020/manifest.json
    tail -c 257 "$TEXT" >other.txt
    alone "${options[@]}" --data other.txt --checkpoint other --steps 11
    alone "${options[@]}" --data other.txt --checkpoint other
    [[ $(saved other) == '10 11 14' ]]
    # A repair in the middle of a pass does not lengthen it.
    alone "${options[@]}" --data text.txt --checkpoint repaired --batch 4 --checkpoint-every 5
    rm -r repaired/step-00000010 && poke text.txt 0 '~'
    alone "${options[@]}" --data text.txt --checkpoint repaired
    [[ $(saved repaired) == '5 10' ]]
}

@test "a shard that was held out is not trained on when --eval-data is left out" {
    mkdir data && cp "$TEXT" data/train.txt && tac "$TEXT" >data/val.txt
    local options=("${TINY[@]/"$TEXT"/data}")
    alone "${options[@]}" --steps 1 --checkpoint c --eval-data data/val.txt
    untouched 'give --eval-data again' "${options[@]}" --steps 2
}

@test "a run of format 1 goes on with the same losses, and loses nothing" {
    cp -r --no-preserve=mode "$FIXTURES/run-1" run && cd run && touch c/lock
    local options=(--model c/step-00000002/config.json --data "$TEXT" --lr 1e-2 --checkpoint c)
    fingerprint c/step-* >released
    alone --checkpoint c --export stored
    cmp stored/model.safetensors out/model.safetensors
    untouched 'began with random weights' --model stored --export stored --data "$TEXT"
    alone "${options[@]}" --steps 7 --checkpoint-every 1 --keep 1 --metrics m.jsonl --export out
    alone "${options[@]}" --steps 10 --metrics m.jsonl --export out
    same_metrics m.jsonl expected.jsonl 1e-4
    [[ $(saved c) == '2 4 5 10' && $(echo out*) == 'out out.set-aside-1' ]]
    fingerprint c/step-0000000* | diff released -
    diff -r out.set-aside-1 "$FIXTURES/run-1/out"
    untouched 'began with random weights' --model stored --data "$TEXT" --resume-from 5
}

@test "a saved head that differs from the tied embedding is kept, through a checkpoint and an export" {
    local options=(--data "$TEXT" --seq 32 --batch 1 --no-shuffle --lr 1e-2)
    cp -r --no-preserve=mode "$FIXTURES/own-head" untied
    jq '.tie_word_embeddings = false' "$FIXTURES/own-head/config.json" >untied/config.json
    alone --model untied "${options[@]}" --steps 2 --metrics untied.jsonl --export expected
    alone --model "$FIXTURES/own-head" "${options[@]}" --steps 1 --checkpoint c --metrics m.jsonl
    alone --model "$FIXTURES/own-head" "${options[@]}" --steps 2 --checkpoint c --metrics m.jsonl --export out
    identical m.jsonl untied.jsonl
    diff -r -x pentad-export.json out expected
}
