# shellcheck shell=bash
# What the training tests share. Each test works in a directory of its own.

bats_require_minimum_version 1.5.0

export FIXTURES=$PENTAD_SRCDIR/tests/fixtures
export MODELS=$PENTAD_SRCDIR/tests/worker/models
export TEXT=$FIXTURES/text.txt
export PENTAD_BACKEND=cpu

setup() {
    cd "$BATS_TEST_TMPDIR" || return
}

tensors() {
    "$PENTAD_BUILDDIR/tests/worker/tensors" "$@"
}

# train NAME RANKS LAYOUT OPTION...: leaves NAME.jsonl and NAME.safetensors.
train() {
    local name=$1 launcher=(pentad run -n "$2" --layout "$3" --)
    [[ $3 ]] || launcher=()
    timeout 300 "${launcher[@]}" pentad-train --data "$TEXT" "${@:4}" \
        --no-save --metrics "$name.jsonl" --gradients "$name.safetensors"
}

# same_metrics FILE REFERENCE TOLERANCE [STEPS]: relative, for each number that the reference has.
same_metrics() {
    jq -en --slurpfile run "$1" --slurpfile reference "$2" --argjson tolerance "$3" \
        --argjson steps "${4:-null}" '
        ($reference | length) > 0 and ($run | length) == ($reference | length) and
        ([[$run, $reference] | transpose[:$steps][] | . as [$got, $want]
          | ("step", "loss", "grad_norm", "balance_loss") | select($want[.] != null)
          | ($got[.] - $want[.] | fabs) <= $tolerance * $want[.]] | all)' >/dev/null ||
        { cat "$1" "$2" && false; }
}

# same_mathematics NAME REFERENCE: every step's metrics, and each tensor of the first gradient.
same_mathematics() {
    tensors compare "$1.safetensors" "$2.safetensors" 1e-4 1e-7
    same_metrics "$1.jsonl" "$2.jsonl" 1e-4
}

THREE_STEPS=(--seq 120 --batch 12 --steps 3 --lr 1e-3 --seed 5)

# train_references MODEL...: on one rank, for like_one_rank.
train_references() {
    local model
    for model; do
        train "$BATS_FILE_TMPDIR/$model" 1 "" --model "$MODELS/$model.json" "${THREE_STEPS[@]}"
    done
}

# like_one_rank RANKS: the test's name is the model and the layout.
like_one_rank() {
    local model=${BATS_TEST_DESCRIPTION% *} layout=${BATS_TEST_DESCRIPTION#* }
    train run "$1" "$layout" --model "$MODELS/$model.json" "${THREE_STEPS[@]}"
    same_mathematics run "$BATS_FILE_TMPDIR/$model"
}

# refused STATUS PATTERN COMMAND...: it exits so, with one message of ours, which matches.
refused() {
    local status=0
    timeout 120 "${@:3}" >refused.out 2>&1 || status=$?
    cat refused.out
    ((status == $1)) && (($(grep -cE "^pentad(-train)?: .*$2" refused.out) == 1))
}

# like_transformers MODEL EXPECTED RANKS LAYOUT OPTION...
like_transformers() {
    train run "$3" "$4" --model "$FIXTURES/$1" --no-shuffle --seq 24 --batch 4 --steps 5 \
        --lr 1e-2 --beta1 0.9 --beta2 0.95 --eps 1e-8 --weight-decay 0.1 --clip 1 --dropout 0 \
        --expert-bias-rate 0.05 "${@:5}"
    same_mathematics run "$FIXTURES/$2/expected"
}
