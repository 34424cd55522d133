# shellcheck shell=bash
# For scripts that run docs/examples/long-run.sbatch in a sandbox.

load ../checkpoint/checkpoint

export LONG_RUN=$PENTAD_SRCDIR/docs/examples/long-run.sbatch

# cluster OPTION... <SCRIPT: the options are its "$@".
cluster() {
    timeout -k 10 400 pentad sandbox -- \
        bash -c "trap 'tail -n 40 ./*log || true' EXIT; set -ex; $(cat)" - "$@" </dev/null
}

# submit DIRECTORY NODES [SBATCH OPTION]... SCRIPT OPTION...: one rank a node. Prints the job's id.
submit() {
    sbatch --parsable --output="$1.log" --nodes="$2" --ntasks-per-node=1 --gpus-per-node=1 \
        --parallel-layout=stack=pentad "${@:3}"
}

# has JOB PATTERN
has() {
    scontrol --oneliner show job "$1" | grep -qE "$2"
}

# hurry JOB: Slurm makes a requeued job wait for two minutes, which is not ours to test.
hurry() {
    await has "$1" JobState=PENDING
    sleep 8 # a step that failed stays on its nodes for KillWait, and the next has the same id
    scontrol update JobId="$1" StartTime=now
}
export -f submit has hurry
