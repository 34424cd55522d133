#!/usr/bin/env bats
# The simulator against the small programs in probe/: each passes when sound, and fails when flawed.

setup() {
    ulimit -c 0
    unset CUDA_VISIBLE_DEVICES
}

probe() {
    run timeout 300 "$PENTAD_BUILDDIR/sim/${program:-probe}" "$@"
}

# catches NAME PATTERN, on each of $seeds
catches() {
    for seed in ${seeds:-1 2 3}; do
        echo "$1, seed $seed"
        PENTAD_SIM_SEED=$seed probe "$1" sound
        [[ $status -eq 0 && -z $output ]] || return
        PENTAD_SIM_SEED=$seed probe "$1" flawed
        [[ $status -ne 0 && $output =~ $2 ]] || return
    done
}

@test "a missing barrier gives a wrong answer" {
    catches barrier 'wrong answer'
    catches reuse-barrier 'wrong answer'
    catches warp-barrier 'wrong answer'
}

@test "blocks that rely on their order give a wrong answer" {
    catches block-order 'wrong answer'
}

@test "divergence is reported with both places" {
    catches divergent-barrier 'divergence: .* __syncthreads at .*kernels.cu:[0-9]+, but .*kernels.cu'
    catches divergent-shuffle '__shfl_xor_sync .*, but thread \(7, 0, 0\) is in __syncthreads'
    catches divergent-mma 'mma.sync .*, but thread \(7, 0, 0\) has exited'
}

@test "cp.async lands only at the wait that covers it" {
    catches copy-wait 'wrong answer'
}

@test "misaligned accesses are reported" {
    catches vector-alignment 'misaligned address .* requires 16 byte alignment'
    catches matrix-address 'ldmatrix at byte 8 of shared memory is not aligned to 16'
}

@test "out-of-bounds accesses are reported" {
    catches guard-page 'out-of-bounds access 0 bytes past the end of a 512-byte allocation'
    catches red-zone-after 'out-of-bounds write past the end of a 400-byte allocation'
    catches red-zone-before 'out-of-bounds write before a 512-byte allocation'
    catches shared-overrun 'out-of-bounds write beside 512 bytes of shared memory'
    catches copy-source 'cp.async of 4 bytes is out of bounds'
}

@test "AddressSanitizer sees the access itself, reads too" {
    export ASAN_OPTIONS=detect_leaks=0
    program=asan/probe catches stray-read 'AddressSanitizer.*READ of size 4.*stray_read'
    program=asan/probe catches shared-overrun 'AddressSanitizer.*WRITE of size 4.*shared_overrun'
}

@test "launches beyond the limits are refused" {
    catches grid-limit 'a grid of 1 x 65536 x 1'
    catches block-limit 'a block of 32 x 33 x 1'
    catches shared-opt-in '50176 bytes of shared memory, but the kernel is allowed 49152'
    catches shared-limit '102400 bytes of shared memory'
}

@test "host and device memory are kept apart" {
    catches host-access 'the host touched device memory'
    catches host-pointer 'holds a host pointer'
    catches copy-direction 'the destination must be host memory'
}

@test "new memory is poison, and freed memory is gone" {
    catches uninitialised 'wrong answer'
    catches use-after-free 'device memory that is freed'
}

@test "work is deferred, and streams keep no order among themselves" {
    catches pinned-reuse 'wrong answer'
    catches stream-wait 'wrong answer'
}

@test "cuBLASLt refuses what it does not promise to do" {
    catches leading-dimension 'the leading dimension 11 is too small for A'
    catches matrix-types 'cannot have the types'
    catches matrix-alignment 'B is not aligned to the 256 bytes'
    catches workspace 'needs 1024 bytes of workspace'
    catches matrix-overlap 'B overlaps D'
    catches matrix-extent 'needs 576 bytes of device memory'
}

