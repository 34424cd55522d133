#!/usr/bin/env bats
# Input past each limit is refused, by name and within a cap on memory.
# shellcheck disable=SC2154 # limits.bash sets the variables

load training
load limits

# refused_by_name MESSAGE: the command that an input has left exits 2, and says so.
refused_by_name() (
    local status=0
    # AddressSanitizer reserves terabytes of addresses.
    [[ ${PENTAD_SANITIZERS:-no} != no ]] || ulimit -v "$MEMORY_CAP_KIB"
    timeout 120 "${command[@]}" 2>err || status=$?
    cat err
    [[ $status == 2 && $(<err) == *"$1"* ]]
)

# refuses_all PREFIX: the inputs of LIMITS whose names start so.
refuses_all() {
    local name message tried=0
    while read -r name message; do
        echo "$name"
        mkdir "$BATS_TEST_TMPDIR/$name"
        cd "$BATS_TEST_TMPDIR/$name" || return
        "$name"
        refused_by_name "$message"
        rm -r "$PWD"
        tried=$((tried + 1))
    done < <(grep "^$1" <<<"$LIMITS")
    ((tried > 0))
}

@test "the limits of a model's config" {
    refuses_all config_
}

@test "the limits of the numeric options" {
    refuses_all option_
}

@test "the limits of training data" {
    refuses_all data_
}

@test "the limits of safetensors files" {
    refuses_all weights_
}

@test "the limits of a checkpoint" {
    refuses_all checkpoint_
}

@test "the limits of what an export reads" {
    refuses_all export_
}

@test "the limits of the planner's tables" {
    refuses_all table_
}

@test "the limits of a metrics file" {
    refuses_all metrics_
}
