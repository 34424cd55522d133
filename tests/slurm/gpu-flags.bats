#!/usr/bin/env bats
# The manual's table of GPU flags, under real device cgroups. Every refusal's advice is followed.
# shellcheck disable=SC2016 # shells in the sandbox expand these

load helpers

export SANDBOX_SECONDS=900

# in_cluster <SCRIPT: n1 and n2 are whole, and other jobs hold two GPUs of n3 and of n4.
in_cluster() {
    need_harsh
    in_sandbox --cgroups <<END
source "\$PENTAD_SRCDIR/tests/slurm/gpu-flags.bash"
for node in n3 n4; do srun -Q -w \$node --gres=gpu:2 sh -c "touch \$node; sleep 900" & done
wait_for test -e n3 -a -e n4
with_driver
$(cat)
END
    succeeded_quietly
}

@test "every way to ask for GPUs gives each rank its own, or is refused with flags that do" {
    in_cluster <<'END'
table() {
    for gpus in --gres=gpu:$2 --gpus=$(($2 * 2)) --gpus-per-node=$2 --gpus-per-task=1 \
        "--gres=gpu:$2 --ntasks-per-gpu=1"; do
        for rest in {'',-n$(($2 * 2))}{'',' --gpu-bind=single:1'}; do
            for client in srun sbatch salloc job; do
                echo "$2|$client|$gpus|$rest|$(outcome $client -N2 -w $1 $gpus $rest)"
            done
        done
    done
}
table n1,n2 4 >whole &
table n3,n4 2
wait $!
cat whole
END
    [[ ${#lines[@]} == 160 ]]
    for line in "${lines[@]}"; do
        IFS='|' read -r each client gpus rest result <<<"$line"
        local expected="$((2 * each)) ranks"
        if [[ $gpus == --gpus-per-task=1 && $rest != -n* ]]; then
            # One task on each node, which keeps its binding if its job has counted the tasks.
            expected='2 ranks' result=${result#*--gpu-bind=none: }
        elif [[ $rest == *single* ]]; then
            expected="refused, then with --gpu-bind=none: $expected"
        fi
        # A job that was submitted without the layout may lack the CPUs.
        if [[ $client == job ]]; then result=${result#refused, then with --ntasks=*: }; fi
        [[ $result == "$expected" ]] || { echo "not '$expected': $line" && false; }
    done
}

@test "GPUs that Slurm may spread as it likes each get a task" {
    in_cluster <<'END'
for client in srun sbatch salloc; do
    outcome $client --gpus=10
    outcome $client --gpus=6 --cpus-per-gpu=2
    outcome $client -n8 --gres=gpu:4
    outcome $client -n6 --ntasks-per-gpu=1
done
END
    local refusal='refused, then with --ntasks=6 --gpus-per-task=1: 6 ranks'
    printed {10,6,8}' ranks'{,,} '6 ranks' "$refusal" "$refusal"
}

@test "a job that only inherits a layout keeps its request, and a step can do without the job's" {
    in_sandbox <<'END'
printf '#!/bin/sh\n%s\necho "$1 ${SLURM_NTASKS-none}"\n' '' >plain
printf '#!/bin/sh\n%s\necho "$1 ${SLURM_NTASKS-none}"\n' '#SBATCH --parallel-layout=tp=2' >own
sbatch -QW -N1 --parallel-layout=tp=1 --wrap '
    sbatch -QW -o 1 -N1 --gres=gpu:4 plain inherited
    sbatch -QW -o 2 -N1 --gres=gpu:4 own directive
    sbatch -QW -o 3 -N1 --gres=gpu:4 --parallel-layout=tp=2 plain typed'
PENTAD_PARALLEL_LAYOUT=tp=2 sbatch -QW -o 4 -N1 --gres=gpu:4 plain variable
sbatch -QW -o 5 -N1 --gpus=4 --parallel-layout=tp=2 --wrap \
    'srun --parallel-layout=off -n1 printenv SLURM_GPUS_ON_NODE'
cat 1 2 3 4 5
END
    printed 'inherited none' 'directive 4' 'typed 4' 'variable none' 4
}

@test "too many tasks are refused, and the advice leaves no GPU idle" {
    in_cluster <<'END'
for client in srun sbatch job; do
    outcome $client -N2 -w n1,n2 -n16 --gres=gpu:4
    outcome $client -N2 -w n3,n4 --ntasks-per-node=4 --gpus-per-node=2
    outcome $client -N2 -w n3,n4 --gres=gpu:2 --ntasks-per-gpu=2
done
END
    [[ ${#lines[@]} == 9 ]]
    [[ $(grep -c '^refused, then with [^:]*: 8 ranks$' <<<"$output") == 3 ]]
    [[ $(grep -c '^refused, then with [^:]*: 4 ranks$' <<<"$output") == 6 ]]
}

@test "too few tasks have the right NICs, and the advice uses the idle GPUs" {
    in_cluster <<'END'
for flags in '-n4 --gpus-per-task=2' '-n4 --gres=gpu:4' '--ntasks-per-node=2 --gpus=8' \
    '-n4 --gres=gpu:4 --ntasks-per-gpu=1'; do
    outcome srun -N2 -w n1,n2 $flags
    outcome srun -N2 -w n1,n2 $flags $(advice_in "$(grep idle said)")
done
END
    printed '4 ranks, 4 idle'{,,,} '8 ranks'{,,,}
}

@test "GPUs that only the nodes can count are not left idle unasked" {
    need_harsh
    in_sandbox --cgroups <<'END'
each='--exclusive --gres=gpu:2'
salloc -Q -w n1 $each : -w n2 $each srun --het-group=0,1 --parallel-layout=tp=1 echo started
END
    refused "2 of the step's 4 GPUs would stand idle*--ntasks-per-node"
}

@test "without a driver to ask, Slurm's variables are enough" {
    in_cluster <<'END'
without_driver
for flags in --gres=gpu:2 '--gpus-per-node=2 --gpu-bind=none' '-n4 --gpus-per-task=1'; do
    outcome srun -N2 -w n3,n4 $flags
done
END
    printed '4 ranks'{,,}
}

@test "pentad run, which cannot change the request, refuses tasks that are walled in" {
    in_cluster <<'END'
outcome run -w n3 -n2 --gpus-per-task=1
outcome run -w n1 -n2 --gpus-per-task=2
outcome run -w n3 -n2 --gres=gpu:2 --gpu-bind=map_gpu:1,0
without_driver
outcome run -w n1 -n4 --gpus-per-task=1
END
    printed 'refused, then with --gpu-bind=none: '{'2 ranks'{,,', 2 idle'},'4 ranks'}
}
