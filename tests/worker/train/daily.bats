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
