#!/usr/bin/env bats
# The sbatch scripts in docs/examples. tests/worker/requeue.bats runs long-run.sbatch.
# shellcheck disable=SC2016 # shells in the sandbox expand these

load ../slurm/helpers

export EXAMPLES=$PENTAD_SRCDIR/docs/examples

# submit NAME NODES [ARGUMENT]...: runs that example with a python and a torchrun that only show
# their arguments.
submit() {
    mkdir -p bin
    printf '#!/bin/sh\necho "${0##*/} $*"\n' | tee bin/python >bin/torchrun
    chmod +x bin/*
    PATH=$PWD/bin:$PATH in_sandbox --nodes "$2:dgx-h100" <<END
sbatch --quiet --wait -o out -e err "\$EXAMPLES/$1.sbatch" ${*:3} || { cat err >&2; exit 1; }
sort out | uniq -c | sed 's/^ *//'
END
    [[ $status == 0 && ${#lines[@]} == 1 ]]
}

@test "the worker's example trains" {
    command -v pentad-train || skip "built without the worker"
    in_sandbox <<'END'
sbatch --quiet --wait -o log "$EXAMPLES/pentad-train.sbatch" "$EXAMPLES/tiny-moe.json" \
    "$MODELS/text.txt" --steps 3 || { cat log >&2; exit 1; }
END
    succeeded_quietly
    jq -es 'length == 3 and .[2].loss < .[0].loss' metrics-*.jsonl
    jq -e '.world == 16' placement-*.json
}

@test "the Megatron example hands every rank the layout's flags" {
    submit megatron 8
    [[ $output == '64 python pretrain_gpt.py --tensor-model-parallel-size 2 '*' --num-layers 32 '* ]]
}

@test "the torchtitan example hands every torchrun the layout's flags" {
    submit torchtitan 4
    [[ $output == '4 torchrun -m torchtitan.train --module '*'data_parallel_shard_degree 8 '* ]]
}

@test "the DeepSpeed example hands every rank flags that agree with its file" {
    submit deepspeed 4
    local agreed
    agreed=$(jq -r '"batch-size \(.train_batch_size) --micro-batch-size " +
        "\(.train_micro_batch_size_per_gpu) *--zero-stage \(.zero_optimization.stage) "' deepspeed-*.json)
    [[ $output == '32 python pretrain_gpt.py '*$agreed* ]]
}

@test "the pyxis example places every rank of the script" {
    # An srun that takes pyxis's options. containers.bats tests what pyxis would then do.
    mkdir bin
    cat >bin/srun <<END
#!/bin/bash
echo "\${*:1:3}" >container
exec $(command -v srun) sh -c '"\$@" "\$PENTAD_LAYOUT"' sh "\${@:4}"
END
    submit pyxis 4 image.sqsh script.py --flag
    [[ $output == '32 python script.py --flag dp=2,tp=8,pp=2,'* ]]
    [[ $(<container) == '--container-image=image.sqsh --container-mounts='*' --container-workdir=/work' ]]
}

@test "sbatch reads an example's layout at submission" {
    sed 's/tp=8/tp=7/' "$EXAMPLES/pyxis.sbatch" >wrong.sbatch
    in_sandbox --nodes 4:dgx-h100 <<<'sbatch --quiet --hold wrong.sbatch'
    refused '7*1*2 = 14 does not divide the 32 ranks'
}
