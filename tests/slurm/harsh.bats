#!/usr/bin/env bats
# The launch tests again, under cgroups and with an address for each node.
# shellcheck disable=SC2154 # start_busy_sandbox sets directory

load helpers
load sandbox

# again FILE, within tests/.
again() {
    need_harsh
    SANDBOX_OPTIONS=$HARSH run -0 bats --tap --print-output-on-failure "$PENTAD_SRCDIR/tests/$1"
    [[ $output == *$'\nok 1 '* ]]
}

@test "launch" {
    again slurm/launch.bats
}

@test "usage" {
    again slurm/usage.bats
}

@test "placement" {
    again slurm/placement.bats
}

@test "fabric" {
    again slurm/fabric.bats
}

@test "per-node" {
    again frameworks/per-node.bats
}

@test "renumbering" {
    again frameworks/renumbering.bats
}

@test "no cgroup outlives a SIGKILL, though a job is suspended and another sandbox runs" {
    need_harsh
    local target pids groups
    for target in front keeper; do
        # shellcheck disable=SC2086 # two options
        start_busy_sandbox $HARSH
        mapfile -t pids < <(descendants "$front")
        mapfile -t groups < <(find /sys/fs/cgroup -name "${directory##*/}" 2>/dev/null)
        ((${#groups[@]} == 3))
        SLURM_CONF=$directory/slurm.conf nsenter --net --target "${pids[0]}" scontrol suspend 1
        # shellcheck disable=SC2086
        in_sandbox $HARSH <<<'srun -N2 hostname'
        printed n1 n3
        wait_for grep -rqs --include=freezer.state FROZEN "${groups[@]}"
        if [[ $target == front ]]; then kill -KILL "$front"; else kill -KILL "${pids[0]}"; fi
        if wait "$front"; then false; fi
        front=
        wait_for all_gone "$directory" "${pids[@]}"
        [[ -z $(ls -d "${groups[@]}" 2>/dev/null) ]]
    done
}
