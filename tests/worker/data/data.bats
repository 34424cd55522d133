#!/usr/bin/env bats
# Shards, mixtures and prefetching, through pentad-train.

load ../training

SMALL=(--model "$MODELS/llama.json" --seq 16 --batch 4)

# losses OPTION...
losses() {
    timeout 120 "${LAUNCHER[@]}" pentad-train "${SMALL[@]}" --steps 4 "$@" --metrics losses.jsonl >&2
    jq -c '[.loss, .eval_loss]' losses.jsonl
}

@test "a directory, a pattern and a shell's list of shards train as the whole file does" {
    mkdir parts
    split --number=11 --numeric-suffixes --additional-suffix=.txt "$TEXT" parts/
    cp -r parts held
    cp "$TEXT" held.txt
    whole=$(losses --data "$TEXT" --eval-data held.txt)
    [[ $(losses --data parts --eval-data 'held/*.txt') == "$whole" ]]
    [[ $(losses --data=parts/00.txt parts/*.txt --eval-data held/*.txt) == "$whole" ]]
}

@test "a mixture is introduced, and is the same on four ranks as on one" {
    head -c 161 "$TEXT" >a.txt
    tail -c 65 "$TEXT" >b.txt
    head -c 99 "$TEXT" >c.txt
    tail -c 50 "$TEXT" >d.txt
    local mixture=(--data a.txt@3 --data b.txt@1 --eval-data d.txt --eval-data c.txt)
    losses "${mixture[@]}" 2>notices
    mv losses.jsonl one.jsonl
    grep -F '4 steps of 4 x 16 tokens, from a mixture of 2 sources:' notices
    grep -F '75% from a.txt: 1.2 epochs of its 161 tokens of text data, read as bytes' notices
    grep -F '25% from b.txt: 1 epochs of its 65 tokens' notices
    LAUNCHER=(pentad run -n 4 --layout 'dp=2,pp=2' --)
    losses "${mixture[@]}"
    same_metrics losses.jsonl one.jsonl 1e-4
}

@test "a bad token ends the step that uses it, and no earlier one" {
    jq '.vocab_size = 128' "$MODELS/llama.json" >ascii.json
    printf '%0260d\377%099d' 0 0 >late.txt
    local options=("${SMALL[@]}" --model ascii.json --data late.txt --no-shuffle --metrics m.jsonl)
    pentad-train "${options[@]}" --steps 4
    refused 2 'late.txt: the byte at position 260 is 255' pentad-train "${options[@]}" --steps 5
    [[ $(jq -s 'last.step' m.jsonl) == 4 ]]
}

@test "a file that is held out is not trained on, under any name" {
    mkdir data
    local name
    for name in data/train data/val; do
        cp "$FIXTURES/documents.bin" "$name.bin"
        cp "$FIXTURES/documents.idx" "$name.idx"
    done
    ln -s data link
    ln data/val.bin data/val.idx .
    alone=$(losses --data data/train --eval-data data/val.bin)
    for name in "$PWD/data/../data/val" link/val.idx val.bin; do
        [[ $(losses --data data --eval-data "$name" 2>notices) == "$alone" ]]
        grep -F 'data/val.bin is in --eval-data, so it is left out of training' notices
    done
    mv losses.jsonl one.jsonl
    LAUNCHER=(pentad run -n 2 --layout dp=2 --)
    losses --data link/val@9 --data data@1 --eval-data val
    same_metrics losses.jsonl one.jsonl 1e-4
    refused 2 'leaves nothing to train on' \
        pentad-train "${SMALL[@]}" --data "$TEXT" --eval-data "$FIXTURES/./text.txt"
}

@test "text is read as bytes only by a model that has no other tokens" {
    local options=(--seq 16 --batch 1 --steps 1)
    jq '.vocab_size = 1000' "$MODELS/llama.json" >wide.json
    pentad-train "${options[@]}" --model wide.json --data "$TEXT" --export bytes
    pentad-train "${options[@]}" --model bytes --data "$TEXT"
    pentad-train "${options[@]}" --model wide.json --data "$FIXTURES/documents" --export tokens \
        --checkpoint saves
    refused 2 'saves/step-00000001 has weights for 1000 tokens' \
        pentad-train "${options[@]}" --model wide.json --data "$TEXT" --resume-from saves
    refused 2 'has weights for 1000 tokens' pentad-train "${options[@]}" --model tokens --data "$TEXT"
    mkdir pretrained
    cp bytes/{config.json,model.safetensors} pretrained
    options+=(--model pretrained --data "$TEXT")
    refused 2 'has weights for 1000 tokens but no tokenizer.json' pentad-train "${options[@]}"
    touch pretrained/tokenizer.model
    refused 2 'has a tokenizer.model but no tokenizer.json' pentad-train "${options[@]}"
}
