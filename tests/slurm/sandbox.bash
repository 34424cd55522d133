# For tests that watch a sandbox from outside.
# shellcheck disable=SC2016,SC2034 # a shell in the sandbox expands that; the tests read directory

teardown() {
    [[ -z ${front-} ]] || kill "$front" 2>/dev/null || true
    [[ -z ${copy-} ]] || rm -rf "$copy"
}

# Starts a sandbox, in a process group of its own, with a task that has left its session.
start_busy_sandbox() {
    rm -f conf busy
    setsid pentad sandbox "$@" -- sh -c 'echo $SLURM_CONF >conf
        exec srun -N2 sh -c "setsid sleep 600 & touch busy; exec sleep 600"' &>log 3>&- &
    front=$!
    wait_for test -e busy
    directory=$(dirname "$(<conf)")
}

descendants() {
    local child
    for child in $(ps -o pid= --ppid "$1"); do
        echo "$child"
        descendants "$child"
    done
}

# all_gone DIRECTORY PID... A process that is waiting to be reaped has gone, for our purposes.
all_gone() {
    [[ ! -e $1 && $(ps -o state= -p "${*:2}" | tr -d 'Z\n') == '' ]]
}
