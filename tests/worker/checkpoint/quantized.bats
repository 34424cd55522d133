# Weights in fp8 blocks and in MXFP4. Each fixture's widened/ is what PyTorch makes of it.
# shellcheck disable=SC2154 # bats sets output

load checkpoint

OPTIONS=(--data "$TEXT" --seq 8 --batch 4 --lr 1e-2)
RUN=(pentad-train --model model "${OPTIONS[@]}" --steps 1)

# model FIXTURE [FILTER]: a copy, with its config edited so.
model() {
    rm -rf model
    cp -r --no-preserve=mode "$FIXTURES/$1" model
    jq "${2:-.}" "$FIXTURES/$1/config.json" >model/config.json
}

# respell OLD NEW: in the header, which must keep its length.
respell() {
    LC_ALL=C sed -i "1s/$1/$2/" model/model.safetensors
}

# spoil TENSOR BYTES: its first.
spoil() {
    local file=model/model.safetensors length offset
    length=$(($(od -An -tu8 -N8 $file)))
    offset=$(head -c $((8 + length)) $file | tail -c "$length" | jq -e ".[\"$1\"].data_offsets[0]")
    poke $file $((8 + length + offset)) "$2"
}

# like_widened FIXTURE RANKS LAYOUT
like_widened() {
    [[ -z $3 ]] || need_ranks
    run -0 on "$2" "$3" --model "$FIXTURES/$1" "${OPTIONS[@]}" --steps 2 --metrics a.jsonl --export a
    (($(grep -c 'weights were widened' <<<"$output") == 1))
    run -0 on "$2" "$3" --model "$FIXTURES/$1/widened" "${OPTIONS[@]}" --steps 2 --metrics b.jsonl \
        --export b
    [[ $output != *'were widened'* ]]
    identical a.jsonl b.jsonl
    cmp a/model.safetensors b/model.safetensors
    jq -e 'has("quantization_config") | not' a/config.json
}

@test "fp8 blocks" { like_widened deepseek-v3-fp8 1 ""; }
@test "fp8 blocks on four ranks" { like_widened deepseek-v3-fp8 4 tp=2,dp=2,ep=2,zero=3; }
@test "stacked experts in fp8, with every type of scale" { like_widened qwen3-moe-fp8 2 tp=2; }
@test "MXFP4" { like_widened gpt-oss-mxfp4 1 ""; }
@test "MXFP4 on four ranks" { like_widened gpt-oss-mxfp4 4 tp=2,dp=2,ep=2,zero=3; }

@test "layers for multi-token prediction are passed over, if the config has them" {
    model deepseek-v3-fp8
    run -0 "${RUN[@]}" --export out
    [[ $output == *'multi-token prediction are not trained'* ]]
    run ! grep -q model.layers.3 out/model.safetensors
    jq -e '.num_nextn_predict_layers == 0' out/config.json
    model deepseek-v3-fp8 '.num_nextn_predict_layers = 0'
    refused 2 'no place for .* such as model.layers.3' "${RUN[@]}"
}

@test "a run resumes from the same weights, quantised or not, and from no others" {
    model gpt-oss-mxfp4
    alone --model model "${OPTIONS[@]}" --steps 3 --metrics whole.jsonl
    local options=("${OPTIONS[@]}" --checkpoint c --metrics parts.jsonl)
    alone --model model "${options[@]}" --steps 1
    alone --model "$FIXTURES/gpt-oss-mxfp4" "${options[@]}" --steps 2
    alone --checkpoint c --export out
    jq -e 'has("quantization_config") | not' out/config.json
    alone --model model/widened "${options[@]}" --steps 3
    identical parts.jsonl whole.jsonl
    spoil model.layers.0.mlp.experts.down_proj_scales '\x70'
    refused 2 'began with other weights' pentad-train --model model "${options[@]}" --steps 4
}

@test "each rank reads only its own experts' bytes" {
    strace -o /dev/null true || skip "needs strace, and leave to use ptrace"
    need_ranks
    model gpt-oss-mxfp4
    # shellcheck disable=SC2016 # the rank's shell expands these
    local traced='exec strace -o "reads-$RANK" -e trace=pread64 -P model/model.safetensors "$@"'
    pentad run -n 2 --layout dp=2,ep=2,zero=1 -- bash -c "$traced" - "${RUN[@]}" --no-save
    local header bytes
    header=$(($(od -An -tu8 -N8 model/model.safetensors) + 9))
    bytes=$(awk '{ sum += $NF } END { print sum }' reads-0 reads-1)
    # Both read the header.
    ((bytes - header - $(stat -c %s model/model.safetensors) < 100))
    (($(wc -l <reads-1) < 100))
}

