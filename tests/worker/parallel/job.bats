# The whole path: pentad-train under a real Slurm, behind the plugin.

load ../training

MAIN_JOB=(srun -N4 --ntasks-per-node=4 --gpus-per-node=4
    '--parallel-layout=dp=2,tp=2,pp=2,cp=2,ep=4,stack=pentad')
LLAMA=(pentad-train --model "$MODELS/llama.json" --data "$TEXT" --seq 24 --batch 4 --steps 2)

# on_four LAYOUT ARGUMENT...: four ranks on two nodes.
on_four() {
    timeout 100 pentad sandbox -- \
        srun -N2 --ntasks-per-node=2 --gpus-per-node=2 "--parallel-layout=$1" "${@:2}"
}

# once STATUS PATTERN LAYOUT ARGUMENT...
once() {
    export -f on_four
    refused "$1" "$2" bash -c 'on_four "$@"' - "${@:3}"
}

@test "16 ranks on 4 nodes train a mixture of experts in five dimensions, as one rank does" {
    local options=(--model "$PENTAD_SRCDIR/docs/examples/tiny-moe.json" --seq 64 --batch 8
        --steps 12 --lr 3e-3)
    train one 1 "" "${options[@]}"
    timeout 300 pentad sandbox -- "${MAIN_JOB[@]}" pentad-train "${options[@]}" --data "$TEXT" \
        --metrics run.jsonl --gradients run.safetensors
    tensors compare run.safetensors one.safetensors 1e-4 1e-7
    # Later on, rounding can send a token to another expert.
    same_metrics run.jsonl one.jsonl 1e-4 2
    jq -es '.[-1].loss < .[0].loss - 1.5' run.jsonl
}

@test "bad input is reported once, not once per rank" {
    once 2 'unknown option --stesp' tp=2 "${LLAMA[@]}" --stesp 1
    once 2 'stack=megatron, but this is pentad-train' stack=megatron "${LLAMA[@]}"
    once 2 'etp=2, but pentad-train keeps each expert whole' tp=2,etp=2 "${LLAMA[@]}"
    refused 2 'per-node, but pentad-train starts no ranks' timeout 100 pentad sandbox -- \
        srun -N2 --gpus-per-node=2 --parallel-layout=per-node "${LLAMA[@]}"
    once 2 "ep=2 needs experts" ep=2 "${LLAMA[@]}"
    once 2 'seq=26 cannot be split by tp=1 and cp=4.*--seq 24' cp=4 "${LLAMA[@]}" --seq 26
    once 2 '--seq 24 conflicts with seq=48' seq=48 "${LLAMA[@]}"
    once 2 'the models differ in' tp=2 "--parallel-layout-model=$MODELS/gpt2.json" "${LLAMA[@]}"
    once 2 'one of 4 tasks.*no layout' off "${LLAMA[@]}"
}

@test "a token beyond the vocabulary, which one rank alone reads, ends them all" {
    { head -c 180 "$TEXT" && printf '\377' && head -c 99 "$TEXT"; } >bad.txt
    once 2 'bad.txt.*255' dp=4 "${LLAMA[@]/"$TEXT"/bad.txt}" --no-shuffle
}

# Rank 2 signals its own worker once the first step is over.
# shellcheck disable=SC2016
SABOTAGE='signal=$1 && shift
    if ((RANK == 2)); then
        (until [[ -s run.jsonl ]]; do sleep 0.1; done; kill "-$signal" $$) >/dev/null 2>&1 &
    fi
    exec "$@" --steps 1000000 --metrics run.jsonl'

@test "a rank that dies ends the step" {
    run on_four tp=2,pp=2 bash -c "$SABOTAGE" - KILL "${LLAMA[@]}"
    ((status != 0 && status != 124))
    (($(grep -c '^pentad-train: rank 2 .*--exclude=n' <<<"$output") == 1))
}

@test "a rank that freezes ends the step at the deadline" {
    run on_four tp=2,pp=2,timeout=10 bash -c "$SABOTAGE" - STOP "${LLAMA[@]}"
    ((status != 0 && status != 124))
    (($(grep -c '^pentad-train: rank 2 .*--exclude=n' <<<"$output") == 1))
}

@test "a rank that never starts the worker ends the step at the deadline" {
    run on_four dp=4,timeout=10 bash -c '((RANK == 3)) || exec "$@"' - "${LLAMA[@]}"
    ((status != 0 && status != 124))
    (($(grep -c '^pentad-train: .*rank 3' <<<"$output") == 1))
}
