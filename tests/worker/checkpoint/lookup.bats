# A rank reads only its own part of a large checkpoint's index.

load checkpoint

setup_file() {
    jq -n '{model_type: "llama", hidden_size: 4096, intermediate_size: 14336, vocab_size: 32000,
            num_hidden_layers: 8, num_attention_heads: 32, num_key_value_heads: 8}' \
        >"$BATS_FILE_TMPDIR/model.json"
}

# resume_bytes save|load LAYOUT RANK [SAVED_LAYOUT]: in a directory that is named after the layout.
resume_bytes() {
    mkdir -p "$2"
    "$PENTAD_BUILDDIR/tests/bench/resume-bytes" "$1" "$2" "$BATS_FILE_TMPDIR/model.json" "${@:2}"
}

@test "a rank of 20,480 reads less than one of 2,048, and little but its own state" {
    for dp in 256 2560; do
        resume_bytes save tp=8,dp=$dp,shard=8 1234 tp=8,dp=$dp,shard=8
        resume_bytes load tp=8,dp=$dp,shard=8 1234
    done | tee bytes.json
    jq -es '.[1].read < .[0].read and .[1].index > 8 * .[0].index and all(.read - .state < 4e5)' \
        bytes.json
}

@test "so it does after the job has lost a replica, or changed its tp" {
    resume_bytes save tp=8,dp=255 1234 tp=8,dp=256
    resume_bytes load tp=8,dp=255 1234 | jq -e '.read < 3 * .state'
    resume_bytes save tp=4,dp=1024 4095 tp=8,dp=512
    resume_bytes load tp=4,dp=1024 4095 | jq -e '.read < 5 * .state'
}

@test "a damaged lookup file costs only time, and a damaged page of the index is found" {
    local layout=tp=8,dp=512 size
    resume_bytes save $layout 0 $layout
    cp $layout/lookup.bin sound
    size=$(stat -c %s sound)
    for damage in "flip $layout/lookup.bin 0" "truncate -s $((size / 2)) $layout/lookup.bin" \
        "dd if=/dev/zero of=$layout/lookup.bin bs=1 seek=$((size - 9600)) count=9600 conv=notrunc" \
        "rm $layout/lookup.bin"; do
        cp sound $layout/lookup.bin
        $damage
        resume_bytes load $layout 0 | jq -e '.read > .state + .index'
    done
    cp sound $layout/lookup.bin
    flip $layout/index.bin 9
    run -1 resume_bytes load $layout 0
    [[ $output == *"index.bin fails its checksum"* ]]
}

@test "the worker saves a lookup file with a large index, and resumes and exports through it" {
    jq '.num_hidden_layers = 200' "$MODELS/llama.json" >deep.json
    local options=(--model deep.json --data "$TEXT" --seq 8 --batch 1)
    alone "${options[@]}" --steps 1 --checkpoint c --metrics parts.jsonl
    [[ -s c/step-00000001/lookup.bin ]]
    alone "${options[@]}" --steps 2 --checkpoint c --metrics parts.jsonl
    alone --checkpoint c --export parts
    alone "${options[@]}" --steps 2 --no-save --metrics whole.jsonl --export whole
    identical parts.jsonl whole.jsonl
    cmp parts/model.safetensors whole/model.safetensors
}
