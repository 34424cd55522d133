#!/usr/bin/env bats
# Token files as they are published, Megatron's weights, and --epochs.

load ../training
load chats

SMALL=(--model "$MODELS/llama.json" --seq 32 --batch 2)

setup() {
    cd "$BATS_TEST_TMPDIR" && make_tokens formats .
}

# losses OPTION...
losses() {
    timeout 120 pentad-train "${SMALL[@]}" --no-save --steps 3 "$@" --metrics m.jsonl >&2
    jq -c .loss m.jsonl
}

@test "every format trains as Megatron's does" {
    local expected data
    expected=$(losses --data whole)
    for data in flat.npy rows.npy described described/0.ds indexed pile pile/document \
        pile/document.idx 'pile/*'; do
        [[ $(losses --data "$data") == "$expected" ]]
    done
    [[ $(losses --data narrow.bin --token-type uint16) == "$expected" ]]
    [[ $(losses --data olmo --token-type uint32) == "$expected" ]]
    cp whole.bin pile/document.bin
    [[ $(losses --data pile) == "$expected" ]]
}

@test "a type that is missing, wrong or needless is refused" {
    local train=(pentad-train "${SMALL[@]}" --data)
    refused 2 'narrow.bin has neither .* --token-type uint16 or uint32' "${train[@]}" narrow.bin
    refused 2 'outside the .* check --token-type' "${train[@]}" narrow.bin --token-type uint32
    refused 2 'give --token-type uint32' "${train[@]}" olmo --token-type uint16
    refused 2 'has uint16 tokens, as the files beside it say' "${train[@]}" described --token-type uint32
    refused 2 'the data has none; leave it out' "${train[@]}" whole --token-type uint16
    refused 2 'takes uint16 or uint32' "${train[@]}" narrow.bin --token-type int8
    refused 2 'not an array of little-endian integers' "${train[@]}" floats.npy
}

@test "files that are incomplete are refused" {
    local train=(pentad-train "${SMALL[@]}" --data)
    refused 2 'one piece of a Megatron .bin, and --document-mask' "${train[@]}" pile --document-mask
    truncate -s -2 flat.npy described/0.ds
    rm pile/document-00001-of-00001.bin
    refused 2 'do not match its NumPy header' "${train[@]}" flat.npy
    refused 2 'has 3999 tokens, and its .metadata says 4000' "${train[@]}" described
    refused 2 'document.bin, in 1 pieces, is truncated' "${train[@]}" pile
}

@test "weights may come first, as in Megatron" {
    [[ $(losses --data 0.3 whole 0.7 "$TEXT") == "$(losses --data whole@0.3 --data "$TEXT@0.7")" ]]
    refused 2 '0.7 is not a weight above 0 with a path after it' \
        pentad-train "${SMALL[@]}" --data 0.3 whole 0.7
    refused 2 'pile is not a weight' pentad-train "${SMALL[@]}" --data 0.3 whole pile flat.npy
}

@test "--epochs sets the length of a run, and a resumed one keeps it" {
    local train=(pentad-train "${SMALL[@]}" --batch 62 --data whole --checkpoint saves)
    refused 2 '--epochs and --steps both' "${train[@]}" --epochs 2 --steps 1
    run -0 "${train[@]}" --epochs 2 --keep-every 1
    [[ $output == *'4 steps of 62 x 32 tokens are 2 epochs'* ]]
    run -0 "${train[@]}" --resume-from 3
    [[ $output == *'step 4/4'* ]]
    refused 2 'not the end of --epochs 3' pentad-train --checkpoint saves --export out --epochs 3
    run -0 "${train[@]}" --steps 5
    [[ $output == *'step 5/5'* ]]
}
