#!/bin/bash
# A run that carries on by itself across time limits, preemption and failures. It requeues, so it
# keeps its job id and sbatch options, and one scancel ends it. The layout leaves dp open, so the
# same command with another --nodes goes on from the same directory.
# RUN: in pentad's sandbox, on the cpu backend, by `make check-long`. Not run on GPUs.
# usage: sbatch long-run.sbatch DIRECTORY --model PATH --data PATH --steps N [OPTION]...
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --time=4:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --parallel-layout=tp=4,stack=pentad
set -uo pipefail

directory=${1:?give a directory for the checkpoints}
retries=${RETRIES:-3} # starts in a row that may follow one that saved nothing new
record=$directory/retries-$SLURM_JOB_ID
log=/proc/$$/fd/2

finish() {
    rm -f "$record"
    exit "$1"
}

# Counted at the start, since after a node failure Slurm requeues the job without a word to it.
count_retry() {
    local saved=("$directory"/step-[0-9]*) latest before='' count=0
    latest=${saved[-1]##*/}
    [[ -e $record ]] && read -r before count <"$record"
    if [[ $latest == "$before" ]]; then count=$((count + 1)); else count=0; fi
    if ((count > retries)); then
        echo "giving up: $count starts in a row have saved no new checkpoint" >&2
        finish 1
    fi
    mkdir -p "$directory" && echo "$latest $count" >"$record" || exit 1
}

# Otherwise the user has cancelled the job, or Slurm is requeueing it already.
is_ours_to_requeue() {
    local state
    until state=$(scontrol --oneliner show job "$SLURM_JOB_ID"); do sleep 2; done
    [[ $state =~ JobId=$SLURM_JOB_ID\ [^$'\n']*(JobState=RUNNING|Reason=TimeLimit) ]]
}

# The nodes that this start's failure has blamed, if any, and those excluded before.
to_exclude() {
    local blamed
    blamed=$(tail -c "+$((log_size + 1))" "$log" |
        sed -n 's/^pentad-train: .*; resubmit with --exclude=\([^ ]*\)$/\1/p' | head -n 1)
    [[ $blamed ]] && echo "$blamed$(squeue --noheader --jobs="$SLURM_JOB_ID" --format='%A %x' |
        sed -n "s/^$SLURM_JOB_ID \(..*\)/,\1/p")"
}

count_retry
log_size=$(stat --dereference --format=%s "$log")
trap : TERM USR1 # the ranks get these too, and need this script to live while they save

srun pentad-train --checkpoint "$directory" --metrics "$directory/metrics.jsonl" "${@:2}"
status=$?
trap '' TERM USR1 # Slurm's may be yet to come, and must not hit the commands below

# srun can exit with 0 when a node has failed to launch its tasks.
tail -c "+$((log_size + 1))" "$log" | grep '^srun: error: task .* launch failed' >/dev/null && status=1

# 0 is done, and 2 is bad input, which a retry cannot help.
((status == 0 || status == 2)) && finish "$status"
is_ours_to_requeue || exit "$status"
excluded=$(to_exclude)
echo "requeueing after exit status $status${excluded:+, without $excluded}" >&2
scontrol requeue "$SLURM_JOB_ID"
# Only a pending job's nodes can be changed.
[[ $excluded ]] && scontrol update JobId="$SLURM_JOB_ID" ExcNodeList="$excluded"
exit "$status"
