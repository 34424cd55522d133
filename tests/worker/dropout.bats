# Dropout. tests/peers/dropout.py compares it with PyTorch under the same masks.

load training

OPTIONS=(--model "$FIXTURES/gpt2" --seq 24 --batch 4 --steps 3 --lr 1e-2)

# first_loss OPTION...
first_loss() {
    rm -f run.*
    train run 1 "" "${OPTIONS[@]}" --no-shuffle "$@" >&2
    jq -s '.[0].loss' run.jsonl
}

@test "it follows the config, the option and the seed" {
    local config none
    config=$(first_loss)
    none=$(first_loss --dropout 0)
    [[ $config != "$none" && $(first_loss --dropout 0.1) == "$config" ]]
    [[ $(first_loss --seed 1) != "$config" && $(first_loss --seed 1 --dropout 0) == "$none" ]]
}

@test "an evaluation has none" {
    cp "$TEXT" held-out.txt
    local options=("${OPTIONS[@]}" --lr 0 --eval-data held-out.txt)
    train some 1 "" "${options[@]}"
    train none 1 "" "${options[@]}" --dropout 0
    jq -en --slurpfile a some.jsonl --slurpfile b none.jsonl \
        '$a[-1].eval_loss > 0 and $a[-1].eval_loss == $b[-1].eval_loss and $a[-1].loss != $b[-1].loss'
}

@test "a resumed run draws the masks of the unbroken one" {
    local options=(--data "$TEXT" "${OPTIONS[@]}")
    pentad-train "${options[@]}" --dropout 0.3 --no-save --metrics whole.jsonl
    pentad-train "${options[@]}" --dropout 0.3 --checkpoint saves --metrics parts.jsonl --steps 1
    pentad-train "${options[@]}" --checkpoint saves --metrics parts.jsonl
    same_metrics parts.jsonl whole.jsonl 0
}

@test "no layout changes the masks" {
    local layout
    train one 1 "" "${OPTIONS[@]}" --mbs 4
    for layout in '8 tp=2,cp=2,pp=2,recompute=full' '6 cp=3,dp=2,zero=3'; do
        train "${layout% *}" "${layout% *}" "${layout#* }" "${OPTIONS[@]}"
        same_mathematics "${layout% *}" one
    done
}

@test "a probability of 1 is refused" {
    refused 2 '--dropout' pentad-train "${OPTIONS[@]}" --data "$TEXT" --dropout 1
    jq '.resid_pdrop = 1' "$FIXTURES/gpt2/config.json" >all.json
    refused 2 'dropout is 1' pentad-train --model all.json --data "$TEXT"
}
