# Signals, terminals and closed pipes, for a rank alone.
# shellcheck disable=SC2016,SC2154 # inner shells expand these; start sets pid

load signals
load ../slow

@test "each signal that would kill a rank makes it save" {
    for signal in INT TERM HUP QUIT USR1 USR2 XCPU ALRM; do
        start "${WORKER[@]}"
        await test -s m.jsonl
        kill "-$signal" "$pid"
        ended_with 75
        all_saved
        grep "stopped after step .* for SIG$signal" log
    done
}

@test "Ctrl-C saves, and so does a terminal that hangs up" {
    in_terminal "${WORKER[@]}"
    await test -s m.jsonl
    ctrl_c
    ended_with 75
    all_saved
    in_terminal "${WORKER[@]}"
    await test -s m.jsonl
    kill -KILL "$pid"
    ended_with 75
    all_saved
}

@test "Ctrl-C again ends a save that hangs, as the first one says" {
    in_terminal env LD_PRELOAD="$SLOW/slow-files.so" SLOW_AFTER=m.jsonl SLOW_PATH=/c/ SLOW_MS=-1 \
        "${WORKER[@]}"
    await test -s m.jsonl
    ctrl_c
    await grep -q 'Ctrl-C again' log
    keep_pressing
    ended_with 130
}

@test "Ctrl-C before the first step ends the run at once" {
    # Rank 0 of two, which waits for the other.
    in_terminal env PENTAD_LAYOUT=dp=2 WORLD_SIZE=2 RANK=0 LOCAL_WORLD_SIZE=2 LOCAL_RANK=0 \
        MASTER_ADDR=127.0.0.1 MASTER_PORT=$((20000 + $$ % 10000)) PENTAD_SECRET=s \
        bash -c 'echo $$ >rank && exec "$@"' - "${WORKER[@]}"
    await test -s rank
    await eval 'ls -l "/proc/$(<rank)/fd" | grep -q eventpoll'
    ctrl_c
    ended_with 130
}

@test "a reader of stdout or stderr that leaves makes it save" {
    start bash -o pipefail -c '"$@" | head -1' - "${WORKER[@]}"
    ended_with 75
    all_saved
    grep 'stopped after step .* for a closed output' log
    start bash -c 'exec 2> >(true); wait $!; exec "$@"' - "${WORKER[@]}"
    ended_with 75
    all_saved
}

@test "without stdout and stderr, no file takes their place" {
    start bash -c 'exec "$@" >&- 2>&-' - "${WORKER[@]}"
    await test -s m.jsonl
    [[ /proc/$pid/fd/1 -ef /dev/null && /proc/$pid/fd/2 -ef /dev/null ]]
    kill -TERM "$pid"
    ended_with 75
}

@test "under nohup, SIGHUP is ignored" {
    start nohup "${WORKER[@]}"
    await test -s m.jsonl
    kill -HUP "$pid"
    steps_on
    kill -USR1 "$pid"
    ended_with 75
    grep 'for SIGUSR1' log
}
