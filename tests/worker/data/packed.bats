#!/usr/bin/env bats
# Packed conversations: their loss, their epochs, and any layout.

load ../training
load chats

# The first step is full, and the second is mostly padding.
PACKED=(--seq 72 --batch 12 --epochs 2 --lr 1e-3 --seed 5)
STILL=(--model "$FIXTURES/qwen3" --lr 0)

setup_file() {
    local model
    mixed_chats "$BATS_FILE_TMPDIR/chats" 30
    mixed_chats "$BATS_FILE_TMPDIR/held" 7
    for model in llama gpt2 mixtral; do
        packed "$BATS_FILE_TMPDIR/$model" 1 "" "$model"
    done
}

# packed NAME RANKS LAYOUT MODEL
packed() {
    TEXT=$BATS_FILE_TMPDIR/chats train "$1" "$2" "$3" --model "$MODELS/$4.json" "${PACKED[@]}" \
        --eval-data "$BATS_FILE_TMPDIR/held"
}

# packed_like_one_rank RANKS: the test's name is the model and the layout.
packed_like_one_rank() {
    local model=${BATS_TEST_DESCRIPTION% *}
    packed run "$1" "${BATS_TEST_DESCRIPTION#* }" "$model"
    same_mathematics run "$BATS_FILE_TMPDIR/$model"
    jq -es 'map(select(.step == 4).eval_loss) | (.[0] - .[1] | fabs) < 1e-4' \
        run.jsonl "$BATS_FILE_TMPDIR/$model.jsonl"
}

@test "llama dp=3,zero=0" { packed_like_one_rank 3; }
@test "llama tp=2,mbs=4" { packed_like_one_rank 2; }
@test "llama cp=3,mbs=2" { packed_like_one_rank 3; }
@test "llama pp=3,schedule=zero-bubble" { packed_like_one_rank 3; }
@test "llama pp=2,cp=2" { packed_like_one_rank 4; }
@test "llama pp=2,vpp=2,dp=2,zero=3,recompute=full" { packed_like_one_rank 4; }
@test "llama dp=2,shares=1:3" { packed_like_one_rank 2; }
@test "gpt2 tp=2,cp=2,mbs=3" { packed_like_one_rank 4; }
@test "mixtral dp=2,ep=2" { packed_like_one_rank 2; }
@test "mixtral tp=2,pp=2,cp=2,ep=4" { packed_like_one_rank 8; }

# summed_loss FILE TARGETS: over so many targets at the start of a file, which is read as plain tokens.
summed_loss() {
    pentad-train "${STILL[@]}" --data "$1" --token-type uint16 --seq "$2" --batch 1 --steps 1 \
        --no-shuffle --no-save --metrics alone.jsonl >/dev/null 2>&1
    jq ".loss * $2" alone.jsonl
}

@test "the loss is the mean over the trained tokens of the conversations, run one by one" {
    make_tokens chats chats 20:7 9:8 13:2 40:11 35:30
    cp chats.bin held.bin && cp chats.idx held.idx && cp chats.mask held.mask
    local sum=0 shape number=0
    for shape in 20:7 9:8 13:2 30:11; do
        sum+=" + $(summed_loss "chats-$number.raw" $((${shape%:*} - 1)))"
        sum+=" - $(summed_loss "chats-$number.raw" $((${shape#*:} - 1)))"
        number=$((number + 1))
    done
    TEXT=chats train run 1 "" "${STILL[@]}" --seq 30 --batch 4 --epochs 2 --eval-data held 2>notices
    grep -F '2 of the 5 conversations in --data are longer than seq=30: 1 are cut short, and 1 left out' notices
    jq -es "(($sum) / (13 + 1 + 11 + 19)) as \$mean
        | [.[].loss, last.eval_loss | values | . - \$mean | fabs < 1e-5] | length == 3 and all" run.jsonl
    jq -es 'map([.tokens, .trained_tokens, .tokens_seen]) == [[72, 44, 72], [72, 44, 144]]' run.jsonl
    pentad-train --eval-only "${STILL[@]}" --seq 30 --batch 2 --data held --metrics only.jsonl
    jq -es '(.[0].eval_loss - .[1].initial_eval_loss | fabs) < 1e-5' only.jsonl run.jsonl
}

