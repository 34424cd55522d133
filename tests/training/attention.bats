# Each feature of attention, alone and all together, round rings of 1 to 3: see ring.c.

load training

export PENTAD_BACKEND_PATH=$PENTAD_BUILDDIR/sim:$PENTAD_BUILDDIR/kernels/cpu/.libs

# ring RANKS BACKEND builtin|library: every rank passes every case.
ring() {
    local cases=$FIXTURES/attention
    timeout 600 pentad run -n "$1" --layout "cp=$1" -- \
        "$PENTAD_BUILDDIR/tests/training/ring" "$2" "$3" "$cases" >ring.out || { cat ring.out && false; }
    cat ring.out
    (($(grep -c 'is within' ring.out) == $1 * $(wc -l <"$cases/cases.jsonl")))
}

@test "the cpu backend matches PyTorch" {
    for ranks in 1 2 3; do
        ring "$ranks" cpu builtin
    done
}

@test "the comparison notices a window that is one key too wide" {
    mkdir cases
    ln -s "$FIXTURES/attention/expected.safetensors" cases
    jq -c '.window += 1' "$FIXTURES/attention/cases.jsonl" >cases/cases.jsonl
    run -1 pentad run -n 1 --layout cp=1 -- "$PENTAD_BUILDDIR/tests/training/ring" cpu builtin cases wide-window
    [[ $output == *"wide-window: out[200, 0] is "* ]]
}
