# shellcheck shell=bash
# Runs that go on until something stops them, for the tests of signals.
# shellcheck disable=SC2016 # inner shells expand these

load ../checkpoint/checkpoint

# shellcheck disable=SC2034 # the tests use it
WORKER=(pentad-train "${TINY[@]}" --steps 1000000 --checkpoint c --metrics m.jsonl)

teardown() {
    jobs -pr | xargs --no-run-if-empty kill -KILL || true
}

# start COMMAND...: in the background, with no signal ignored. Sets `pid`; its output goes to `log`.
start() {
    rm -rf c m.jsonl status
    env --default-signal "$@" >log 2>&1 3>&- &
    pid=$!
}

# in_terminal COMMAND...: likewise in a pseudo-terminal, which is `pid`, and reads the pipe `keys`.
in_terminal() {
    [[ -p keys ]] || mkfifo keys
    printf '%s\n' 'trap : HUP INT' "${*@Q}" 'echo $? >status' >job
    start SHELL=/bin/bash bash -c \
        'exec script -qec "trap : INT; bash job; true" /dev/null <>keys'
}

ctrl_c() {
    printf '\003' 4<>keys >&4 # which does not wait for a reader
}

# ended_with STATUS
ended_with() {
    local status=0
    await is_gone "$pid"
    wait "$pid" || status=$?
    [[ ! -p keys ]] || { await test -s status && status=$(<status); }
    grep -v ^step log || true
    echo "status $status"
    ((status == $1))
}

is_gone() {
    ! grep -qs '^State:\s*[^Z[:space:]]' "/proc/$1/status"
}

# The one checkpoint is of the last step.
all_saved() {
    [[ -s m.jsonl && $(saved c) == "$(jq -s '.[-1].step' m.jsonl)" ]]
}

steps_on() {
    local before
    before=$(wc -l <m.jsonl)
    await awk "END { exit NR < $before + 20 }" m.jsonl
}

# Ctrl-C, until the command has ended.
keep_pressing() {
    await eval 'ctrl_c && test -s status'
}
export -f start in_terminal ctrl_c ended_with is_gone all_saved steps_on keep_pressing
