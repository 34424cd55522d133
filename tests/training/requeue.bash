# shellcheck shell=bash
# For scripts that run docs/examples/long-run.sbatch in a sandbox.

load checkpoint

export LONG_RUN=$PENTAD_SRCDIR/docs/examples/long-run.sbatch

# cluster OPTION... <SCRIPT: the options are its "$@".
cluster() {
    timeout -k 10 400 pentad sandbox -- \
        bash -c "trap 'tail -n 40 ./*log || true' EXIT; set -ex; $(cat)" - "$@" </dev/null
}

# submit FOLDER NODES [SBATCH OPTION]... SCRIPT OPTION...: one rank a node. Prints the job's id.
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
    sleep 2 # a node refuses a job that it ended in this very second
    scontrol update JobId="$1" StartTime=now
}
export -f submit has hurry
