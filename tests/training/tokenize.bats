#!/usr/bin/env bats
# pentad-tokenize, with a tokenizer of five words.

load training

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    [[ ! -x $PENTAD_BUILDDIR/tokenizers/bin/python3 ]] || PATH=$PENTAD_BUILDDIR/tokenizers/bin:$PATH
    python3 -c 'import tokenizers' 2>/dev/null || skip "no Python with tokenizers"
    jq -n '{version: "1.0", pre_tokenizer: {type: "WhitespaceSplit"},
        truncation: {max_length: 2, strategy: "LongestFirst", stride: 0},
        model: {type: "WordLevel", unk_token: "?", vocab: {"?": 0, a: 1, b: 2, "é": 3, "</s>": 4}}}
    ' >tokenizer.json
    printf '%s\n' '{"text": "a b a"}' '{"text": ""}' '' '{"id": 7, "text": "\u00e9 b"}' >two.jsonl
}

# tokens WIDTH ARGUMENT...: on one line.
tokens() {
    pentad-tokenize --tokenizer . --output out --force "${@:2}" >&2
    od -An -v "-tu$1" out.bin | xargs
}

# rejects MESSAGE ARGUMENT...
rejects() {
    run -2 pentad-tokenize --tokenizer . --output new "${@:2}"
    [[ $output == "pentad-tokenize: "*"$1"* && ${#lines[@]} == 1 ]]
    [[ ! $(find . -name '*new*') ]]
}

@test "JSON Lines, text, gzip and standard input become documents that pentad-train reads" {
    printf '\xef\xbb\xbfb\r\né' >one.txt
    gzip --keep two.jsonl
    [[ $(tokens 2 --format jsonl - <two.jsonl.gz) == "1 2 1 4 3 2 4" ]]
    [[ $(tokens 2 one.txt two.jsonl.gz) == "2 3 4 1 2 1 4 3 2 4" ]]
    # The counts, the lengths, and then the offsets and the documents' bounds.
    [[ $(od -An -v -j18 -tu4 out.idx | xargs) == "3 0 4 0 3 4 3 0 0 6 0 14 0 0 0 1 0 2 0 3 0" ]]
    run -0 pentad-train --model "$MODELS/llama.json" --data out --seq 4 --batch 2
    [[ $output == *"10 tokens of Megatron data"* ]]
}

@test "--document-mask keeps the documents apart" {
    local order
    printf '%s\n' '{"text": "a b a"}' '{"text": "a é"}' '{"text": "a"}' '{"text": "a"}' >one.jsonl
    printf '%s\n' '{"text": "a b a"}' '{"text": "a"}' '{"text": "a é"}' '{"text": "a"}' >other.jsonl
    # In either order, the first 9 tokens are the same documents, with the same targets.
    for order in one other; do
        pentad-tokenize --tokenizer . --output "$order" "$order.jsonl"
        TEXT=$order train "$order-run" 1 "" --model "$FIXTURES/qwen3" --seq 9 --batch 1 --document-mask
    done
    same_mathematics one-run other-run
}

@test "a long text stays one document, and a large vocabulary takes 32 bits" {
    jq '.model.vocab.end = 65536' tokenizer.json >large.json
    echo '{"eos_token": {"content": "end"}}' >tokenizer_config.json
    yes 'a b' | head -n 40000 >long.txt
    [[ $(tokens 4 --tokenizer large.json long.txt) == "$(yes '1 2' | head -n 40000 | xargs) 65536" ]]
}

@test "a bad line is named and leaves no output, unless it may be skipped" {
    printf '%s\n' '{"text": "a"}' '{"text": "a' '{"body": "b"}' '[]' $'{"text": "\xe9"}' >bad.jsonl
    rejects 'bad.jsonl, line 2: not JSON' bad.jsonl
    rejects "line 1: no string under 'body'; name the key with --field (strings here: 'text')" \
        --field body bad.jsonl
    rejects 'bad.jsonl, line 5: character 11 of the text is not UTF-8' --format text bad.jsonl
    [[ $(tokens 2 --skip-bad bad.jsonl 2>notices) == "1 4" ]]
    grep 'bad lines skipped: 4' notices
}

@test "other mistakes are named, and earlier output is kept" {
    gzip <two.jsonl | head -c 40 >cut.jsonl.gz
    rejects 'cut.jsonl.gz is damaged' two.jsonl cut.jsonl.gz
    rejects 'cannot read absent.txt' two.jsonl absent.txt
    rejects 'give --format' -
    rejects 'line 1 reaches the limit of 134217728 characters' --format text /dev/zero
    rejects 'the input holds no text' --format text - </dev/null
    rejects 'the tokenizer has no token <end>' --eod '<end>' two.jsonl
    rejects 'cannot load the tokenizer two.jsonl' --tokenizer two.jsonl two.jsonl
    echo precious >old.bin
    rejects 'old.bin exists already' --output old two.jsonl
    rejects 'is damaged' --output old --force cut.jsonl.gz
    [[ $(<old.bin) == precious ]]
}
