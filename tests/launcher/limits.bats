#!/usr/bin/env bats
# Input past each limit is refused, by name and within a cap on memory.
# shellcheck disable=SC2154 # limits.bash sets the variables

load limits

# AddressSanitizer reserves terabytes of addresses, so it goes without the cap.
capped() (
    [[ ${PENTAD_SANITIZERS:-no} != no ]] || ulimit -v "$MEMORY_CAP_KIB"
    exec "$@"
)

# refuses_all PREFIX: the inputs of LIMITS whose names start so.
refuses_all() {
    local name message code tried=0
    while read -r name message; do
        [[ $name == "$1"* ]] || continue
        echo "$name"
        mkdir "$BATS_TEST_TMPDIR/$name"
        cd "$BATS_TEST_TMPDIR/$name" || return
        "$name"
        code=0
        capped "${command[@]}" >out 2>err || code=$?
        cat err
        [[ $code == $(status_of "$name") && ! -s out && $(wc -l <err) == 1 ]]
        [[ $(<err) == "pentad: "*"$message"* ]]
        rm -r "$PWD"
        tried=$((tried + 1))
    done <<<"$LIMITS"
    ((tried > 0))
}

@test "the limits of a spec" {
    refuses_all spec_
}

@test "the limits on nodes and ranks" {
    refuses_all plan_
}

@test "the limits of a hostlist" {
    refuses_all hostlist_
}

@test "the limits of a fabric" {
    refuses_all fabric_
}

@test "the limits of YAML" {
    refuses_all yaml_
}

@test "the limits of a capture" {
    refuses_all capture_
}

@test "the limits on what tasks exchange" {
    refuses_all exchange_
}

@test "ten times the usual size is within every limit" {
    cd "$BATS_TEST_TMPDIR"
    while read -r name size; do
        [[ $name ]] || continue
        "$name" $((10 * size))
        capped "${command[@]}" >out
        grep -Eq '[0-9]+ (ranks|GPUs|cores)' out
    done <<<"$SIZES"
}
