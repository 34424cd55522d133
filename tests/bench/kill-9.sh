#!/usr/bin/env bash
# usage: kill-9.sh [KILLS [SEED]]      with pentad and pentad-train on PATH
# Kills one or both ranks of a small run at a seeded moment, and starts it again, KILLS times over.
# Fails if a committed checkpoint is lost or damaged, or a restart differs from the unbroken run.
set -euo pipefail

kills=${1:-100} steps=12
RANDOM=${2:-1}
tests=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
options=(--model "$tests/worker/models/llama.json" --data "$tests/fixtures/text.txt" --seq 16
    --batch 2 --lr 1e-3 --backend cpu)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export OMPI_MCA_odls_base_sigkill_timeout=0 # or mpirun idles for seconds after each kill
mkfifo silent

fail() {
    echo "kill $attempt: $*" >&2
    cat ./*.log >&2
    exit 1
}

# Without starting a process, which would take as long as a save.
pause() {
    read -rt "$(printf '0.%06d' "$1")" <>silent || true
}

train() {
    # shellcheck disable=SC2016 # the rank's shell expands these
    timeout -k 10 120 pentad run -n 2 --layout dp=2 -- bash -c 'echo $$ >"pid-$RANK"; exec "$@"' - \
        pentad-train "${options[@]}" --steps $steps --metrics m.jsonl "$@"
}

save_often() {
    train --checkpoint c --checkpoint-every 2 --keep 2
}

# latest KIND: the highest step of a step-* or partial-* directory, or 0.
latest() {
    local directories=(c/"$1"-*) name
    name=${directories[-1]#*-}
    if [[ -d ${directories[-1]} ]]; then echo $((10#${name%-*})); else echo 0; fi
}

# has_done STEPS: or for 0, both ranks have started.
has_done() {
    local lines=()
    [[ ! -e m.jsonl ]] || mapfile lines <m.jsonl
    [[ -s pid-0 && -s pid-1 ]] && ((${#lines[@]} >= $1))
}

results() {
    jq -cs 'reverse | unique_by(.step)[] | {step, loss, grad_norm}' m.jsonl
}

# Sets `seen` to a step that was committed before the kill. False if the run had ended by then.
kill_once() {
    local after=$((RANDOM % (steps - 1))) delay=$((RANDOM % 5000)) victims=(pid-0 pid-1 'pid-[01]')
    local victim=${victims[RANDOM % 3]} job pids
    ((after > 0)) || delay=$((delay * 60))
    rm -rf c m.jsonl pid-* ./*.log
    save_often >first.log 2>&1 &
    job=$!
    until has_done "$after"; do
        kill -0 "$job" 2>/dev/null || has_done "$after" || fail "the run ended by itself"
        pause 2000
    done
    # shellcheck disable=SC2086 # it is a pattern
    mapfile -t pids < <(cat $victim)
    pause "$delay"
    seen=$(latest step)
    kill -KILL "${pids[@]}" 2>/dev/null
    ! wait "$job"
}

check_restart() {
    local step directory
    step=$(latest step)
    ((step >= seen)) || fail "step $seen was committed, and is gone"
    for directory in c/step-*; do
        [[ ! -d $directory ]] || pentad-train "${options[@]}" --steps 1 --no-save --resume-from "$directory" \
            >verify.log 2>&1 || fail "$directory is damaged"
    done
    save_often >restart.log 2>&1 || fail "the restart failed"
    ((step == 0)) || grep -q "resuming after step $step," restart.log || fail "step $step was not used"
    results | cmp -s - unbroken || fail "the losses differ from the unbroken run's"
    [[ $(latest step) == "$steps" && $(latest partial) == 0 ]] || fail "the directory is left untidy"
}

attempt=0 writing=0 deleting=0
train >unbroken.log 2>&1 || fail "the unbroken run failed"
results >unbroken
for ((attempt = 1; attempt <= kills; attempt++)); do
    until kill_once; do :; done
    if (($(latest partial) > $(latest step))); then
        writing=$((writing + 1))
    elif (($(latest partial) > 0)); then
        deleting=$((deleting + 1))
    fi
    check_restart
done
echo "$kills kills, $writing while a checkpoint was being written and $deleting while one was being" \
    "deleted: none was lost, and every restart repeated the unbroken run bit for bit"
