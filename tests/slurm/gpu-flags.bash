# Scripts for a sandbox with cgroups: runs one way of asking for GPUs, and checks what tasks got.
# shellcheck disable=SC2016,SC2086 # flags are split into words, and jobs expand their own variables

# The device files are not in PCI order, so Slurm's ordinals would mislead: file N is this GPU.
export GPU_OF_FILE='2 0 3 1'

with_driver() {
    local dev=${SLURM_CONF%/*}/dev
    export LD_LIBRARY_PATH=$PENTAD_BUILDDIR/tests/topology/.libs NVML_STAND_IN=aaaa
    export NVML_STAND_IN_FILES=$dev/gpu1:$dev/gpu3:$dev/gpu0:$dev/gpu2
}

# Slurm's ordinals are then all there is.
without_driver() {
    unset NVML_STAND_IN
    GPU_OF_FILE='0 1 2 3'
}

# In a task: prints its node and GPU, as CUDA would choose it, if all is as it should be.
probe() {
    local gpu_of files usable names file
    read -ra gpu_of <<<"$GPU_OF_FILE"
    IFS=, read -ra files < <(open_gpus)
    IFS=, read -ra names <<<"$CUDA_VISIBLE_DEVICES"
    for file in "${files[@]}"; do usable[gpu_of[file]]=${gpu_of[file]}; done
    usable=("${usable[@]}")
    local own=${usable[names[LOCAL_RANK]]}
    if [[ $own && ${#names[@]} == "${#usable[@]}" && $PENTAD_NIC == mlx5_$((own / 2)) ]]; then
        echo "$SLURMD_NODENAME $own"
    else
        echo "wrong: opens ${usable[*]}, names ${names[*]}, has $PENTAD_NIC" >&2
    fi
}
export -f probe

# submit CLIENT FLAG...: "job" is salloc without a layout, which its srun then has.
submit() {
    local client=$1 layout=--parallel-layout=tp=2 id
    shift
    case $client in
    srun) srun -Q "$@" $layout bash -c probe ;;
    run) srun -Q "$@" pentad run --layout tp=2 -- bash -c probe ;;
    salloc) salloc -Q "$@" $layout srun bash -c probe ;;
    job) salloc -Q "$@" srun $layout $STEP_FLAGS bash -c probe ;;
    sbatch)
        id=$(sbatch --parsable -o %j.out -e %j.err "$@" $layout \
            <<<$'#!/bin/bash\nsrun bash -c probe\ntouch $SLURM_JOB_ID.ended') || return
        wait_for test -e "$id.ended"
        cat "$id.out"
        cat "$id.err" >&2
        ;;
    esac
}

# advice_in MESSAGE: the flags after its last semicolon.
advice_in() {
    grep -o -e ' --[-a-z]*=[a-z0-9]*' <<<"${1##*; }" | xargs
}

# outcome CLIENT FLAG...: prints the ranks that had a GPU of their own, after each refusal's advice.
# The last step's messages are left in the file `said`.
outcome() (
    set +e
    local flags=("${@:2}") STEP_FLAGS='' out=out.$BASHPID err=err.$BASHPID said advice
    for _ in 1 2 3; do
        submit "$1" "${flags[@]}" >$out 2>$err </dev/null && [[ -s $out ]] && break
        said=$(grep '^pentad: ' $err | grep -v warning:)
        advice=$(advice_in "$said")
        [[ $advice && ! -s $out ]] || break
        printf 'refused, then with %s: ' "$advice"
        if [[ $said == *'in place of --ntasks-per-gpu'* ]]; then flags=("${flags[@]/--ntasks-per-gpu=1/}"); fi
        if [[ $1 == job && $said != *'sbatch or salloc'* ]]; then
            STEP_FLAGS+=" $advice"
        else
            read -ra flags <<<"${flags[*]} $advice"
        fi
    done
    printf '%s' "$(sort -u $out | wc -l) ranks"
    sed -n 's/^pentad: warning: \([0-9]*\) of .* idle.*/, \1 idle/p' $err | tr -d '\n'
    grep -v '^pentad: warning: ' $err | sed 's/^/; /' | tr -d '\n'
    echo
    mv $err said
)
