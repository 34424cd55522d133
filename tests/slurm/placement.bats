#!/usr/bin/env bats
# Placement in a live step.

load helpers

@test "every node weighs the dimensions by the model that task 0 read" {
    printf 'SwitchName=%s\n' 'a Nodes=n[1-2]' 'b Nodes=n[3-4]' 'top Switches=a,b' >f.conf
    in_sandbox --nodes 4:pretend --fabric "$PWD/f.conf" <<'END'
show='echo $SLURMD_NODENAME $RANK'
srun -N4 --parallel-layout=pp=2,seq=64,batch=4096 sh -c "echo default \$($show)"
srun -N4 --parallel-layout=pp=2,seq=64,batch=4096 --parallel-layout-model=$MODELS/llama \
    sh -c "echo model \$($show)"
END
    printed 'default n1 0' 'default n2 1' 'default n3 2' 'default n4 3' \
        'model n1 0' 'model n2 2' 'model n3 1' 'model n4 3'
}
