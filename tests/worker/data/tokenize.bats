#!/usr/bin/env bats
# pentad-tokenize, and the record that it leaves of the tokenizer.

load ../training
load tokenizer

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
    [[ $(od -An -v -j18 -N84 -tu4 out.idx | xargs) == "3 0 4 0 3 4 3 0 0 6 0 14 0 0 0 1 0 2 0 3 0" ]]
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
    rejects 'cannot read absent?]0;x?.txt' two.jsonl $'absent\e]0;x\a.txt'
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

@test "a document starts with BOS where the post-processor or the config says so" {
    echo '{"bos_token": "<s>", "add_bos_token": true}' >tokenizer_config.json
    [[ $(tokens 2 two.jsonl) == "5 1 2 1 4 5 3 2 4" ]]
    rm tokenizer_config.json
    # shellcheck disable=SC2016 # jq's variable
    edit tokenizer.json '[{SpecialToken: {id: "<s>", type_id: 0}}, {Sequence: {id: "A", type_id: 0}}] as $t
        | .post_processor = {type: "TemplateProcessing", single: $t, pair: $t,
            special_tokens: {"<s>": {id: "<s>", ids: [5], tokens: ["<s>"]}}}'
    echo '{"text": "<s>b</s>"}' >spelled.txt
    [[ $(tokens 2 two.jsonl spelled.txt) == "5 1 2 1 4 5 3 2 4 5 2 4" ]]
}

@test "a document ends as in pre-training, and not as a turn does" {
    echo a >a.txt
    echo '{"eos_token": "<|im_end|>"}' >tokenizer_config.json
    echo '{"eos_token_id": [6, 5]}' >config.json
    [[ $(tokens 2 a.txt) == "1 5" ]]
    echo '{"eos_token_id": 6}' >config.json
    [[ $(tokens 2 a.txt) == "1 4" ]]
}

@test "a special token that the text spells out is that token, unless it is to stay text" {
    printf 'a\n</s>\nb\n</s>\n' >stories.txt
    [[ $(tokens 2 stories.txt 2>notices) == "1 4 2 4" ]]
    grep -F 'spells out: 2 (</s> 2)' notices
    echo 'a</s>b' >crawl.txt
    [[ $(tokens 2 --split-special-tokens crawl.txt) == "0 4" ]]
}

@test "a long text gains no space where it is cut" {
    edit tokenizer.json '.model.vocab += {"▁": 7, "\n": 8} | .normalizer = {type: "Prepend", prepend: "▁"}
        | .pre_tokenizer = {type: "Split", pattern: {Regex: "."}, behavior: "Isolated", invert: false}'
    yes a | head -n 40000 >long.txt
    [[ $(tokens 2 long.txt) == "$(sed 's/a/1 8/' <(echo 7) long.txt <(echo 4) | xargs)" ]]
}

@test "another model's tokens are refused, and a sibling's are not" {
    local options=(--seq 4 --batch 1 --steps 1 --data own) change
    pentad-tokenize -t . -o own two.jsonl
    make_model model
    edit model/tokenizer.json '.added_tokens[-1].content = "<think>" | .model.vocab["\u0000"] = 7'
    pentad-train --model model "${options[@]}"
    for change in '.added_tokens[0].content = "<eos>"' '.model.vocab += {a: 2, b: 1}'; do
        jq "$change" tokenizer.json >model/tokenizer.json
        refused 2 "own.bin was made with the tokenizer of $PWD, whose tokens are not" \
            pentad-train --model model/config.json "${options[@]}"
    done
    pentad-tokenize -t model -o other two.jsonl
    options+=(--model "$MODELS/llama.json")
    refused 2 'were made with different tokenizers' pentad-train "${options[@]}" --data other
    refused 2 'with text that is read as bytes' pentad-train "${options[@]}" --eval-data "$TEXT"
}

@test "pentad-train tokenizes text for a model with a tokenizer, once" {
    make_model model
    mkdir data
    cp two.jsonl data/lines.txt
    pentad-tokenize -t model -o by-hand two.jsonl
    expected=$(losses --data by-hand)
    [[ $(losses --data data 2>notices) == "$expected" ]]
    grep -F 'data: 7 tokens in 2 documents, each ended by </s> (4)' notices
    [[ $(PATH=$(without_python) losses --data data/lines.txt) == "$expected" ]]
}