# With seq=21 there is no padding. Later steps show what the first did to the bias.
@test "padding counts neither in the experts' balance loss nor in their bias" {
    local options=(--model "$FIXTURES/deepseek-v3" --aux-loss 0.5 --expert-bias-rate 0.05 --epochs 3)
    make_tokens chats chat 21:4
    TEXT=chat train full 1 "" "${options[@]}" --seq 21 --batch 1
    TEXT=chat train padded 1 "" "${options[@]}" --seq 32 --batch 3
    same_mathematics padded full
    TEXT=chat train spread 8 tp=2,cp=2,pp=2,ep=2,stack=pentad "${options[@]}" --seq 32 --batch 2
    same_mathematics spread full
}

@test "a resumed run keeps its seq, and goes on as an unbroken one" {
    local train=(pentad-train --model "$MODELS/llama.json" --data "$BATS_FILE_TMPDIR/chats" --batch 5)
    "${train[@]}" --epochs 2 --no-save --metrics whole.jsonl 2>notices
    grep -E 'steps of 5 x 64 tokens are 2 epochs' notices
    "${train[@]}" --steps 5 --checkpoint saves --metrics parts.jsonl
    run -0 "${train[@]}" --epochs 2 --checkpoint saves --metrics parts.jsonl
    [[ $output == *records:*'--seq 64'* ]]
    same_metrics parts.jsonl whole.jsonl 0
    # Two epochs of tokens that take two bytes each.
    [[ $(jq -s last.tokens_seen parts.jsonl) == "$(stat -c %s "$BATS_FILE_TMPDIR/chats.bin")" ]]
}

@test "sources of conversations mix with each other, and not with other data" {
    make_tokens chats a 20:7 9:8
    make_tokens chats b 13:2 24:11
    make_tokens chats both 20:7 9:8 13:2 24:11
    TEXT=both train one 1 "" "${STILL[@]}" --seq 24
    TEXT=a train two 2 dp=2 "${STILL[@]}" --seq 24 --data b
    same_mathematics two one
    refused 2 'a.bin has conversations and .*documents.bin has not' \
        pentad-train "${STILL[@]}" --seq 24 --data "$FIXTURES/documents" --data a
    refused 2 '--eval-data has conversations, .* add --document-mask' \
        pentad-train "${STILL[@]}" --seq 24 --data "$FIXTURES/documents" --eval-data a
}

@test "conversations that cannot be trained on are refused" {
    make_tokens chats late 40:30 50:24
    refused 2 'no token of late would be trained, .* --seq 64 holds every' \
        pentad run -n 2 --layout dp=2 -- pentad-train "${STILL[@]}" --seq 24 --data late
    truncate -s -1 late.mask
    refused 2 'late.mask has 11 bytes, which is not a bit for each' pentad-train "${STILL[@]}" --data late
    rm late.mask
    refused 2 'late.mask, which says what is trained, is missing' pentad-train "${STILL[@]}" --data late
}

@test "a dry run and a benchmark take the seq and the mask that training would" {
    local job=(--model "$MODELS/llama.json" --backend cpu)
    pentad-train --dry-run --layout pp=3,cp=2 "${job[@]}" --data "$BATS_FILE_TMPDIR/chats" --json >got
    pentad-train --dry-run --layout pp=3,cp=2 "${job[@]}" --seq 64 --document-mask --json >expected
    jq -es 'map([.layout, (.. | .allocated? | values)]) | .[0] == .[1]' got expected
    run -0 pentad-train --benchmark "${job[@]}" --data "$BATS_FILE_TMPDIR/chats" --steps 1
    [[ $output == *' seq=64 '* ]]
}
