# Each feature of attention, alone and all together, against PyTorch.

load ../training
load ../attention

@test "the cpu backend matches PyTorch round rings of 1, 2 and 3" {
    for ranks in 1 2 3; do
        ring "$ranks" cpu builtin
    done
}

@test "the comparison notices a window that is one key too wide" {
    ln -s "$CASES/expected.safetensors" .
    jq -c '.window += 1' "$CASES/cases.jsonl" >cases.jsonl
    run -1 "$RING" cpu builtin . wide-window
    [[ $output == *"wide-window: out[200, 0] is "* ]]
}
