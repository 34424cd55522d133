#!/usr/bin/env bats
# pentad-train --measure-links, and the doctor's use of it.
# shellcheck disable=SC2154,SC2016 # bats sets stderr; the scripts expand on the nodes

load ../../slurm/helpers
load ../../slurm/doctor-step

export PENTAD_BACKEND_PATH=$PENTAD_BUILDDIR/tests/worker/tools/.libs:$PENTAD_BUILDDIR/tests/worker/.libs:$PENTAD_BACKEND_PATH

export ASAN_OPTIONS=detect_leaks=0 # Open MPI leaks

@test "each dimension is measured in the groups that training has, with nccl-tests' sizes" {
    run -0 --separate-stderr pentad run -n 8 --layout tp=2,cp=2,pp=2,ep=4,etp=1 -- \
        pentad-train --backend cpu --measure-links --link-size 16 --json
    diff - <(jq -r '.tests[] | "\(.dimension) \(.operation) \(.bytes) \(.bus_bytes) \([.groups[].ranks])"' \
        <<<"$output") <<'EOF'
tp all-gather 16384 8192 [[0,1],[2,3],[4,5],[6,7]]
tp reduce-scatter 16384 8192 [[0,1],[2,3],[4,5],[6,7]]
cp ring 16384 16384 [[0,2],[1,3],[4,6],[5,7]]
dp all-gather 16384 8192 [[0,2],[1,3],[4,6],[5,7]]
dp reduce-scatter 16384 8192 [[0,2],[1,3],[4,6],[5,7]]
pp send-forward 16384 16384 [[0,4],[1,5],[2,6],[3,7]]
pp send-backward 16384 16384 [[0,4],[1,5],[2,6],[3,7]]
ep all-to-all 16384 12288 [[0,1,2,3],[4,5,6,7]]
EOF
    jq -e 'all(.tests[].groups[]; .best_rate >= .rate and .rate > 0 and .wrong_ranks == [])' <<<"$output"
}

@test "the simulated GPUs pass, in groups of three and even where every call blocks" {
    [[ -e $PENTAD_BUILDDIR/sim/pentad-backend-cuda-sim.so ]] || skip "built without the simulator"
    for layout in cp=3,ep=3 pp=3; do
        PENTAD_SIM_SEED=2 run -0 --separate-stderr pentad run -n 3 --layout $layout -- \
            pentad-train --backend cuda-sim --measure-links --link-size 4
        [[ ${lines[0]} == 'Bus bandwidth on cuda-sim'* && ${lines[2]} == ${layout:0:2}* ]]
    done
}

@test "--measure-links refuses what it would ignore" {
    run -2 pentad-train --backend cpu --measure-links
    [[ $output == *'one rank has no links'* ]]
    run -2 pentad-train --measure-links --model x
    [[ $output == *'--measure-links trains nothing'* ]]
    run -2 pentad-train --self-test --link-size 4
    [[ $output == *'--link-size needs --measure-links'* ]]
}

@test "the doctor measures a step that the plugin has placed, and says what GPUs would reach" {
    need_slurm
    in_sandbox --nodes 2:dgx-h100 <<'EOF'
unset PENTAD_SITE_NODE PENTAD_SITE_INTERFACE # so that they must come from plugstack.conf
srun -N2 --ntasks-per-node=2 --gpus-per-node=2 --parallel-layout=tp=2 pentad doctor $ONLY_STEP --json
EOF
    [[ $status == 0 ]]
    [[ $(jq -r '[.rates[].subject] | join(" ")' <<<"$output") == 'tp tp dp dp' ]]
    jq -e 'all(.rates[]; .low_bytes_per_second > 0 and .promised_bytes_per_second == null)' <<<"$output"
    [[ $(found link-promise unchecked) =~ on\ cuda\ .*tp\ [0-9]{2,3}\.?[0-9]?,\ dp\ [1-4][0-9]\. ]]
}

@test "the doctor places the tasks itself, and names the node of a slow group" {
    need_slurm
    in_sandbox <<'EOF'
srun -w 'n[1-2]' --ntasks-per-node=2 bash -c '[[ $SLURM_PROCID == 3 ]] && export SLOW_NETWORK_MS=800
    exec "$@"' - pentad doctor $ONLY_STEP --layout tp=2 --backend slow --json
EOF
    [[ $status == 0 && $(found link-rate doubtful) == *'n2: the reduce-scatter of 1 of the 2 tp groups'* ]]
}

@test "one wrong value is a fault" {
    run -1 --separate-stderr pentad run -n 2 --layout tp=2 -- bash -c '((RANK)) && export GARBLE=1
        exec pentad doctor $ONLY_STEP --backend garbling --json'
    [[ $(found link-data faulty) == *'the all-gather of 1 of the 1 tp groups brought wrong data' ]]
    [[ $stderr == *'brought 1 wrong values to rank 1'* ]]
}

@test "collectives that hang end in a finding" {
    need_slurm
    in_sandbox <<'EOF'
SLOW_NETWORK_MS=-1 srun -w 'n[1-2]' --parallel-layout=tp=2 pentad doctor $ONLY_STEP --backend slow \
    --timeout 5 --json
EOF
    [[ $status != 0 && $(found link-rate faulty) == 'n[1-2]: the collectives did not end within 5 s' ]]
}
