#!/usr/bin/env bats
# The real backend with one fault put in by a script in mutants/. Unchanged, it passes the same
# self-test on the same seed in backend.bats.

load self_test

# caught MUTANT RANKS PATTERN
caught() {
    self_test "mutants/$1" 1 "$2"
    [[ $status -ne 0 && $output =~ $3 ]]
}

@test "a removed barrier is caught" {
    caught barrier 1 'FAILED sum_rows '
}

@test "a removed cp.async wait is caught" {
    caught copy-wait 1 'FAILED attention '
}

@test "tiles without the swizzle are caught" {
    caught unswizzled 1 'gpusim: .*ldmatrix has a bank conflict of 8 ways'
}

@test "an out-of-bounds write is caught" {
    caught out-of-bounds 1 'gpusim: .*out-of-bounds access 4 bytes before'
}

@test "a removed stream wait before a collective is caught" {
    caught wait-before 3 '(all_reduce|all_gather|reduce_scatter|exchange) \(.* is wrong'
}

@test "a removed stream wait after a collective is caught" {
    caught wait-after 3 '(all_reduce|all_gather|reduce_scatter|exchange) \(.* is wrong'
}

@test "a mismatched collective is caught" {
    caught mismatch 3 'gpusim: .*mismatch: rank [0-9] is in ncclAllReduce'
}

@test "a deadlock is caught" {
    caught deadlock 3 'gpusim: deadlock: process [0-9]+ is in ncclSend'
}
