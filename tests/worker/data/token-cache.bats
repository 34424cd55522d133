#!/usr/bin/env bats
# pentad-train's own runs of pentad-tokenize, and their cache.
# shellcheck disable=SC2016,SC2034 # other shells expand the quotes, and `losses` reads LAUNCHER

load ../training
load tokenizer

# eventually COMMAND...
eventually() {
    local try
    for ((try = 0; try < 1200; try++)); do
        ! "$@" || return 0
        sleep 0.1
    done
    false
}

has_ended() {
    [[ ! -e /proc/$1 || $(cut -d' ' -f3 "/proc/$1/stat") == Z ]]
}

# A PATH whose python3 notes each of its runs, and waits for the file `go`.
with_held_python() {
    with_python 'echo $$ >>runs; for _ in $(seq 1200); do [ -e go ] && break; sleep 0.1; done'
}

@test "a mixture of every form of text trains as its tokens do, on two ranks as on one" {
    make_model model
    mkdir data
    gzip <two.jsonl >data/part2.json.gz
    printf 'b b é\r\n' | iconv -t UTF-16 >data/part10.txt
    echo '{"rows": 3}' >data/info.json
    echo 'b a b a é' >data/held.txt
    echo 'é é a b b' >-other.txt
    pentad-tokenize -t model -o data-tokens data/part2.json.gz data/part10.txt
    pentad-tokenize -t model -o held data/held.txt
    pentad-tokenize -t model -o other ./-other.txt
    expected=$(losses --document-mask --data data-tokens@1 --data other@2 --eval-data held)
    LAUNCHER=(pentad run -n 2 --layout dp=2 --)
    [[ $(losses --document-mask --data data@1 --data '*.txt@2' --eval-data data/held.txt \
        2>notices) == "$expected" ]]
    [[ $(grep -c 'tokenizing ' notices) == 3 ]]
}

@test "a change to the text or the tokenizer makes new tokens, and a change of shape does not" {
    make_model model
    echo 'a b a b a' >text.txt
    first=$(losses --data text.txt)
    cp -p text.txt dated
    echo 'a b a a a' >text.txt
    touch -r dated text.txt
    second=$(losses --data text.txt)
    edit model/tokenizer.json '.model.vocab += {a: 2, b: 1}'
    third=$(losses --data text.txt)
    edit model/config.json '.eos_token_id = 5'
    losses --data text.txt
    [[ $first != "$second" && $second != "$third" ]]
    edit model/config.json '.rms_norm_eps = 0.001'
    PATH=$(without_python) losses --data text.txt
    [[ $(find .pentad-tokens -mindepth 1 -maxdepth 1 | wc -l) == 4 ]]
    rm .pentad-tokens/*/tokens.idx
    losses --data text.txt
}

@test "where the tool cannot run, the refusal has a command that works" {
    make_model model
    mkdir many
    tee "it's here.txt" many/{1..60}.txt <<<'a b a'
    local data command
    for data in "it's here.txt" many; do
        PATH=$(without_python) refused 2 "cannot tokenize $data: No module named .*pip install" \
            pentad-train --model model --data "$data" --seq 2
        command=$(sed -n 's/.*; or run `\(.*\)` yourself.*/\1/p' refused.out)
        eval "$command"
    done
    [[ $(stat -c %s "it's here.bin" 1.bin | xargs) == "8 480" ]]
}

@test "the cache goes elsewhere if it cannot be beside the text" {
    make_model model
    mkdir data home
    mv two.jsonl data
    touch data/.pentad-tokens .pentad-tokens
    losses --data data
    PENTAD_CACHE=chosen losses --data data
    ls home/.pentad-tokens/*/tokens.bin chosen/*/tokens.bin
    HOME=/dev/null refused 2 'set PENTAD_CACHE .*pentad-tokenize -t model -o two.bin data/two.jsonl' \
        pentad-train --model model --data data --seq 2
}

@test "a node that does not see rank 0's cache makes its own" {
    make_model model
    expected=$(losses --data two.jsonl)
    LAUNCHER=(pentad run -n 2 --layout dp=2 -- sh -c 'PENTAD_CACHE=node$RANK exec "$@"' -)
    [[ $(losses --data two.jsonl) == "$expected" ]]
    cmp node{0,1}/*/tokens.bin
}

@test "a second job waits for the first, and neither counts as stalled" {
    make_model model
    PATH=$(with_held_python)
    losses --data two.jsonl >first 3>&- &
    local first=$!
    eventually test -s runs
    LAUNCHER=(pentad run -n 2 --layout 'dp=2,timeout=10' --)
    losses --data two.jsonl --stall-timeout 10 >second 2>notices 3>&- &
    eventually grep -q 'waiting for another job' notices
    sleep 12
    touch go
    wait "$first"
    wait $!
    cmp first second
    [[ $(wc -l <runs) == 1 ]]
}

@test "a job that is stopped or killed takes the tool along, and the next one sweeps up" {
    make_model model
    PATH=$(with_held_python)
    local signal
    for signal in TERM KILL; do
        rm -f runs
        pentad-train --model model --data two.jsonl --seq 2 --checkpoint saves 3>&- &
        eventually test -s runs
        kill "-$signal" $!
        eventually has_ended $!
        eventually has_ended "$(<runs)"
        [[ ! $(find .pentad-tokens -name tokens.bin) ]]
    done
    touch go
    losses --data two.jsonl
    [[ $(find .pentad-tokens -mindepth 1 -maxdepth 1 | wc -l) == 1 ]]
}

@test "text that changes while it is tokenized leaves no entry" {
    make_model model
    echo 'a b a b' >text.txt
    PATH=$(with_python 'echo b b b b >text.txt') refused 2 'changed meanwhile' \
        pentad-train --model model --data text.txt --seq 2
    [[ ! $(find .pentad-tokens -name tokens.bin) ]]
}

@test "a dry run and a dense model's benchmark tokenize nothing" {
    make_model model
    local mode
    for mode in --dry-run --benchmark; do
        run -0 pentad-train "$mode" --backend cpu --model model --data two.jsonl --seq 2 --batch 1
        [[ $output == *'training will tokenize two.jsonl'* && ! -e .pentad-tokens ]]
    done
    refused 2 'cannot open absent.txt' pentad-train --dry-run --backend cpu --model model \
        --data absent.txt
}

@test "a run that is resumed with a bare config keeps the checkpoint's tokenizer" {
    make_model model
    cp model/config.json bare.json
    expected=$(losses --data two.jsonl | tail -n 1)
    losses --data two.jsonl --steps 1 --checkpoint saves
    LAUNCHER=(pentad run -n 2 --layout dp=2 --)
    [[ $(PATH=$(without_python) losses --data two.jsonl --model bare.json --resume-from saves) == "$expected" ]]
}