@test "such a config needs no weights, and may come with plain ones" {
    model deepseek-v3-fp8
    pentad-train --model model --seq 8 --batch 4 --backend cpu --dry-run
    run -0 "${RUN[@]}" --model model/config.json
    [[ $output == *'from scratch'* && $output != *widened* ]]
    mv model/widened/model.safetensors model
    run -0 "${RUN[@]}"
    [[ $output == *'from its saved weights'* && $output != *widened* ]]
}

@test "any other quantisation is refused by name" {
    local change meaning
    while read -r change meaning; do
        model deepseek-v3-fp8 ".quantization_config$change"
        refused 2 "quant_method is $meaning.*unquantised release" "${RUN[@]}"
    done <<'END'
.quant_method="gptq" gptq
.quant_method="awq" awq
.quant_method="bitsandbytes" bitsandbytes
.quant_method="compressed-tensors" compressed-tensors
.weight_block_size=null fp8 without two sizes in weight_block_size
.weight_block_size=[0,7] fp8 without two sizes in weight_block_size
.activation_scheme="static" fp8 with an activation_scheme
.fmt="e5m2" fp8 with a fmt
END
}

@test "weights that the config does not describe are refused" {
    model deepseek-v3-fp8 'del(.quantization_config)'
    refused 2 'weight_scale_inv shows .* no quantization_config' "${RUN[@]}"
    model gpt-oss-mxfp4 'del(.quantization_config)'
    refused 2 'proj_(blocks|scales) shows .* no quantization_config' "${RUN[@]}"
    model deepseek-v3-fp8 'del(.quantization_config)'
    LC_ALL=C sed -i '1s/weight_scale_inv/weight_other_one/g' model/model.safetensors
    refused 2 'has type F8_E4M3, but config.json has no quantization_config' "${RUN[@]}"
    model deepseek-v3-fp8 '.quantization_config.weight_block_size = [7, 5]'
    refused 2 'weight_scale_inv in model is 3 by 3, but config.json makes it 2 by 4' "${RUN[@]}"
    model gpt-oss-mxfp4 '.intermediate_size = 64'
    refused 2 'gate_up_proj_blocks in model is 768 by 16, but config.json makes it 512' "${RUN[@]}"
}

@test "so are missing scales, and what is not a number" {
    model deepseek-v3-fp8
    respell 0.mlp.up_proj.weight_scale_inv 0.mlp.no_proj.weight_scale_inv
    refused 2 'lack the scales model.layers.0.mlp.up_proj.weight_scale_inv' "${RUN[@]}"
    model gpt-oss-mxfp4
    respell down_proj_scales none_proj_scales
    refused 2 'lack the scales model.layers.0.mlp.experts.down_proj_scales' "${RUN[@]}"
    local fixture tensor bytes
    while read -r fixture tensor bytes; do
        model "$fixture"
        spoil "model.layers.0.mlp.$tensor" "$bytes"
        refused 2 "${tensor%_scale*}.* is NaN or infinite at row 0, column 0" "${RUN[@]}"
    done <<'END'
deepseek-v3-fp8 up_proj.weight \x7f
deepseek-v3-fp8 up_proj.weight \xff
deepseek-v3-fp8 up_proj.weight_scale_inv \x00\x00\x80\x7f
gpt-oss-mxfp4 experts.down_proj_scales \xff
END
}

@test "a NaN that only one rank reads stops them all" {
    need_ranks
    model deepseek-v3-fp8
    spoil model.layers.2.mlp.experts.7.up_proj.weight '\x7f'
    refused 2 'experts.7.up_proj.weight.* is NaN' \
        pentad run -n 2 --layout dp=2,ep=2 -- "${RUN[@]}" --no-save
}

@test "of gpt-oss's directory, the template is exported and the other formats are not" {
    model gpt-oss-mxfp4
    mkdir model/original model/metal
    echo other | tee model/original/{config.json,model.safetensors} model/metal/model.bin
    echo template >model/chat_template.jinja
    "${RUN[@]}" --export out
    [[ $(cd out && echo *) == 'chat_template.jinja config.json model.safetensors pentad-export.json' ]]
}

@test "Kimi K2 is exported with its tokenizer, as a DeepSeek-V3 that needs no code" {
    model deepseek-v3-fp8 '.model_type = "kimi_k2" | .auto_map = {AutoConfig: "code.Config"}'
    touch model/{tiktoken.model,tokenization_kimi.py,modeling_deepseek.py}
    local options=("${OPTIONS[@]/"$TEXT"/$FIXTURES/documents}" --checkpoint c --export out)
    alone --model model "${options[@]}" --steps 1
    jq -e '.model_type == "deepseek_v3" and .auto_map == null' out/config.json
    [[ -e out/tiktoken.model && -e out/tokenization_kimi.py && ! -e out/modeling_deepseek.py ]]
    alone --model out "${options[@]}" --steps 2
    [[ $(saved c) == '1 2' ]]
}
