#!/usr/bin/env bats
# Launches on nodes that captures describe.

load helpers

@test "a matrix with no PCI addresses places tasks, and the node with other NIC names is named" {
    cp "$BATS_TEST_DIRNAME/../topology/node/smi.txt" usual.txt
    sed 's/mlx5_1/mlx5_7/' usual.txt >odd.txt
    in_sandbox --nodes 'n[1-2]:usual.txt' --nodes n3:odd.txt <<'END'
srun -N3 --ntasks-per-node=4 --gpus-per-node=4 --parallel-layout=tp=2,bind=none \
    sh -c '[ $LOCAL_RANK != 1 ] || echo $SLURMD_NODENAME $CUDA_VISIBLE_DEVICES $PENTAD_NIC'
END
    printed 'n1 0,2,1,3 mlx5_1' 'n2 0,2,1,3 mlx5_1' 'n3 0,2,1,3 mlx5_7'
    [[ $(messages) == *'the NIC that is mlx5_1 on n1 is mlx5_7 on n3;'* ]]
}

@test "a damaged capture in plugstack.conf stops the step, with its line" {
    head -n 3 "$BATS_TEST_DIRNAME/../topology/node/smi.txt" >cut.txt
    in_sandbox <<'END'
site "node=$PWD/cut.txt"
srun -N1 --parallel-layout=tp=1 echo started
END
    refused 'cut.txt:3: the file ends before the row of GPU2'
}
