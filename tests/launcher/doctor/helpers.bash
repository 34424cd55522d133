# Shared by the tests of `pentad doctor` on one node.
# shellcheck disable=SC2154 # bats sets status and output

bats_require_minimum_version 1.5.0

# Each test has a directory, with an empty machine in ./root, and is in no job.
enter() {
    cd "$BATS_TEST_TMPDIR" || return
    umask 022
    unset "${!SLURM@}" RANK WORLD_SIZE
    mkdir root
}

# doctor OPTION...: as `run`. Whatever is found, a doubt or a fault must come with a fix, and the
# exit status must follow from the verdicts.
doctor() {
    run --separate-stderr pentad doctor --json --root root "$@"
    FINDINGS=$(jq -r '.findings[] | "\(.check) \(.verdict) \(.message) | \(.fix)"' <<<"$output")
    printf 'status: %s\n%s\n%s\n' "$status" "$stderr" "$FINDINGS"
    local faulty=0
    [[ $(found '[^ ]*' faulty) == 0 ]] || faulty=1
    [[ $status == "$faulty" && -z $stderr ]] &&
        ! grep -Eq '^[^ ]* (doubtful|faulty) .* \| null$' <<<"$FINDINGS"
}

# found CHECK VERDICT: how many such findings there are.
found() {
    grep -Ec "^$1 $2 " <<<"$FINDINGS" || true
}

# says CHECK VERDICT PATTERN: that is among the findings. The pattern may reach into the fix.
says() {
    local line
    while read -r line; do
        # shellcheck disable=SC2053 # it is a pattern
        [[ $line != "$1 $2 "*$3* ]] || return 0
    done <<<"$FINDINGS"
    return 1
}

# troubles COUNT: so many findings are doubts or faults.
troubles() {
    [[ $(found '[^ ]*' '(doubtful|faulty)') == "$1" ]]
}

# only CHECK VERDICT PATTERN: that is the one trouble, and its check does not pass as well.
only() {
    says "$@" && troubles 1 && [[ $(found "$1" sound) == 0 ]]
}

# fact NAME VALUE
fact() {
    [[ $(jq -r --arg name "$1" '.facts[] | select(.name == $name).value' <<<"$output") == "$2" ]]
}
