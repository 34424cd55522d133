# --export. tests/peers/load_export.py has transformers read the same.
# shellcheck disable=SC2154 # bats sets output

load checkpoint

# round_trip MODEL RANKS LAYOUT: our own import of the export has the loss that the run had next.
round_trip() {
    [[ -z $3 ]] || need_ranks
    local options=(--data "$TEXT" --seq 24 --batch 4 --lr 1e-2)
    on "$2" "$3" --model "$FIXTURES/$1" "${options[@]}" --steps 2 --export out --checkpoint c
    alone --checkpoint c --export stored
    diff -r out stored
    alone --model "$FIXTURES/$1" "${options[@]}" --steps 3 --metrics run.jsonl
    alone --model out "${options[@]}" --steps 1 --skip-batches 2 --metrics out.jsonl
    same_metrics out.jsonl <(jq -c 'select(.step == 3) | del(.step)' run.jsonl) 1e-4
    jq -e --slurpfile was "$FIXTURES/$1/config.json" \
        '. as $now | .rope_theta == ($was[0].rope_parameters | .full_attention // .).rope_theta and
        ($was[0] + {dtype: "float32", torch_dtype: "float32"}
         | if .rope_parameters.rope_type == "longrope" then
             .rope_parameters.factor = .max_position_embeddings / .original_max_position_embeddings
           else . end | to_entries
         | all(.value == null or .value == $now[.key]))' out/config.json
}

@test "llama" { round_trip llama 4 tp=2,dp=2,zero=3; }
@test "a tied head" { round_trip llama-tied 2 pp=2; }
@test "gpt2" { round_trip gpt2 4 tp=2,dp=2; }
@test "mixtral" { round_trip mixtral 2 dp=2,ep=2; }
@test "mistral" { round_trip mistral 1 ""; }
@test "qwen2" { round_trip qwen2 1 ""; }
@test "qwen3" { round_trip qwen3 1 ""; }
@test "qwen3-moe" { round_trip qwen3-moe-fused 1 ""; }
@test "deepseek-v3" { round_trip deepseek-v3 4 tp=2,pp=2,ep=2; }
@test "gpt-oss" { round_trip gpt-oss 4 tp=2,dp=2,ep=2,zero=3; }
@test "gemma3" { round_trip gemma3 2 pp=2; }
@test "phi3" { round_trip phi3 2 tp=2; }

@test "experts that are stored transposed move in long stretches, both ways" {
    strace -o /dev/null true || skip "needs strace, and leave to use ptrace"
    # More than is staged at a time, in rows that do not divide that.
    jq '.hidden_size = 600 | .intermediate_size = 1500 | .num_local_experts = 2 |
        .num_hidden_layers = 1 | del(.layer_types)' "$FIXTURES/gpt-oss/config.json" >wide.json
    local options=(--data "$TEXT" --seq 2 --batch 1 --steps 1 --lr 0) log
    strace -o writes -e trace=pwrite64 pentad-train --model wide.json "${options[@]}" --export first
    strace -o reads -e trace=pread64 pentad-train --model first "${options[@]}" --export second
    cmp first/model.safetensors second/model.safetensors
    for log in writes reads; do
        (($(grep -c ' = 4$' $log) < 10 && $(wc -l <$log) < 6000))
    done
}

@test "a large model has shards and an index, and its state several blocks" {
    need_ranks
    # The embedding is more than one shard, and more than is read from a checkpoint at a time.
    jq '.vocab_size = 110000 | .tie_word_embeddings = true | .num_hidden_layers = 2 |
        .intermediate_size = 2000' "$MODELS/llama.json" >large.json
    local options=(--model large.json --data "$TEXT" --seq 8 --batch 2 --steps 1)
    on 2 tp=2 "${options[@]}" --checkpoint c --export shards --export-shard 1
    alone --checkpoint c --export single
    tensors compare shards single 0 0
    [[ -e shards/model-00003-of-00003.safetensors && ! -e shards/model.safetensors ]]
    jq -e '.metadata.total_size == 4 * (110000 * 40 + 2 * (3 * 2000 * 40 + 224 * 40 + 80) + 40)' \
        shards/model.safetensors.index.json
    jq -e '.architectures == ["LlamaForCausalLM"]' shards/config.json
}

