# Signals, terminals and closed pipes, under pentad run -n.
# shellcheck disable=SC2016,SC2154 # inner shells expand these; start sets pid

load signals
load ../slow

TWO=(pentad run -n 2 --layout dp=2 --)
NOTE_PID=(bash -c 'echo $$ >"rank-$RANK" && exec "$@"' -)
export OMPI_MCA_odls_base_sigkill_timeout=0 # so mpirun allows no time at all, and wastes none

@test "each signal to pentad run makes the ranks save" {
    for signal in INT TERM HUP QUIT USR1 USR2 XCPU ALRM; do
        start "${TWO[@]}" "${WORKER[@]}"
        await test -s m.jsonl
        kill "-$signal" "$pid"
        ended_with 75
        all_saved
    done
}

@test "so does Ctrl-C, though the save is slow, and a terminal that hangs up" {
    in_terminal "${TWO[@]}" env LD_PRELOAD="$SLOW/slow-files.so" SLOW_AFTER=m.jsonl \
        SLOW_PATH=/state- SLOW_MS=2500 "${WORKER[@]}"
    await test -s m.jsonl
    ctrl_c
    ended_with 75
    all_saved
    (($(grep -c 'Ctrl-C again' log) == 1))
    in_terminal "${TWO[@]}" "${WORKER[@]}"
    await test -s m.jsonl
    kill -KILL "$pid"
    ended_with 75
    all_saved
}

@test "so does a reader that leaves" {
    start bash -o pipefail -c '"$@" 2>&1 | sed /^step/q' - "${TWO[@]}" "${WORKER[@]}"
    ended_with 75
    all_saved
}

@test "ranks save and leave when pentad run is killed" {
    start "${TWO[@]}" "${NOTE_PID[@]}" "${WORKER[@]}"
    await test -s m.jsonl
    kill -KILL "$pid"
    await is_gone "$(<rank-0)"
    await is_gone "$(<rank-1)"
    all_saved
}

@test "ranks save though the signal kills the scripts that started them" {
    start "${TWO[@]}" bash -c '"$@"; echo over' - "${WORKER[@]}"
    await test -s m.jsonl
    kill -TERM "$pid"
    ended_with 75
    all_saved
}

@test "under nohup, SIGHUP is ignored by pentad run and by its ranks" {
    start nohup "${TWO[@]}" "${NOTE_PID[@]}" "${WORKER[@]}"
    await test -s m.jsonl
    kill -HUP "$pid" "$(<rank-1)"
    steps_on
    kill -USR2 "$(<rank-0)"
    ended_with 75
    grep 'for SIGUSR2' log
}

@test "a rank that exits with 75 on a signal leaves the others time to save" {
    start "${TWO[@]}" bash -c 'trap "((RANK)) || { sleep 2 && touch saved; }; exit 75" USR1
        touch "up-$RANK"; while true; do sleep 0.1; done'
    await test -e up-0 -a -e up-1
    kill -USR1 "$pid"
    ended_with 75
    [[ -e saved ]]
}

@test "other programs end on Ctrl-C, or on the next if they ignore it" {
    in_terminal "${TWO[@]}" "${NOTE_PID[@]}" sleep 300
    await test -s rank-0 -a -s rank-1
    ctrl_c
    ended_with 130
    rm rank-?
    in_terminal "${TWO[@]}" env --ignore-signal=INT "${NOTE_PID[@]}" sleep 300
    await test -s rank-0 -a -s rank-1
    keep_pressing
    ended_with 137
    await is_gone "$(<rank-1)"
}

@test "other programs end when they write to a reader that has left, and not before" {
    start bash -o pipefail -c '"$@" | head -1' - "${TWO[@]}" \
        bash -c 'trap "" PIPE; while echo y; do sleep 0.1; done'
    ended_with 143
    start bash -o pipefail -c '"$@" | true' - "${TWO[@]}" sleep 0.5
    ended_with 0
}

@test "rank 0 reads the terminal" {
    in_terminal "${TWO[@]}" bash -c '((RANK)) || head -1 >typed'
    echo words >keys
    ended_with 0
    [[ $(<typed) == words ]]
}
