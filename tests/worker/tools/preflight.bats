# cuDNN's attention, and the check before the first step, on the simulator.
# shellcheck disable=SC2030,SC2031 # each test sets its own

load ../training
load ../attention

export PENTAD_SIM_ARCH=90
JOB=(--model "$MODELS/gpu-llama.json" --seq 32 --batch 4 --mbs 2 --steps 2)
SIM=(pentad-train --backend cuda-sim --data "$TEXT" "${JOB[@]}")

setup_file() {
    train "$BATS_FILE_TMPDIR/cpu" 1 "" "${JOB[@]}"
}

# trains_with ATTENTION NAME RANKS LAYOUT OPTION...: it has the cpu's gradients. Leaves NAME.out.
trains_with() {
    train "$2" "$3" "$4" "${JOB[@]}" --backend cuda-sim "${@:5}" >"$2.out" 2>&1 || { cat "$2.out" && false; }
    cat "$2.out"
    tensors compare "$2.safetensors" "${REFERENCE:-$BATS_FILE_TMPDIR/cpu}.safetensors" 0.03 0
    jq -es --arg wanted "$1" '.[0].job.attention == $wanted' "$2.jsonl"
}

@test "cuDNN is the default, and --attention builtin takes no workspace" {
    trains_with cudnn auto 1 ""
    trains_with builtin ours 1 "" --attention builtin
    jq -en --slurpfile a auto.jsonl --slurpfile b ours.jsonl \
        '$a[0].memory_gib.planned > $b[0].memory_gib.planned and $a[0].loss != $b[0].loss'
}

@test "each feature of attention matches the cpu through cuDNN, round rings of 1, 2 and 3" {
    for ranks in 1 2 3; do
        ring "$ranks" cuda-sim library
        grep -q 'took [1-9][0-9]* forward and [1-9]' ring.out
    done
}

@test "documents go through cuDNN, but for those that cross the ring" {
    export TEXT=$FIXTURES/documents REFERENCE=cpu
    train cpu 1 "" "${JOB[@]}" --document-mask
    trains_with cudnn one 1 "" --document-mask --attention cudnn
    trains_with mixed two 2 cp=2 --document-mask
    grep -q 'part of the attention: cuDNN .* has no mask for documents' two.out
    refused 2 'attention cudnn cannot run .* documents .*; use --attention auto' \
        pentad run -n 2 --layout cp=2 -- pentad-train --backend cuda-sim --data "$TEXT" \
        "${JOB[@]}" --document-mask --attention cudnn
}

@test "--attention cudnn is refused where it cannot run, and auto says what runs" {
    refused 2 'needs an NVIDIA GPU' pentad-train --data "$TEXT" "${JOB[@]}" --attention cudnn
    refused 2 'takes auto, cudnn or builtin' "${SIM[@]}" --attention mixed
    export PENTAD_SIM_FAULT=cudnn-plan
    refused 2 'cannot run .*cuDNN .* has no kernel' "${SIM[@]}" --attention cudnn
    trains_with builtin auto 1 ""
    grep -q 'own kernels run the attention: cuDNN' auto.out
}

@test "a cuDNN that disagrees in either pass is named, and used for neither" {
    for pass in forward backward; do
        PENTAD_SIM_FAULT=cudnn-$pass trains_with builtin "$pass" 1 ""
        (($(grep -c "rank 0 on .*: cuDNN 9.* disagrees .* $pass pass.* not used" "$pass.out") == 1))
    done
    PENTAD_SIM_FAULT=cudnn-backward refused 2 'cudnn cannot run .* disagrees' "${SIM[@]}" --attention cudnn
}

@test "a cuBLASLt that disagrees is named, and our own kernel does every matmul" {
    export PENTAD_SIM_FAULT=cublaslt
    trains_with cudnn dense 1 ""
    (($(grep -c 'rank 0 on .*: cuBLASLt .* disagrees .* not used' dense.out) == 1))

    JOB=(--model "$MODELS/gpu-gpt2.json" --seq 32 --batch 2 --steps 1 --dropout 0) # with biases
    train cpu 1 "" "${JOB[@]}"
    REFERENCE=cpu trains_with cudnn biased 2 tp=2
}

@test "a wrong stride, and an fp32 output for cuDNN, are caught before the first step" {
    for mutant in cudnn-stride cudnn-fp32; do
        PENTAD_BACKEND_PATH=$PENTAD_BUILDDIR/sim/mutants/$mutant:$PENTAD_BACKEND_PATH \
            trains_with builtin "$mutant" 2 cp=2
        grep -q 'cuDNN .* disagrees .* forward pass' "$mutant.out"
    done
}

@test "a GPU that disagrees with the CPU stops the job, and is named" {
    PENTAD_BACKEND_PATH=$PENTAD_BUILDDIR/sim/mutants/barrier:$PENTAD_BACKEND_PATH \
        refused 1 'rank 0 on .* \(GPU 0, GPU simulator.* failed its check .* is wrong' "${SIM[@]}"
    run ! grep -q '^step' refused.out
}

@test "--deterministic gives the same bits twice" {
    trains_with cudnn first 1 "" --deterministic
    trains_with cudnn second 1 "" --deterministic
    cmp first.safetensors second.safetensors
}

@test "every algorithm is timed, and one that runs is chosen; but none with --deterministic" {
    export PENTAD_SIM_FAULT=cublaslt-choice
    trains_with cudnn timed 1 ""
    local benchmark=(pentad-train --backend cuda-sim --benchmark --json "${JOB[@]}")
    "${benchmark[@]}" | jq -e '[.libraries.checks[] | select(.name == "matmul") | .candidates]
        | length > 9 and all(map(.seconds != null) == [false, true, true]
                             and (map(.chosen) | index(true)) > 0)'
    "${benchmark[@]}" --deterministic |
        jq -e '[.libraries.checks[].candidates[].seconds] | length > 9 and all(. == 0)'
}

@test "the benchmark reports every library's answers, and fills the GPU" {
    pentad-train --backend cuda-sim --benchmark --model "$MODELS/gpu-llama.json" --seq 16 \
        --batch 6 --steps 1 --results results.json >table
    grep -q '^libraries cuBLASLt .*; attention: cudnn, with cuDNN' table
    jq -e '.job.mbs == 6 and .libraries.cudnn_device.deviceVer == 900
        and (.libraries.checks | all(.verdict == "used" and .error <= 1))' results.json
    # Every shape that the step ran was checked before it.
    jq -e '[.operations[] | select(.name | test("matmul|attention")) | {name, variant, shape}]
        - [.libraries.checks[] | {name, variant, shape}] == []' results.json
    refused 2 'exists already' pentad-train --benchmark --model "$MODELS/gpu-llama.json" \
        --results results.json
}

@test "ranks that share the only GPU are told what to do" {
    CUDA_VISIBLE_DEVICES=0 refused 2 'each rank needs a GPU of its own.*--backend cpu' \
        pentad run -n 2 --layout dp=2 -- "${SIM[@]}"
}
