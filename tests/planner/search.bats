#!/usr/bin/env bats
# `pentad plan` with a model: the prediction, and the search.

load ../topology/helpers

TINY=$PENTAD_SRCDIR/tests/fixtures/llama

@test "a small model on one node uses no tensor parallelism" {
    use_captures
    for stack in '' ,stack={pentad,megatron,torchtitan,deepspeed} ,seq=8192,batch=64 ,seq=2048,batch=8; do
        holds '.layout.tp == 1 and .prediction.fits' --layout "auto$stack" --nodes 1:dgx-h100 \
            --model data/models/llama-3.2-1b.json
    done
}

@test "on bridged pairs, tensor groups stay in a pair" {
    use_captures
    local paired='.dimensions[] | select(.name == "tp") | .degree <= 2 and (.by_link | keys) - ["gpu"] == []'
    for stack in '' ,stack=megatron ,stack=pentad; do
        holds "$paired" --layout "auto$stack" --nodes 1:h100-nvl --model data/models/llama-3.1-8b.json
        holds "$paired" --layout "auto$stack" --nodes 8:h100-nvl --model data/models/llama-3.1-70b.json
        holds "$paired" --layout "auto$stack" --nodes 1:data/smi/4xa100-pcie-bridged-pairs.txt \
            --model data/models/llama-3.1-8b.json
    done
}

@test "experts are not spread in groups that would straddle the job's racks" {
    use_captures
    for nodes in 32 36; do
        holds '.prediction | .seconds.ep < 0.25 * .step_seconds' --layout auto \
            --nodes $nodes:gb200 --model data/models/qwen3-235b-a22b.json
    done
}

@test "a plan shows the memory that our worker needs beyond its peak" {
    local job=(--nodes 1:dgx-h100 --model "$TINY")
    holds '.prediction.headroom_gib == 0' --layout tp=2 "${job[@]}"
    # The driver's 1.5 GB, and NCCL's 126 MiB for the world and 640 for the replicas.
    holds '.prediction.headroom_gib - 2.145 | fabs < 1e-3' --layout dp=8,stack=pentad "${job[@]}"
    pentad plan --layout dp=8,stack=pentad "${job[@]}" | grep 'at the peak, and 2.15 more must stay free$'
}

@test "LLaMA 7B on a trillion tokens comes within 25% of its reported GPU-hours" {
    use_captures
    holds '.cost.gpu_hours / 82432 | . > 0.75 and . < 1.25' --layout auto,seq=2048,batch=2048 \
        --nodes 256:dgx-a100 --model data/models/llama-2-7b.json --tokens 1T
}

