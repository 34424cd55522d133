# shellcheck shell=bash
# A tokenizer of four words and three special tokens, and a model that has it.

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    [[ ! -x $PENTAD_BUILDDIR/tokenizers/bin/python3 ]] || PATH=$PENTAD_BUILDDIR/tokenizers/bin:$PATH
    python3 -c 'import tokenizers' 2>/dev/null || skip "no Python with tokenizers"
    export HOME=$PWD/home
    unset PENTAD_CACHE
    jq -n '{"</s>": 4, "<s>": 5, "<|im_end|>": 6} as $special
        | {version: "1.0", pre_tokenizer: {type: "WhitespaceSplit"},
        truncation: {max_length: 2, strategy: "LongestFirst", stride: 0},
        added_tokens: [$special | to_entries[] | {id: .value, content: .key, special: true,
            single_word: false, lstrip: false, rstrip: false, normalized: false}],
        model: {type: "WordLevel", unk_token: "?", vocab: ({"?": 0, a: 1, b: 2, "é": 3} + $special)}}
    ' >tokenizer.json
    printf '%s\n' '{"text": "a b a"}' '{"text": ""}' '' '{"id": 7, "text": "\u00e9 b"}' >two.jsonl
}

# edit FILE FILTER
edit() {
    jq "$2" "$1" >edited && mv edited "$1"
}

# make_model DIRECTORY
make_model() {
    mkdir "$1"
    cp "$FIXTURES"/qwen3/{config.json,model.safetensors} tokenizer.json "$1"
}

# losses OPTION...: of the model in `model`.
losses() {
    local metrics
    metrics=$(mktemp -u "$BATS_TEST_TMPDIR/metrics-XXXXXX")
    timeout 120 "${LAUNCHER[@]}" pentad-train --model model --seq 2 --batch 2 --steps 2 "$@" \
        --metrics "$metrics" >&2 || return
    jq -c '[.loss, .eval_loss] | map(values * 1000 | round)' "$metrics"
}

# with_python COMMAND: a PATH whose python3 runs this first.
with_python() {
    local directory
    directory=$(mktemp -d "$BATS_TEST_TMPDIR/python-XXXXXX")
    printf '#!/bin/sh\n%s\nexec "%s" "$@"\n' "$1" "$(command -v python3)" >"$directory/python3"
    chmod +x "$directory/python3"
    echo "$directory:$PATH"
}

# A PATH whose python3 has no packages.
without_python() {
    with_python 'set -- -I -S "$@"'
}
