# Experts on the simulator: what their transfers run under, where the host waits, and CUTLASS.
# shellcheck disable=SC2016,SC2030,SC2031,SC2153 # the variables are jq's; each test sets its own

load ../training
load trace

setup_file() {
    # Every token has an expert on every rank, so no message is empty.
    jq '.model_type = "qwen3_moe" | .num_hidden_layers = 1 | .moe_intermediate_size = 16
        | .num_experts = 8 | .num_experts_per_tok = 8' "$MODELS/gpu-overlap.json" \
        >"$BATS_FILE_TMPDIR/moe.json"
}

@test "with ep=1 the host waits only at the end of a step" {
    local claim='last_step | part("(forward|backward) .*")
        | (running("grouped_matmul") | length > 0) and all(.type != "host")'
    MODEL=$BATS_FILE_TMPDIR/moe.json
    trace . 1 dp=1 --batch 2
    answers true 1 "$claim"
    answers true 1 'last_step | part("forward 0")[0].id as $first | part("optimizer")[-1].id as $last
        | map(select($first < .id and .id < $last)) | each(.type != "host")'
    trace . 2 tp=2,recompute=full --batch 2
    answers true 2 "$claim"
    trace . 2 dp=2,ep=2 --batch 2
    answers false 2 "$claim"
}

# In the trace, the work beside the download is what the host does not wait for.
@test "with ep>1 the host waits once a layer, for the sizes alone, while the tokens are packed" {
    MODEL=$BATS_FILE_TMPDIR/moe.json
    trace . 2 dp=2,ep=2 --batch 2
    answers true 2 '
        last_step | part("layer 0") | map(select(.type == "host")) as $waits
        | (part("forward 0") | running("scatter") | map(select(.id < $waits[0].id).id)) as $packing
        | map(select(.id == $waits[0].id - 1))[0] as $download
        | ($waits | length) == 1 and ($packing | length) == 3
        and $download.stream == calling("Send")[0].stream and $packing - $download.beside == []
        and (running("download") | length) == 0'
}

# Forward: the routes, three chunks out, and three back. Backward has the gates' gradients between.
@test "every exchange of tokens runs under a grouped matmul, and is one message a peer" {
    local claim='
        last_step | part("layer 0")
        | (part("forward 0") | calling("Send")) as $forward
        | (part("backward (input )?0") | calling("Send")) as $backward
        | ($forward | length) == 7 and ($backward | length) == 7
        and ($forward[1:] + $backward | each(.under | running("grouped_matmul") | length > 0))
        and ($forward[0].under | length > 0)
        and ([$forward[1:4][].calls[] | select(.name | test("Send"))]
             | (map(.peer) | unique | length) == 3 and map(.bytes) == [768, 768, 768])'
    MODEL=$BATS_FILE_TMPDIR/moe.json
    holds "$claim" 4 dp=4,ep=4 --batch 4
}

# like_cpu NAME RANKS LAYOUT OPTION...: leaves NAME.out.
like_cpu() {
    local job=(--model "$MODEL" --seq 16 "${@:4}")
    train "$1-cpu" 1 "" "${job[@]}"
    train "$1" "$2" "$3" "${job[@]}" --backend cuda-sim --attention builtin >"$1.out" 2>&1 ||
        { cat "$1.out" && false; }
    cat "$1.out"
    tensors compare "$1.safetensors" "$1-cpu.safetensors" 0.03 0
}

# An odd seed overlaps all that may overlap, and an even one blocks all that may block.
@test "when all tokens choose one rank's experts, further rounds reuse the buffers safely" {
    jq '.num_experts_per_tok = 2' "$BATS_FILE_TMPDIR/moe.json" >two.json
    pentad-train --model two.json --data "$TEXT" --seq 16 --batch 1 --steps 1 --no-save --export start
    MODEL=skewed
    mkdir skewed && cp start/config.json skewed
    tensors clear start skewed/model.safetensors .gate.weight
    for seed in 1 2; do
        PENTAD_SIM_SEED=$seed like_cpu "seed-$seed" 4 dp=4,ep=4,recompute=selective --batch 4 --steps 1
        jq -e '.expert_load | .rounds == 4 and .rank == 4' "seed-$seed.jsonl"
    done
}

launches_in_last_step() {
    jq --slurp -L "$PENTAD_SRCDIR/tests/gpusim" 'include "trace";
        lines | last_step | part("layer 0") | map(select(.name == "cutlass")) | length' rank-0.jsonl
}

@test "CUTLASS runs every matmul of the experts, with biases too, unless it disagrees" {
    export PENTAD_SIM_ARCH=90 PENTAD_SIM_TRACE=$PWD
    MODEL=biased.json
    jq '.model_type = "gpt_oss" | .num_local_experts = 8 | .intermediate_size = 16 | del(.num_experts)' \
        "$BATS_FILE_TMPDIR/moe.json" >biased.json
    like_cpu used 2 dp=2,ep=2 --batch 2 --steps 1
    run ! grep "own kernel" used.out
    (($(launches_in_last_step) == 4 * 2 + 2))

    PENTAD_SIM_FAULT=cutlass like_cpu wrong 1 dp=1 --batch 1 --steps 1
    (($(grep -c 'rank 0 on .*: CUTLASS 4.* disagrees .* not used' wrong.out) == 1))
    (($(launches_in_last_step) == 0))
}

@test "on a GPU without CUTLASS, one line says that our own kernel runs" {
    MODEL=$BATS_FILE_TMPDIR/moe.json
    PENTAD_SIM_ARCH=80 like_cpu ours 1 "" --batch 1 --steps 1
    (($(grep -c "own kernel runs the experts' matmuls: .* this GPU is sm_80" ours.out) == 1))
}
