#!/usr/bin/env bats
# pentad run -n, and pentad run under mpirun.
# shellcheck disable=SC2016 # the ranks expand these

load helpers

setup_file() {
    command -v mpirun >/dev/null || export NO_MPIRUN=1
}

ranks() {
    [[ -z ${NO_MPIRUN-} ]] || skip "mpirun is not installed"
    run --separate-stderr timeout 120 pentad run "$@"
}

@test "-n starts the ranks, each with its coordinates" {
    ranks --layout tp=2 -n 4 -- sh -c 'echo $RANK/$WORLD_SIZE $PENTAD_TP_RANK $PENTAD_DP_RANK'
    succeeded_quietly
    printed '0/4 0 0' '1/4 1 0' '2/4 0 1' '3/4 1 1'
}

@test "an MPI program runs on more ranks than cores" {
    need_mpi_program
    ranks --layout tp=2,pp=2 -n 8 -- "$SUM_RANKS"
    succeeded_quietly
    printed 'sum 28'
}

@test "the exit status is the command's, and mpirun adds nothing" {
    ranks --layout dp=2 -n 2 -- sh -c '[ $RANK = 0 ] || exit 75; exec sleep 60'
    # shellcheck disable=SC2154 # bats sets it
    [[ $status == 75 && -z $output && -z $stderr ]]
}

@test "ranks that succeed are a success, though mpirun has not seen them finalize" {
    need_mpi_program
    SKIP_FINALIZE=1 ranks --layout dp=2 -n 2 -- "$SUM_RANKS"
    succeeded_quietly
    printed 'sum 1'
}

@test "a mistake is reported once" {
    ranks --layout tp=3 -n 4 -- echo started
    refused "3*4"
    ranks --layout tp=2 -n 0 -- echo started
    refused '--ranks takes a whole number from 1 to 4096, not "0"'
    ranks --layout tp=2 -n 4 --model missing -- echo started
    refused "missing"
}

@test "ranks get cores of their own, unless bind=none" {
    (($(nproc) >= 2)) || skip "needs two CPUs"
    local show=(awk '/^Cpus_allowed_list/ { print $2 }' /proc/self/status)
    ranks --layout dp=2 -n 2 -- "${show[@]}"
    [[ $status == 0 && ${#lines[@]} == 2 && ${lines[0]} != "${lines[1]}" ]]
    ranks --layout dp=2,bind=none -n 2 -- "${show[@]}"
    printed "$("${show[@]}")" "$("${show[@]}")"
}

@test "where links are in pairs, GPUs are ordered so that tensor groups are linked" {
    CUDA_VISIBLE_DEVICES=0,2,1,3 ranks --layout tp=2,strict -n 4 --node h100-nvl -- \
        sh -c '[ $RANK != 0 ] || echo $CUDA_VISIBLE_DEVICES'
    succeeded_quietly
    printed 0,1,2,3
}

@test "it works under the user's own mpirun" {
    [[ -z ${NO_MPIRUN-} ]] || skip "mpirun is not installed"
    run --separate-stderr timeout 120 mpirun --allow-run-as-root --oversubscribe -n 2 \
        --mca plm isolated --mca oob_tcp_if_include lo --mca orte_allowed_exit_without_sync 1 \
        pentad run --layout pp=2 -- printenv PENTAD_PP_RANK
    succeeded_quietly
    printed 0 1
}

@test "-n leaves mpirun's PMIx to the program" {
    ranks --layout dp=2 -n 2 -- sh -c 'echo $RANK$PMIX_MCA_gds$SLURM_PENTAD_MEETING'
    succeeded_quietly
    printed 0 1
}