@test "an export from a checkpoint goes over the weights at most twice" {
    strace -o /dev/null true || skip "needs strace, and leave to use ptrace"
    need_ranks
    jq '.num_hidden_layers = 60 | .intermediate_size = 1000' "$MODELS/llama.json" >deep.json
    local layout bytes weights
    for layout in tp=2 pp=2; do
        on 2 "$layout" --model deep.json --data "$TEXT" --seq 8 --batch 2 --steps 1 --checkpoint c
        strace -o reads -e trace=pread64 -P c/*/state-00000.bin pentad-train --checkpoint c --export out
        bytes=$(awk '{ sum += $NF } END { print sum }' reads)
        weights=$(stat -c %s out/model.safetensors)
        echo "$layout: $bytes bytes read for $weights"
        ((bytes > weights && bytes < 2 * weights))
        rm -r c
    done
}

@test "the tokenizer goes along, even out of Hugging Face's cache, and old weights do not" {
    mkdir blobs model
    cp "$FIXTURES"/gpt2/{config.json,model.safetensors} blobs
    local name
    for name in tokenizer.json merges.txt generation_config.json pytorch_model.bin; do
        echo "$name" >"blobs/$name"
    done
    ln -sr blobs/* model
    local options=("${TINY[@]/"$TEXT"/$FIXTURES/documents}" --steps 1)
    alone "${options[@]}" --model model --export trained
    alone "${options[@]}" --model model/config.json --checkpoint c
    mv model moved
    alone --checkpoint c --export stored
    alone --checkpoint c --export told --model moved
    for name in {trained,stored,told}/{tokenizer.json,merges.txt,generation_config.json}; do
        [[ ! -L $name && $(<"$name") == "${name#*/}" && ! -e ${name%/*}/pytorch_model.bin ]]
    done
}

@test "it fills an empty directory through a link, and sweeps up only what is abandoned" {
    mkdir -p real/out real/out.partial-{{a,b,c}123456789abcdef,mine}
    touch real/out.partial-a123456789abcdef/model.safetensors real/out.partial-b123456789abcdef/pentad-export.json
    touch -d '2 days ago' real/out.partial-{a*,b*,mine}
    ln -s real/out link
    alone "${TINY[@]}" --steps 1 --checkpoint c --export link/
    mkdir "real/out.partial-$(jq -r '.owner[8:]' link/pentad-export.json)00000000"
    alone "${TINY[@]}" --steps 2 --checkpoint c --export link
    jq -e '.step == 2' link/pentad-export.json
    [[ -L link && $(cd real && echo *) == "out $(echo out.partial-{{b,c}123456789abcdef,mine})" ]]
    alone "${TINY[@]}" --steps 1 --export new/and/deep/
    [[ -e new/and/deep/config.json ]]
}

# in_the_way PATTERN OPTION...: refused before the first step, with `out` as it was.
in_the_way() {
    fingerprint out >before
    refused 2 "$1" pentad-train "${TINY[@]}" --export out "${@:2}"
    fingerprint out | diff before -
    run ! grep '^step' refused.out
    rm -r out
}

@test "it takes the place of nothing but an export" {
    cp -r "$FIXTURES/gpt2" out && chmod -R u+w out
    in_the_way 'out holds config.json, and no export' --model out
    touch out
    in_the_way 'Not a directory; give --export a new or empty directory'
    alone "${TINY[@]}" --steps 1 --export out
    in_the_way '--metrics ./out/m.jsonl lies in --export out' --metrics ./out/m.jsonl
    refused 2 'run/saves lies in --export run' pentad-train "${TINY[@]}" --export run --checkpoint run/saves
}

@test "from a checkpoint: the chosen one or the latest sound one, changing none" {
    alone "${TINY[@]}" --steps 1 --export one
    alone "${TINY[@]}" --steps 2 --checkpoint c --checkpoint-every 1
    alone --checkpoint c --resume-from 1 --export by-step --model "$MODELS/llama.json"
    alone --resume-from c/step-00000001 --export by-path
    flip c/step-00000002/state-00000.bin 5000
    fingerprint c >before
    run -0 alone --checkpoint c --export latest
    [[ $output == *'passing over the damaged checkpoint c/step-00000002'*'after step 1 to latest' ]]
    diff -r -x pentad-export.json one by-step
    diff -r -x pentad-export.json one by-path
    diff -r -x pentad-export.json one latest
    refused 2 'the models differ' pentad-train --checkpoint c --export no --model "$MODELS/gpt2.json"
    refused 2 'holds no sound checkpoint' pentad-train --checkpoint c --resume-from 2 --export no
    refused 2 'holds no sound checkpoint' pentad-train --checkpoint nowhere --export no
    [[ -z $(find . -name 'no*') ]]
    fingerprint c | diff before -
}