@test "cuBLASLt has each narrow mode only on its GPUs, and in their forms and layouts" {
    local seeds=1
    probe narrow-form sound
    [[ $output != usage:* ]] || skip "the block modes need cuBLAS 12.9"
    [[ $status -ne 0 && $output == *"sm_86 lacks the scale mode SCALAR_32F"* ]]
    export PENTAD_SIM_ARCH
    for PENTAD_SIM_ARCH in 89 120 90; do
        catches narrow-form 'only in the TN form'
    done
    catches narrow-depth 'columns of 40 elements, 40 apart, are not multiples of 16 bytes'
    catches narrow-types 'cannot have the types'
    catches device-alpha 'alpha'
    catches block-tokens 'blocks of 128 do not suit a D of 48 x 6'
    catches two-squares 'cannot both have 128 x 128 blocks'
    probe scale-mode sound
    [[ $status -ne 0 && $output == *"sm_90 lacks the scale mode VEC32_UE8M0"* ]]

    PENTAD_SIM_ARCH=100
    probe narrow-form flawed
    [[ $status -eq 0 ]]
    probe two-squares sound
    [[ $status -ne 0 && $output == *"sm_100 lacks the scale mode BLK128x128_32F"* ]]
    catches scale-mode 'VEC16_UE4M3 is not for the type'
    catches mixed-modes 'VEC32_UE8M0 does not go with SCALAR_32F'
    catches scale-alignment 'the scales for VEC32_UE8M0 are misaligned'
    catches scale-extent 'needs 1024 bytes of device memory'
    catches scale-padding 'not filled up with zeros'
    catches scale-tiling 'wrong answer'
}

@test "mismatched collectives are reported" {
    catches count-mismatch 'mismatch: .*ncclAllReduce of 999 fp32'
    catches type-mismatch 'mismatch: .*(fp32.*int32|int32.*fp32)'
    catches order-mismatch 'mismatch: .*ncclAllGather'
}

@test "NCCL refuses a false in-place call, two ranks on one GPU, and a split that one skips" {
    catches in-place 'ncclReduceScatter: the buffers overlap, but not in place'
    catches shared-gpu 'duplicate GPU'
    catches absent-from-split 'never split'
}

@test "a deadlock is reported with every rank's operation" {
    catches ring 'deadlock: (process [0-9]+ is in ncclSend of 1000 int32 to rank [^;]*(; )?){3}'
    seeds='2 4' catches communicator-order 'deadlock: .*ncclAllReduce'
}

@test "communicators need an order: the caller's, or from 2.26 NCCL's launch order" {
    local seeds=1
    PENTAD_SIM_NCCL=22501 catches unordered 'communicators 1 and 2 may run at once'
    NCCL_LAUNCH_ORDER_IMPLICIT=0 catches unordered 'communicators 1 and 2 may run at once'
    PENTAD_SIM_NCCL=22602 probe unordered flawed
    [[ $status -eq 0 ]]
    catches launch-order 'deadlock: .*ncclAllReduce'
}

@test "many messages to a peer in one group are refused before 2.29.2" {
    PENTAD_SIM_NCCL=22809 seeds=1 catches many-messages 'a group of 100 calls has several for rank'
    PENTAD_SIM_NCCL=22902 probe many-messages flawed
    [[ $status -eq 0 ]]
}

@test "each connection takes device memory, for each channel" {
    NCCL_BUFFSIZE=$((128 << 20)) seeds=1 catches connection-memory 'out of memory: .* 32 channels'
}

@test "connecting blocks the host, and an abort waits for the other communicators" {
    catches first-use 'deadlock: .*ncclRecv of 1000 int32 from rank 1, connecting'
    catches abort-order 'deadlock: .*ncclAllReduce'
}

@test "on even seeds, a first collective and a kernel's first launch block the host" {
    seeds=2 catches first-collective 'deadlock: .*ncclAllReduce'
    seeds=2 catches lazy-loading 'deadlock: .*ncclAllReduce'
}

@test "a slow peer is waited for, and a dead one is reported" {
    seeds=1 catches dead-peer 'has ended or failed, and this one is in ncclAllReduce'
}

@test "queued work goes on while its host is busy, and an unanswered receive is reported" {
    catches busy-host 'rank 0 has left the communicator, while this one is in ncclRecv'
}

@test "a seed that is no number, and an unknown architecture, are refused" {
    PENTAD_SIM_ARCH=75 probe barrier sound
    [[ $status -eq 2 && $output == *"PENTAD_SIM_ARCH is '75'"* ]]
    PENTAD_SIM_SEED=x probe barrier sound
    [[ $status -eq 2 && $output == *"PENTAD_SIM_SEED is 'x'"* ]]
}