@test "every model gets a layout that fits, and planning that layout gives the same prediction" {
    use_captures
    for model in data/models/*.json; do
        pentad plan --layout auto --nodes 128:dgx-h100 --model "$model" --json >chosen
        jq -e '.prediction.fits and .best[0].spec == .spec and (.best | length > 1)' chosen
        same "$(query .prediction.step_seconds plan --layout "$(jq -r .spec chosen)" \
            --nodes 128:dgx-h100 --model "$model")" "$(jq .prediction.step_seconds chosen)"
    done
}

@test "each stack is offered only what it accepts, and gets its flags" {
    use_captures
    for stack in pentad megatron torchtitan deepspeed; do
        for model in llama-3.1-70b qwen3-30b-a3b; do
            local job=(--nodes 16:dgx-h100 --model "data/models/$model.json")
            pentad plan --layout "auto,stack=$stack" "${job[@]}" >text
            grep -A1 "^Flags for $stack" text | grep -E -- '--seq|--training.seq_len'
            query '.best[].spec' plan --layout "auto,stack=$stack" "${job[@]}" >specs
            while read -r spec; do
                pentad plan --layout "$spec" --nodes 16:dgx-h100 >/dev/null
            done <specs
        done
    done
    refuses 'has no nvfp4; use bf16, fp8 or fp8-block' plan --layout auto,stack=pentad,dtype=nvfp4 "${job[@]}"
    refuses 'fp8' plan --layout auto,dtype=fp8 --nodes 1:dgx-a100 --model "$TINY"
    holds '.prediction.fits' --layout auto,stack=pentad --nodes 256:dgx-h100 --model data/models/deepseek-v3.json
    echo '{"model_type": "qwen3_next"}' >next.json
    refuses 'stack=pentad' plan --layout auto,stack=pentad --nodes 256:dgx-h100 --model next.json
}

@test "the plan says why the obvious layouts lose" {
    use_captures
    pentad plan --layout auto,batch=1024 --nodes 256:dgx-h100 --model data/models/llama-3.1-405b.json >out
    cat out
    grep -E '^Prediction, not a measurement' out
    grep -E '^  data parallel alone +cannot run: batch=1024 is not a multiple of dp' out
    pentad plan --layout auto --nodes 16:dgx-h100 --model data/models/llama-3.1-70b.json >out
    grep -E '^  data parallel alone +does not fit: needs [0-9]+ GiB of ' out
    pentad plan --layout auto --nodes 4:rtx-5090 --model data/models/llama-3.2-1b.json >out
    grep -E '^  tensor parallel in each node +.*long.*: more tensor communication' out
}

@test "when nothing fits, the GPUs that it names are enough" {
    use_captures
    local model=(--model data/models/llama-3.1-405b.json)
    refuses 'no layout fits on 16 GPUs' plan --layout auto --nodes 2:dgx-h100 "${model[@]}"
    local nodes
    nodes=$(sed -E 's/.* GPUs would do, on ([0-9]+) nodes$/\1/' err)
    holds .prediction.fits --layout auto --nodes "$nodes:dgx-h100" "${model[@]}"
    refuses 'no layout fits' plan --layout auto --nodes "$((nodes / 2)):dgx-h100" "${model[@]}"
    holds "(.prediction.fits | not) and .prediction.gpus_needed == 8 * $nodes" --layout tp=8 \
        --nodes 2:dgx-h100 "${model[@]}"
}

@test "a layout that was given stays, and is set beside better ones" {
    holds '.spec == "dp=1,tp=2,pp=2,cp=2,ep=1,world=8" and (.prediction.chosen | not)
        and .best[0].step_seconds < .prediction.step_seconds and (.best[0].remark | test("shorter"))
        and (.prediction | ([.seconds[]] | add) / .step_seconds - 1 | fabs < 1e-4)
        and (.prediction | ([.memory_gib[]] | add) / .peak_memory_gib - 1 | fabs < 1e-4)
        and (.notes[0] | test("assumes seq=[0-9]+,batch="))' \
        --layout tp=2,pp=2,cp=2 --nodes 1:dgx-h100 --model "$TINY"
}

@test "an unknown GPU is assumed for a placement, but refused by name for a choice" {
    use_captures
    holds '.prediction.device_assumed' --layout auto --nodes 2:data/smi/2gpu-nvlink-bridge.txt --model "$TINY"
    holds '.prediction | .device == "L40S" and (.device_assumed | not)' --layout auto \
        --nodes 2:pretend --model "$TINY" --device l40s
    refuses 'H100' plan --layout auto --nodes 2:pretend --model "$TINY" --device h10
    holds '.prediction.device_assumed' --layout '' --nodes 1:data/hwloc/power8-4xp100-nvlink.xml --model "$TINY"
    refuses P100 plan --layout auto --nodes 1:data/hwloc/power8-4xp100-nvlink.xml --model "$TINY"
}

@test "every preset is a known device" {
    for preset in $(pentad plan --help | sed -n 's/^Presets: //p' | tr -d ,); do
        holds '.prediction.device_assumed | not' --layout auto \
            --nodes "2:$preset" --model "$TINY"
    done
}

@test "options that cannot take effect are refused" {
    refuses 'auto needs a model' plan --layout auto --nodes 1:dgx-h100
    refuses '--tokens needs a model' plan --layout tp=2 --nodes 1:dgx-h100 --tokens 1T
    refuses 'leave --nodes out' plan --replay runs.csv --nodes 1:dgx-h100
    refuses 'add --replay' plan --calibrate out.csv
    refuses 'leave --json out' plan --layout auto --nodes 1:dgx-h100 --model "$TINY" --sbatch --json
    refuses 'tp=3' plan --layout auto,tp=3 --nodes 3:dgx-h100 --model "$TINY"
    refuses "chunks are more than the model's" plan --layout pp=2,vpp=8 --nodes 1:dgx-h100 --model "$TINY"
    refuses "chunks are more than the model's" plan --layout auto,vpp=8 --nodes 1:dgx-h100 --model "$TINY"
}
