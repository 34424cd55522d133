#!/usr/bin/env bats
# The worker, against PyTorch and transformers themselves. `make check-peers` runs this.

load ../slurm/helpers

# The oracle is transformers' own PyTorch code, and not the kernels that it would fetch from the Hub.
export USE_HUB_KERNELS=NO

python() {
    "$PENTAD_BUILDDIR/peers/prefix/bin/python" -B "$@"
}

@test "the fixtures hold what transformers and PyTorch compute" {
    python "$BATS_TEST_DIRNAME/check_fixtures.py"
}

@test "transformers loads each family's export, and gets our loss on the next batch" {
    need_mpi_program
    python "$BATS_TEST_DIRNAME/load_export.py"
}

@test "a config drawn from transformers' classes either matches or is refused" {
    python "$BATS_TEST_DIRNAME/random_configs.py"
}

@test "under our masks, transformers' dropout gives our gradients" {
    python "$BATS_TEST_DIRNAME/dropout.py"
}

@test "the narrow types have torchao's bits, products and gradients" {
    PENTAD_BACKEND_PATH=$PENTAD_BUILDDIR/kernels/cpu/.libs \
        python "$BATS_TEST_DIRNAME/narrow.py" "$PENTAD_BUILDDIR/tests/peers/narrow"
}

@test "TensorBoard reads the values of --metrics, after a resume and after going back" {
    python "$BATS_TEST_DIRNAME/read_events.py"
}

@test "fine-tuning the real GPT-2 on four ranks follows transformers' losses" {
    need_mpi_program
    python "$BATS_TEST_DIRNAME/finetune_gpt2.py"
}

@test "SmolLM2's conversations have the tokens of apply_chat_template, and its mask" {
    python "$BATS_TEST_DIRNAME/chat_template.py"
}

@test "each family's adapters train as PEFT's do, and PEFT loads them" {
    python "$BATS_TEST_DIRNAME/lora.py"
}

@test "fine-tuning a real chat model on four ranks follows transformers and PEFT, and teaches it" {
    need_mpi_program
    python "$BATS_TEST_DIRNAME/finetune_chat.py"
}

# Its times mean nothing beside other tests. Its check that both sides train one model does.
@test "the comparison of speed with PyTorch is between equal models" {
    jq '.num_hidden_layers = 2 | .vocab_size = 512' "$PENTAD_SRCDIR/tests/bench/smollm2-135m.json" >model.json
    run -0 --separate-stderr python "$PENTAD_SRCDIR/tests/bench/compare.py" --model model.json \
        --seq 32 --batch 2 --mbs 2 --threads 1 --modes pentad,eager --rounds 1 --json
    # shellcheck disable=SC2154 # bats sets it
    [[ $stderr == *'the losses and gradient norms agree'* ]]
    jq -e '.failed == [] and (.ratios[0] | .to == "eager" and .speed > 0 and .memory > 0)' <<<"$output"
}
