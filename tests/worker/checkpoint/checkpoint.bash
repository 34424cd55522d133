# shellcheck shell=bash
# What the tests of checkpoints, stops and exports share.

load ../training

# shellcheck disable=SC2034 # the tests use it
TINY=(--model "$MODELS/llama.json" --data "$TEXT" --seq 24 --batch 12 --lr 1e-3)

# on RANKS LAYOUT OPTION...: pentad-train, with no launcher if the layout is empty.
on() {
    local launcher=(pentad run -n "$1" --layout "$2" --)
    [[ $2 ]] || launcher=()
    timeout --kill-after=10 300 "${launcher[@]}" pentad-train "${@:3}"
}

alone() {
    on 1 "" "$@"
}

need_ranks() {
    pentad run -n 1 --layout dp=1 -- true || skip "built without PMIx or MPI"
}

need_simulator() {
    [[ -e $PENTAD_BACKEND_PATH/pentad-backend-cuda-sim.so ]] || skip "built without the simulator"
}

# results FILE: nine digits tell any two floats apart. Of two lines for a step, the later counts.
results() {
    jq -cs 'reverse | unique_by(.step)[] | {step, loss, grad_norm}' "$1"
}

identical() {
    [[ -s $1 ]] && diff <(results "$1") <(results "$2")
}

# saved DIRECTORY: its steps, on one line.
saved() {
    find "$1" -maxdepth 1 -name 'step-*' -printf '%f\n' | sort | sed 's/step-0*//' | paste -sd ' '
}

# fingerprint DIRECTORY [FIND'S TEST]...: every name and byte.
fingerprint() {
    find "$@" -print -type f -exec cksum {} + | sort
}

# poke FILE OFFSET BYTES: as printf's escapes.
poke() {
    printf '%b' "$3" | dd of="$1" bs=1 seek="$2" conv=notrunc status=none
}

# flip FILE OFFSET: one bit.
flip() {
    poke "$1" "$2" "\\x$(printf %02x $(($(od -An -tu1 -j "$2" -N1 "$1") ^ 64)))"
}

# await COMMAND...
await() {
    local - && set +x
    local deadline=$((SECONDS + 150))
    while ((SECONDS < deadline)); do
        "$@" && return
        sleep 0.1
    done
    echo "gave up waiting for: $*" >&2
    return 1
}
export -f await saved

# hold RANKS LAYOUT OPTION...: returns once the run has checked its input and taken its directory.
# It cannot get past its first step until `release`, since its stdout is a pipe that is full.
hold() {
    local launcher=(pentad run -n "$1" --layout "$2" --)
    [[ $2 ]] || launcher=()
    rm -f gate log && mkfifo gate && exec {gate}<>gate
    dd if=/dev/zero of=gate bs=4096 oflag=nonblock 2>/dev/null || true
    # shellcheck disable=SC2016 # the rank's shell expands these
    timeout --kill-after=10 300 "${launcher[@]}" bash -c 'echo $$ >"pid-${RANK-0}"; exec "$@" >gate' - \
        pentad-train "${@:3}" 2>log 3>&- &
    job=$!
    await grep -qs 'rank 0 takes' log
}

# release STATUS
release() {
    local status=0
    head -c 8192 <&"$gate" >/dev/null
    wait "$job" || status=$?
    exec {gate}<&-
    cat log
    job=
    ((status == $1))
}
