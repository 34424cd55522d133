#!/usr/bin/env bats
# The options of everyday fine-tuning.
# shellcheck disable=SC2154 # bats sets output

load ../checkpoint/checkpoint

SMALL=(--data "$TEXT" --seq 24 --batch 4)

@test "a linear schedule follows a warm-up that is a fraction, in a resumed job too" {
    alone "${TINY[@]}" --lr 1 --lr-schedule linear --warmup 0.3 --steps 6 --checkpoint c \
        --keep-every 1 --metrics m.jsonl
    alone --model "$MODELS/llama.json" --data "$TEXT" --steps 6 --checkpoint c --resume-from 1 \
        --metrics m.jsonl
    [[ $(jq -cs 'map(.lr * 100)' m.jsonl) == '[50,100,75,50,25,0,100,75,50,25,0]' ]]
    for wrong in 1.5 1.0 -0.1 3%; do
        refused 2 'a fraction of the run below 1' pentad-train "${TINY[@]}" --warmup "$wrong"
    done
}

@test "an export in bf16 is the one in fp32 rounded to even, but for the balancing bias" {
    need_ranks
    on 2 tp=2 --model "$FIXTURES/deepseek-v3" "${SMALL[@]}" --steps 1 --checkpoint c \
        --export half --export-dtype bf16
    alone --checkpoint c --export stored --export-dtype bf16
    alone --checkpoint c --export full
    diff -r half stored
    jq -e '.dtype == "bfloat16" and .torch_dtype == "bfloat16"' half/config.json
    python3 - <<'PYTHON'
import json, struct
def read(directory):
    data = open(directory + "/model.safetensors", "rb").read()
    start = 8 + struct.unpack_from("<Q", data)[0]
    return {name: (entry["dtype"], data[start:][slice(*entry["data_offsets"])])
            for name, entry in json.loads(data[8:start]).items() if "dtype" in entry}
half, full = read("half"), read("full")
assert half.keys() == full.keys() and any("correction_bias" in name for name in full)
for name, (dtype, data) in full.items():
    rounded = b"".join(struct.pack("<H", (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)
                       for (bits,) in struct.iter_unpack("<I", data))
    assert half[name] == (("F32", data) if "correction_bias" in name else ("BF16", rounded)), name
PYTHON
    alone --model half "${SMALL[@]}" --steps 1 --no-save
    refused 2 'takes fp32 or bf16' pentad-train --checkpoint c --export x --export-dtype fp16
    refused 2 '--export-dtype needs --export' pentad-train "${TINY[@]}" --export-dtype fp32
}

@test "metrics name the inputs, and count tokens across a resume with another batch" {
    cp "$TEXT" 'my data.txt'
    local model=$MODELS/llama.json
    alone --model "$model" --data 'my data.txt' --seq 24 --batch 4 --steps 2 --checkpoint c \
        --metrics m.jsonl
    alone --model "$model" --data 'my data.txt' --batch 2 --steps 3 --checkpoint c \
        --skip-batches 5 --metrics m.jsonl
    [[ $(jq -cs 'map([.tokens, .tokens_seen])' m.jsonl) == '[[96,96],[96,192],[48,240]]' ]]
    jq -es --arg model "$model" '.[0].job | .model == $model and .data == ["my data.txt"] and
        .without_peers == [0]' m.jsonl
    eval "set -- $(jq -rs '.[0].job.command' m.jsonl)"
    [[ $1 == pentad-train && $5 == 'my data.txt' && $# == 15 ]]
}

# held_out OPTION...: the step and the loss that --eval-only records.
held_out() {
    on "${RANKS-1}" "${LAYOUT-}" --eval-only --metrics /dev/stdout "$@" | grep '^{' |
        jq -c '[.step, (.eval_loss * 1e4 | round)]'
}

@test "--eval-only gives the losses of a run, from its model, its checkpoints and its export" {
    need_ranks
    tac "$TEXT" >held.txt
    local model=$FIXTURES/llama held=(--eval-data held.txt --eval-batches 2)
    run -0 alone --model "$model" "${SMALL[@]}" "${held[@]}" --steps 2 --seed 7 --lr 1e-2 \
        --eval-every 1 --keep-every 1 --checkpoint c --export out --metrics m.jsonl
    [[ $output == *'before the first step, the held-out loss is '* && $(wc -l <m.jsonl) == 2 ]]
    mapfile -t after < <(jq -c '(select(.initial_eval_loss) | [0, .initial_eval_loss]),
        [.step, .eval_loss] | .[1] |= (. * 1e4 | round)' m.jsonl)
    before=$(fingerprint .)
    [[ $(held_out --model "$model" "${SMALL[@]}" "${held[@]}") == "${after[0]}" ]]
    [[ $(held_out --checkpoint c --resume-from 1 "${held[@]}") == "${after[1]}" ]]
    [[ $(held_out --model "$model" --resume-from c/step-00000001 "${held[@]}") == "${after[1]}" ]]
    [[ $(RANKS=4 LAYOUT=pp=2,dp=2,zero=3 held_out --checkpoint c --data held.txt) == "${after[2]}" ]]
    [[ $(held_out --model out --seq 24 --batch 4 "${held[@]}") == "[0,${after[2]#*,}" ]]
    run -0 flock c/lock pentad-train --eval-only --checkpoint c "${held[@]}" --lr 1
    [[ $output == *'no effect: --lr'*'after step 2, the held-out loss is '* ]]
    [[ $(fingerprint .) == "$before" ]]

    refused 2 'needs weights' pentad-train --eval-only "${held[@]}"
    refused 2 'needs data' pentad-train --eval-only --model out
    refused 2 'leave --export out' pentad-train --eval-only --checkpoint c --export x "${held[@]}"
    refused 2 'no sound checkpoint to evaluate' pentad-train --eval-only --checkpoint d "${held[@]}"
    refused 2 'not with those of --model out' \
        pentad-train --eval-only --checkpoint c --model out "${held[@]}"
    [[ ! -e d ]]
}

@test "a Hub name is found in the local cache, or else the message says how to fetch it" {
    need_ranks
    unset HF_HUB_CACHE HUGGINGFACE_HUB_CACHE HF_HOME XDG_CACHE_HOME
    local repository=.cache/huggingface/hub/models--acme--tiny-1.5
    mkdir -p "$repository"/{refs,snapshots/{0aa,f00}}
    ln -s "$FIXTURES"/llama/* "$repository/snapshots/f00"
    printf f00 >"$repository/refs/main"
    HOME=$PWD pentad run -n 2 --layout tp=2 --model acme/tiny-1.5 -- \
        pentad-train --model acme/tiny-1.5 "${SMALL[@]}" --steps 1 --no-save --metrics hub.jsonl
    alone --model "$FIXTURES/llama" "${SMALL[@]}" --steps 1 --no-save --metrics path.jsonl
    same_metrics hub.jsonl path.jsonl 1e-5
    jq -e '.job.model == "acme/tiny-1.5"' hub.jsonl

    local plan=(pentad plan --model acme/tiny-1.5 --layout 'auto,seq=64,batch=8' --nodes 1:dgx-h100)
    HF_HOME=.cache/huggingface "${plan[@]}" --sbatch | grep -x model=acme/tiny-1.5
    HF_HOME=nowhere HF_HUB_CACHE=.cache/huggingface/hub "${plan[@]}"
    HF_HOME=nowhere refused 2 'nowhere/hub has none.*hf download acme/tiny-1.5' "${plan[@]}"
    HOME=$PWD refused 2 'hf download acme/other' pentad-train --model acme/other "${SMALL[@]}"
    refused 2 'does not exist; .*directory$' pentad-train --model a/config.json "${SMALL[@]}"
}

@test "events are written as the run goes, and never among another run's" {
    alone "${TINY[@]}" --steps 1 --checkpoint c --tensorboard c/events
    alone "${TINY[@]}" --steps 2 --checkpoint c --tensorboard c/events
    before=$(cksum c/events/events.*)
    run -0 alone "${TINY[@]}" --steps 1 --no-save --tensorboard c/events
    [[ $output == *"this one's events go to c/events/run-"* && $(cksum c/events/events.*) == "$before" ]]
    [[ $(wc -l <<<"$before") == 2 && $(find c/events/run-* -type f | wc -l) == 1 ]]
    refused 2 'tensorboard' pentad-train "${TINY[@]}" --tensorboard "$TEXT/events"
    refused 2 'lies in --export' pentad-train "${TINY[@]}" --tensorboard out/events --export out

    pentad-train "${TINY[@]}" --steps 1000000 --no-save --tensorboard live >/dev/null 3>&- &
    await grep -qrs grad_norm live && rm -r live && await grep -qrs grad_norm live
    kill $!
    grep -qr brain.Event live
}

@test "trouble with the events does not end training" {
    hold 1 "" "${TINY[@]}" --steps 3 --checkpoint c --tensorboard events
    rm -r events && touch events
    release 0
    [[ $(grep -c 'events wait in memory' log) == 1 && $(saved c) == 3 ]]
    grep 'last events were not written' log
}
