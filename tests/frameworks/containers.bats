#!/usr/bin/env bats
# pentad-apply.so, around a stand-in for pyxis.
# shellcheck disable=SC2016 # shells in the sandbox expand these

load ../slurm/helpers

# n1 and n3 share a switch, so the ranks are not Slurm's task numbers.
export JOB='-N3 --ntasks-per-node=2 --gpus-per-node=2'
export SHOW='echo $SLURM_PROCID $RANK $LOCAL_RANK $MASTER_ADDR ${ROCR_VISIBLE_DEVICES-unset} \
    ${PENTAD_KEPT+kept} $(ls host)'

# For scripts in a sandbox: plugins pentad|container|apply... rewrites plugstack.conf in that order.
# The launcher moves into the directory that the container hides.
plugins() {
    local sandbox=${SLURM_CONF%/*} name ours
    ours=$(grep -m1 '/pentad\.so' "$sandbox/plugstack.conf")
    mkdir host
    ln -s "$(command -v pentad)" host/pentad
    ln -sf "$PWD/host/pentad" "$sandbox/pentad"
    ln -s "$PWD/host" "$sandbox/host"
    ln -s "$PENTAD_BUILDDIR/tests/frameworks/.libs/container.so" "$sandbox"
    ln -sf "$(dirname "$(readlink "$sandbox/pentad.so")")/pentad-apply.so" "$sandbox"
    for name; do
        case $name in
        pentad) echo "$ours" ;;
        container) echo "required $sandbox/container.so $sandbox/host" ;;
        apply) echo "required $sandbox/pentad-apply.so" ;;
        esac
    done >"$sandbox/plugstack.conf"
}
export -f plugins

need_namespaces() {
    unshare --user --map-root-user --mount mount -t tmpfs tmpfs . 2>/dev/null ||
        skip "this user may not make a mount namespace"
}

@test "a container after pentad.so undoes the placement" {
    need_namespaces
    in_sandbox <<<'plugins pentad container; srun $JOB --parallel-layout=tp=2 sh -c "$SHOW"'
    succeeded_quietly
    printed {'0 0 0','1 1 1','2 2 0','3 3 1','4 4 0','5 5 1'}' from-the-image from-the-image kept'
}

@test "a container before pentad.so is named as the wrong order, and no task starts" {
    need_namespaces
    in_sandbox <<<'plugins container pentad; srun -n2 --parallel-layout=tp=2 echo started'
    [[ $status == 1 && -z $output ]]
    said_once 'has pyxis or its like before pentad.so; have the admin put pentad.so before it'
}

@test "pentad-apply.so restores all that the container overwrote, and leaves the rest" {
    need_namespaces
    in_sandbox <<'END'
plugins pentad container apply
srun $JOB --parallel-layout=tp=2 --parallel-layout-report=report.json sh -c "$SHOW \$PYTORCH_VERSION"
END
    succeeded_quietly
    printed {'0 0 0','1 1 1','2 4 0','3 5 1','4 2 0','5 3 1'}' 127.0.0.1 unset 2.0'
    jq -e '[.ranks[].host] == ["n1", "n1", "n3", "n3", "n2", "n2"]' report.json
}

@test "values come through the copy byte for byte" {
    export ODD_PATH=$PWD/$'a=b c\n\xc3\xa9'
    ln -s "$MODELS/llama" "$ODD_PATH"
    in_sandbox <<'END'
plugins pentad apply
srun -n1 --parallel-layout=dp=1 --parallel-layout-model="$ODD_PATH" printenv PENTAD_LAYOUT_MODEL
END
    succeeded_quietly
    [[ $output == "$ODD_PATH" ]]
}

@test "pentad-apply.so changes nothing in a step with no layout, nor for another step's copy" {
    in_sandbox <<'END'
kept=$(srun -n1 --parallel-layout=dp=1 printenv PENTAD_KEPT)
plugins pentad apply
RANK=mine srun -n1 sh -c 'echo $RANK ${MASTER_ADDR-unset}'
RANK=mine PENTAD_KEPT=$kept srun -n1 sh -c 'echo $RANK ${MASTER_ADDR-unset} ${PENTAD_KEPT-removed}'
END
    succeeded_quietly
    printed 'mine unset' 'mine unset removed'
}

@test "alone, pentad-apply.so is harmless, and a garbled copy stops the task but not the node" {
    in_sandbox <<'END'
plugins apply
sbatch --quiet --wait -n1 -o /dev/null --wrap 'srun echo started >log'
cat log
salloc --quiet -n1 sh -c 'PENTAD_KEPT=$SLURM_JOB_ID.0.0:53zz srun echo garbled'
END
    [[ $status == 1 && $output == started ]]
    said_once 'PENTAD_KEPT is garbled'
}
