# What `pentad plan` predicts for our worker, against what the worker allocates and sends.

load ../training

# plan MODEL LAYOUT RANKS: leaves the prediction in plan.json.
plan() {
    pentad plan --json --model "$1" --layout "$2,stack=pentad" --nodes "$(($3 / 4)):pretend" \
        2>plan.err | jq .prediction >plan.json
    cat plan.err
}

# like_dry_run MODEL RANKS LAYOUT: rank 0 sends the most of its stage, which is what a dry run shows.
like_dry_run() {
    echo "$*"
    plan "$1" "$3,dtype=bf16" "$2"
    timeout 120 pentad-train --dry-run --json --backend cuda --model "$1" \
        --layout "$3,world=$2" >dry.json
    jq -en --slurpfile plan plan.json --slurpfile dry dry.json '
        ($plan[0].peak_memory_gib * 1073741824 / $dry[0].peak_memory_bytes - 1 | fabs) < 1e-4
        and ($plan[0].headroom_gib * 1073741824 - 1.5e9
             - ([$dry[0].stages[].memory_bytes.communicators] | max) | fabs) < 5e5
        and $plan[0].bytes_per_step == $dry[0].stages[0].sent_bytes' >/dev/null ||
        { jq -c . plan.json dry.json && false; }
}

# like_real_run MODEL LAYOUT DIMENSIONS: on four ranks, in both of two steps.
like_real_run() {
    local layout=$2,seq=24,batch=8
    plan "$MODELS/$1.json" "$layout,dtype=fp32" 4
    rm -f run.jsonl
    timeout 300 pentad run -n 4 --layout "$layout" -- pentad-train --data "$TEXT" \
        --model "$MODELS/$1.json" --steps 2 --metrics run.jsonl
    diff <(jq -c ".bytes_per_step | {$3} | ., ." plan.json) \
        <(jq -c "select(.bytes_sent).bytes_sent | {$3}" run.jsonl)
}

setup_file() {
    local shape='hidden_size: 256, num_attention_heads: 4, num_key_value_heads: 2, vocab_size: 1000,
                 num_hidden_layers: 9, intermediate_size: 200'
    cd "$BATS_FILE_TMPDIR" || return
    jq -n "{model_type: \"llama\", $shape}" >llama.json
    jq -n "{model_type: \"qwen3\", head_dim: 64, tie_word_embeddings: true, $shape}" >tied.json
    jq -n "{model_type: \"mixtral\", num_local_experts: 8, num_experts_per_tok: 3, $shape}" >moe.json
    jq -n '{model_type: "gpt2", n_embd: 256, n_head: 4, n_layer: 9, vocab_size: 1000}' >gpt2.json
}

@test "memory and bytes are the dry run's, in every dimension and strategy" {
    local families=(llama tied moe gpt2) turn=0 degrees strategy
    for degrees in tp=1 tp=4 cp=4 pp=4 tp=2,cp=2,pp=2 tp=2,pp=2; do
        for strategy in zero=0 zero=1,recompute=full zero=2,recompute=selective,mbs=2 zero=3 \
            zero=3,recompute=full vpp=2 vpp=2,zero=3 schedule=zero-bubble,recompute=selective; do
            [[ $degrees == *pp* || $strategy == zero* ]] || continue
            like_dry_run "$BATS_FILE_TMPDIR/${families[turn++ % 4]}.json" 16 \
                "$degrees,$strategy,seq=64,batch=64"
        done
        ((++turn))
    done
}

@test "likewise with experts, and with uneven work" {
    local layout
    for layout in ep=8 ep=2,zero=3 ep=4,tp=2,cp=2,recompute=full ep=4,pp=2,vpp=2,zero=2 \
        ep=2,tp=4,pp=2,schedule=zero-bubble; do
        like_dry_run "$BATS_FILE_TMPDIR/moe.json" 16 "$layout,seq=64,batch=32"
    done
    like_dry_run "$BATS_FILE_TMPDIR/llama.json" 4 pp=4,split=1:5:2:1,seq=64,batch=8
    like_dry_run "$BATS_FILE_TMPDIR/llama.json" 4 pp=2,shares=3:1,seq=64,batch=8
}

@test "likewise with shards, a compact state, and some layers recomputed" {
    like_dry_run "$BATS_FILE_TMPDIR/llama.json" 16 tp=4,shard=2,state=compact,seq=64,batch=32
    like_dry_run "$BATS_FILE_TMPDIR/tied.json" 16 pp=2,zero=3,shard=4,recompute=full:2,seq=64,batch=32
    like_dry_run "$BATS_FILE_TMPDIR/moe.json" 16 tp=2,ep=2,zero=2,shard=3,recompute=full:4,seq=64,batch=32
}

@test "likewise for latent attention, shared experts, sinks and further norms" {
    local family layout
    for family in deepseek_v3 gpt_oss gemma3_text olmo3; do
        jq ".model_type = \"$family\" | .num_key_value_heads = 4 | .n_group = 1 | .topk_group = 1 |
            .moe_intermediate_size = 40 | .kv_lora_rank = 32 | .q_lora_rank = 48" \
            "$BATS_FILE_TMPDIR/moe.json" >model.json
        for layout in tp=2,cp=2,zero=3,recompute=full tp=4,pp=2,schedule=zero-bubble,recompute=selective; do
            like_dry_run model.json 16 "$layout,seq=64,batch=32"
        done
    done
}

@test "likewise with LoRA" {
    local layout
    for layout in tp=4 tp=2,cp=2,zero=3,recompute=full zero=2 pp=2,schedule=zero-bubble; do
        like_dry_run "$BATS_FILE_TMPDIR/tied.json" 16 "$layout,seq=64,batch=32,lora=8"
        like_dry_run "$BATS_FILE_TMPDIR/moe.json" 16 "$layout,ep=2,seq=64,batch=32,lora=8"
    done
}

@test "bytes are a real run's" {
    like_real_run llama tp=2,cp=2,zero=3,recompute=full tp,cp,dp,pp,ep
    like_real_run gpt2 pp=2,schedule=zero-bubble tp,cp,dp,pp,ep
    like_real_run llama-tied cp=2,pp=2,zero=0 tp,cp,dp,pp,ep
    # Real routing is not balanced, so the experts' own bytes differ.
    like_real_run mixtral tp=2,ep=2,zero=2 tp,cp,dp,pp
}

@test "a narrow type's memory is the dry run's, and its steps are predicted to be shorter" {
    local model=$PENTAD_SRCDIR/tests/bench/qwen2.5-1.5b.json layout dtype
    for layout in dp=8 tp=2,pp=2,dp=2 dp=8,zero=3; do
        for dtype in bf16 mxfp8 nvfp4; do
            local spec=$layout,seq=4096,batch=64,mbs=2,stack=pentad,dtype=$dtype
            pentad plan --json --model "$model" --layout "$spec" --nodes 1:dgx-h100 --device b200 >plan.json
            pentad-train --dry-run --json --model "$model" --layout "$spec" >dry.json
            jq -e --slurpfile dry dry.json --arg dtype "$dtype" '.prediction | .precision == $dtype and
                (.peak_memory_gib * 1073741824 / $dry[0].peak_memory_bytes - 1 | fabs) < 1e-4' plan.json >&2
            jq .prediction.step_seconds plan.json
        done >seconds
        jq -es '.[0] > .[1] and .[1] > .[2]' seconds
    done
}
