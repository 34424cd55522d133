# pentad-train --benchmark: its structure and its arithmetic, never its timings.
# shellcheck disable=SC2016 # jq expands these

load ../training

# No width is padded, so the matmuls' FLOPs are exactly the model's. 8 layers and 9 micro-batches
# make more calls of one shape than are timed.
dense_model() {
    jq -n '{model_type: "llama", vocab_size: 128, hidden_size: 64, intermediate_size: 96,
            num_hidden_layers: 8, num_attention_heads: 2, num_key_value_heads: 1, head_dim: 64,
            tie_word_embeddings: true}' >model.json
}

holds() {
    jq -e 'def near($x): (. - $x | fabs) <= 1e-6 * $x; '"$1" "${@:2}" report.json >/dev/null ||
        { echo "not true: $1" && cat report.json && false; }
}

figures_agree() {
    holds '.format == 1 and (.step | .fastest <= .seconds and .seconds <= .slowest)'
    holds '.step as $step | $step.tokens_per_second | near($step.tokens / $step.seconds)'
    holds '(.step | .tokens_per_second * .flops_per_token) as $flops
        | (.step.mfu * .ceilings.job_flops_per_second | near($flops))
        and (.step.flops_per_second_per_rank * .ranks | near($flops))'
    holds '. as $all | .operations | length > 0 and all(. as $op
        | [.flops_per_second / $all.ceilings.flops_per_second,
           .bytes_per_second / $all.ceilings.bytes_per_second] as $of
        | (.share * $all.step.seconds | near($op.calls * $op.seconds))
        and (.flops_per_second * .seconds | near($op.flops))
        and (.bytes_per_second * .seconds | near($op.bytes))
        and (.of_ceiling | near($of | max) and near($of[{product: 0, copy: 1}[$op.bound]])))'
    holds '[.operations[].share] | . == (sort | reverse)'
    holds '.memory | .peak_bytes >= .planned_bytes and .planned_bytes > 0'
}

# benchmark_and_train RANKS LAYOUT OPTION...: timing each call must not change what a step computes.
benchmark_and_train() {
    local launcher=(pentad run -n "$1" --layout "$2" --)
    [[ $2 ]] || launcher=()
    timeout 300 "${launcher[@]}" pentad-train --benchmark --json --steps 2 --data "$TEXT" "${@:3}" \
        >report.json
    figures_agree
    train plain "$1" "$2" --steps 4 "${@:3}"
    holds '.step.count == 2 and .step.last_loss == $plain[3].loss' --slurpfile plain plain.jsonl
}

@test "the operations of a dense step add up to the model" {
    dense_model
    pentad-train --benchmark --json --model model.json --seq 16 --batch 18 --mbs 2 >report.json
    figures_agree
    local matrices=$((128 * 64 + 8 * 64 * (128 + 64 + 64 + 128 + 3 * 96))) norms=$((17 * 64))
    holds ".job.parameters == $matrices + $norms and .job.active_parameters == .job.parameters"
    holds '.step | .count == 3 and .tokens == 288'
    holds '.step.flops_per_token == 6 * .job.parameters + 6 * 8 * 128 * 16'
    holds "[.operations[] | select(.name == \"matmul\") | .calls * .flops] | add
        == 6 * $matrices * 288"
    holds '.operations | map(select(.name == "attention")) | length == 1 and (.[0]
        | .calls == 72 and .flops == 2 * (16 * 17 / 2) * 128 * 4 and .shape
        == {sequences: 2, queries: 16, keys: 16, heads: 2, kv_heads: 1, head_size: 64})'
}

@test "the text has the roofline, both tables and the step" {
    dense_model
    pentad-train --benchmark --model model.json --seq 16 --batch 2 --steps 1 --recompute full >text
    cat text
    grep -E '^model .* seq=16 batch=2 mbs=1 recompute=full$' text
    grep -E '^roofline +[0-9.]+ TFLOP/s .* [0-9.]+ GB/s' text
    grep -E '^attention_backward causal 1x16x16x2x1x64 +16 .*% +(matmul|copy)$' text
    grep -E '^attention_backward +16 ' text
    (($(grep -cE '^(all operations|the rest:|step|speed|MFU|memory) ' text) == 6))
}

@test "several ranks give one report, in which only the chosen experts count" {
    grep -q 'define HAVE_MPI' "$PENTAD_BUILDDIR/config.h" || skip "no MPI"
    benchmark_and_train 4 pp=2,dp=2,ep=2 --model "$MODELS/mixtral.json" --seq 16 --batch 4
    holds '.ranks == 4 and .job.layout == {dp: 2, tp: 1, pp: 2, cp: 1, ep: 2}'
    holds '.job | .parameters - .active_parameters == 3 * (12 - 3) * 3 * 24 * 20'
    holds '.ceilings | .job_flops_per_second > .flops_per_second'
}

@test "on a device that queues its work, with transfers under way" {
    grep -q 'define HAVE_MPI' "$PENTAD_BUILDDIR/config.h" || skip "no MPI"
    [[ -f $PENTAD_BUILDDIR/sim/pentad-backend-cuda-sim.so ]] || skip "no GPU simulator"
    benchmark_and_train 2 dp=2 --backend cuda-sim --model "$MODELS/gpu-llama.json" \
        --seq 16 --batch 2
    holds '.backend == "cuda-sim" and .job.dtype == "bf16"'
}

@test "a job that cannot fit is refused before anything is timed" {
    refused 2 'rank 0 needs' pentad-train --benchmark --seq 131072 --batch 64 --mbs 64 \
        --model "$PENTAD_SRCDIR/tests/bench/qwen2.5-1.5b.json"
}
