#!/usr/bin/env bats
# The real frameworks, on CPUs, under a layout that moves rank 0 off Slurm's first node.
# `make check-peers` installs them, and runs this.
# shellcheck disable=SC2016 # shells in the sandbox expand these

load ../slurm/helpers

export PEERS=$PENTAD_SRCDIR/tests/peers
export PYTHON_BIN=$PENTAD_BUILDDIR/peers/prefix/bin
export JOB='-N2 --gpus-per-node=2 --parallel-layout-report=report.json'
export DS_ACCELERATOR=cpu HF_HUB_OFFLINE=1 SANDBOX_SECONDS=600

# placed <SCRIPT: its four ranks have trained together, each where the report says.
placed() {
    need_node_addresses
    with_rank_0_on_n2 --node-addresses
    succeeded_quietly
    jq -e '[.ranks[].host] == ["n2", "n2", "n1", "n1"]' report.json
    diff <(jq -r '.ranks[] | "rank \(.rank) \(.host) \(.gpu) -2.5"' report.json) \
        <(grep -o 'rank [0-9] n.*' <<<"$output" | sort)
}

# train FRAMEWORK LAYOUT, with a task for each GPU.
train() {
    placed <<<"srun \$JOB --ntasks-per-node=2 --parallel-layout=$2 \"\$PYTHON_BIN/python\" \"\$PEERS/train.py\" $1"
}

@test "PyTorch" {
    train pytorch dp=4
}

@test "torchrun" {
    placed <<'END'
srun $JOB --ntasks-per-node=1 --parallel-layout=per-node,dp=4 "$PYTHON_BIN/torchrun" "$PEERS/train.py" pytorch
END
}

@test "transformers' Trainer" {
    train transformers dp=4
}

@test "Lightning, with no further word" {
    train lightning dp=4
}

@test "Lightning with stack=lightning, which leaves it its Slurm features" {
    train lightning dp=4,stack=lightning
    # shellcheck disable=SC2154 # bats sets it
    [[ $stderr == *'environment SLURMEnvironment'* ]]
}

@test "DeepSpeed" {
    train deepspeed dp=4
}

@test "JAX with stack=jax" {
    train jax dp=4,stack=jax
}

@test "pentad supervise restarts PyTorch without the node of a killed rank, to the same weights" {
    in_sandbox <<'END'
job() {
    salloc -Q -N3 --ntasks-per-node=1 pentad supervise --spares 1 --record "$1.jsonl" --progress "$1.pt" \
        -- srun --parallel-layout=dp=2 "$PYTHON_BIN/python" "$PEERS/resume.py" "$1.pt" "${@:2}"
}
job whole >whole.out
job broken 5 >broken.out
END
    ((status == 0))
    [[ $(<whole.out) == 'from 0, weight '* && $(<broken.out) == "$(sed 's/from 0/from 5/' whole.out)" ]]
    jq -es 'map(.cause // empty) == ["blamed rank", "done"] and .[1].blamed == "n3"
        and .[2].spares == null and .[2].job == .[0].job' broken.jsonl
}

@test "an MPI program with pentad hostfile" {
    need_pmix
    need_mpi_program
    placed <<'END'
salloc -Q -N2 --gpus-per-node=2 --exclusive sh -ec 'pentad hostfile --layout dp=4 >hosts
    SLURM_HOSTFILE=hosts srun $JOB -m arbitrary -n4 --parallel-layout=dp=4 "$PENTAD_BUILDDIR/tests/peers/mpi-ranks"'
END
}

@test "PyTorch's device mesh has the report's groups, under srun and torchrun, with and without PMIx" {
    need_pmix
    "$PYTHON_BIN/python" -B "$PEERS/launch_pytorch.py"
}
