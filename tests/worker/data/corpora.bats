#!/usr/bin/env bats
# Corpora as they are published, and large enough for pentad-tokenize to use several cores.

load ../training
load tokenizer

# publish: two.jsonl as data/part2.parquet, and as data/part10.jsonl.zst in two frames.
publish() {
    python3 -c 'import pyarrow, zstandard' 2>/dev/null || skip "no Python with pyarrow and zstandard"
    mkdir data
    python3 - <<'END'
import pyarrow.json, pyarrow.parquet, zstandard
pyarrow.parquet.write_table(pyarrow.json.read_json("two.jsonl"), "data/part2.parquet", 2)
frames = zstandard.compress(b'{"text": "b"}\n{"te'), zstandard.compress(b'xt": "b b"}\n')
open("data/part10.jsonl.zst", "wb").write(b"".join(frames))
END
    echo '{"rows": 3}' >data/dataset_info.json
}

# rejects MESSAGE ARGUMENT...
rejects() {
    run -2 pentad-tokenize -t . -o new "${@:2}"
    [[ $output == "pentad-tokenize: "$1 && ${#lines[@]} == 1 && ! $(find . -name '*new*') ]]
}

@test "a directory of Parquet and zstd is read in order, by pentad-train too" {
    publish
    pentad-tokenize -t . -o out data
    [[ $(od -An -v -tu2 out.bin | xargs) == "1 2 1 4 3 2 4 2 4 2 2 4" ]]
    make_model model
    losses --data data
    cmp out.bin data/.pentad-tokens/*/tokens.bin
    refused 2 'is Parquet, and the model has no tokenizer.json' \
        pentad-train --model "$MODELS/llama.json" --data data/part2.parquet
}

@test "a file that was cut short, or lacks the column, is refused" {
    publish
    head -c -3 data/part10.jsonl.zst >cut.jsonl.zst
    head -c -3 data/part2.parquet >cut.parquet
    printf '[{"text": "a"},\n{"text": "b"}' >cut.json
    rejects 'cut.jsonl.zst is damaged: *; copy it again' cut.jsonl.zst
    rejects 'cut.parquet is damaged: *; copy it again' cut.parquet
    rejects 'cut.json, line 2: not JSON *' cut.json
    rejects "data/part2.parquet, row 1: no string under 'body'*here: 'text'*" --field body data
}

@test "all cores give the files that one gives, and name the line of a bad record" {
    jq -nc 'range(30000) | {text: ("a " * (. % 7) + "b" + " é" * (. % 11))}' >many.jsonl
    jq -cs . many.jsonl >array.json
    taskset -c "$(taskset -pc $$ | grep -o '[0-9]*$')" pentad-tokenize -t . -o one many.jsonl
    pentad-tokenize -t . -o all array.json
    cmp one.bin all.bin
    cmp one.idx all.idx
    echo '{"text": 1}' >>many.jsonl
    rejects 'many.jsonl, line 30001: no string *' many.jsonl
}
