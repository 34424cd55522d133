# Saved models load as in transformers, or are refused. The losses are those of transformers.
# shellcheck disable=SC2154 # bats sets output

load ../training

RUN=(pentad-train --model model --data model/text.txt --seq 32 --no-shuffle --batch 1 --steps 1)

# model FILTER: a model whose head is not its embedding, with its config edited so.
model() {
    rm -rf model
    cp -r --no-preserve=mode "$FIXTURES/own-head" model
    jq ".tie_word_embeddings = false | ${1:-.}" "$FIXTURES/own-head/config.json" >model/config.json
}

# edit_header FILTER
edit_header() {
    local file=model/model.safetensors length header LC_ALL=C
    length=$(($(od -An -tu8 -N8 $file)))
    header=$(head -c $((8 + length)) $file | tail -c "$length" | jq -c "$1")
    {
        printf '%b' "$(printf '\\x%02x' $((${#header} % 256)) $((${#header} / 256)) 0 0 0 0 0 0)"
        printf %s "$header"
        tail -c +$((9 + length)) $file
    } >edited
    mv edited $file
}

rename() {
    edit_header "with_entries(if .key == \"__metadata__\" then . else .key |= $1 end)"
}

add_tensor() {
    edit_header ".[\"$1\"] = {dtype: \"F32\", shape: [0], data_offsets: [0, 0]}"
}

# has_loss LOSS OPTION...
has_loss() {
    local work
    work=$(mktemp -d -p .)
    "${RUN[@]}" --metrics "$work/run.jsonl" "${@:2}"
    jq -es --argjson loss "$1" 'map(.loss // empty) | (.[0] - $loss | fabs) < 1e-4' \
        "$work/run.jsonl"
}

@test "the names that PyTorch's wrappers add are understood" {
    model
    rename '"_orig_mod." + .'
    has_loss 6.0472
    model
    rename '"module._fsdp_wrapped_module." +
        sub("(?<n>[0-9])[.]"; "\(.n)._checkpoint_wrapped_module._orig_mod.")'
    has_loss 6.0472
    model
    rename '"student." + .'
    refused 2 'have student.model.embed_tokens.weight for model.embed_tokens.weight' "${RUN[@]}"
}

@test "a saved head that is not the tied embedding is kept, and exported" {
    model '.tie_word_embeddings = true'
    has_loss 6.0472 --export out
    jq -e '.tie_word_embeddings == false' out/config.json
    run -0 tensors compare out/model.safetensors model/model.safetensors 1e-2 0
}

@test "RoPE scales linearly" {
    model 'del(.rope_parameters) + {rope_theta: 1e5, rope_scaling: {type: "linear", factor: 4}}'
    has_loss 5.7474
}

@test "no saved tensor that counts is passed over" {
    local name meaning
    while read -r name meaning; do
        model
        add_tensor "$name"
        refused 2 "$name.*$meaning" "${RUN[@]}"
    done <<'END'
model.layers.0.self_attn.q_proj.bias another model
model.layers.0.self_attn.sinks another model
model.layers.2.mlp.up_proj.weight another model
draft.lm_head.weight another model
_orig_mod.model.norm.weight another model
model.layers.0.mlp.up_proj.weight_scale_inv unquantised
model.layers.0.mlp.up_proj.lora_A.weight merge_and_unload
score.weight another task
END
    model
    add_tensor model.layers.0.self_attn.rotary_emb.inv_freq
    has_loss 6.0472
}

@test "nor is an adapter, or a file of weights that the config names" {
    model
    echo '{}' >model/adapter_config.json
    refused 2 'has an adapter; merge it' "${RUN[@]}"
    model '.transformers_weights = "ema.safetensors"'
    refused 2 'puts the weights in ema.safetensors' "${RUN[@]}"
}

@test "an export spells RoPE for transformers 4 and 5, and names no code that it lacks" {
    model '.rope_parameters.rope_theta = 5e5 | .auto_map = {AutoModel: "code.Model"}'
    "${RUN[@]}" --export out
    jq -e '.rope_theta == 5e5 and .rope_scaling == null and .auto_map == null and
        .rope_parameters == {rope_type: "default", rope_theta: 5e5}' out/config.json
}

@test "an export respells a tokenizer that transformers 5 saved" {
    model
    echo '{"tokenizer_class": "TokenizersBackend", "extra_special_tokens": ["<x>"], "vocab_size": 7,
        "model_max_length": 1000000000000000019884624838656}' >model/tokenizer_config.json
    pentad-train --model model --data "$FIXTURES/documents.bin" --seq 8 --steps 1 --export out
    jq -e '. == {tokenizer_class: "PreTrainedTokenizerFast", additional_special_tokens: ["<x>"],
        vocab_size: 7, model_max_length: 1e30, model_input_names: ["input_ids", "attention_mask"]}
        ' out/tokenizer_config.json
    grep -q '"vocab_size": 7,' out/tokenizer_config.json
}
