#!/usr/bin/env bats
# The cpu backend's collectives, under a real mpirun.

setup() {
    command -v mpirun >/dev/null || skip "no mpirun"
    program=$PENTAD_BUILDDIR/tests/kernels/cpu/ranks
    export PENTAD_BACKEND_PATH=$PENTAD_BUILDDIR/kernels/cpu/.libs
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp OMPI_MCA_mpi_yield_when_idle=1
    export OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_oob_tcp_if_include=lo
    export OMPI_MCA_orte_allowed_exit_without_sync=1 # as in launcher/launch/run.c
}

# ranks SCENARIO WORLD RANK...: starts one task per RANK, which MPI numbers in the order given.
ranks() {
    local scenario=$1 world=$2 rank tasks=()
    for rank in "${@:3}"; do
        tasks+=(: -n 1 "$program" "$scenario" "$rank" "$world")
    done
    timeout 120 mpirun --oversubscribe --bind-to none "${tasks[@]:1}" </dev/null
}

@test "the collectives pass the self-test when RANK is not MPI's rank" {
    run ranks self-test 5 3 0 4 1 2
    [ "$status" -eq 0 ]
    [ "$(grep -c passed <<<"$output")" -eq 20 ]
}

@test "long tensors travel in pieces, and a stream keeps its order" {
    ranks pieces 2 1 0
}

@test "a side stream does not block the host, however many messages it has" {
    ranks overlap 2 0 1
}

@test "a stream queues operations while the peer is away, and runs them in order" {
    ranks queue 2 0 1
}

@test "an MPI error sticks to the device" {
    run ranks mismatch 2 0 1
    [ "$status" -eq 1 ]
    [[ $output == *"an exchange failed: MPI_ERR_TRUNCATE"* ]]
}

@test "a world that is not MPI's is refused" {
    run ranks self-test 3 0 1
    [ "$status" -eq 2 ]
    [[ $output == *"WORLD_SIZE is 3, but MPI was started with 2 tasks"* ]]
}

@test "two tasks with one RANK are refused" {
    run ranks self-test 2 0 0
    [[ $status -ne 0 && $output == *"two tasks have the same one"* ]]
}

@test "a task that no MPI launcher started is told how to start" {
    run env -u PMIX_RANK -u PMI_RANK "$program" self-test 0 2
    [ "$status" -eq 2 ]
    [[ $output == *"srun --mpi=pmix"* ]]
}
