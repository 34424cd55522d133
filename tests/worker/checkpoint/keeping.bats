# No work is lost under default settings, whatever happens to the files around a run.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # inner shells expand these; bats sets output

load checkpoint

teardown() {
    [[ -z ${job-} ]] || kill "$job" 2>/dev/null || true
}

@test "a run with no --checkpoint names a new directory, and saves there" {
    run -0 alone "${TINY[@]}" --steps 2
    [[ $output =~ checkpoints\ go\ to\ (pentad-[0-9-]+)\;.*step\ 1/ ]]
    local first=${BASH_REMATCH[1]}
    alone "${TINY[@]}" --steps 3
    [[ $(saved "$first") == 2 && $(find . -name 'step-*' | wc -l) == 2 ]]
    mkdir -p models/out && chmod 700 models/out
    alone "${TINY[@]}" --steps 1 --export models/out
    [[ $(saved models/pentad-*) == 1 && $(stat -c %a models/pentad-*) == 700 ]]
}

@test "--no-save, a refusal and a run with nothing to save leave nothing" {
    mkdir empty && cd empty
    alone "${TINY[@]}" --steps 1 --no-save
    run -2 alone "${TINY[@]}" --seq 100000
    run -1 alone "${TINY[@]}" --steps 3 --lr 3e38
    [[ -z $(ls -A) ]]
    refused 2 '--no-save needs .* without --checkpoint' pentad-train "${TINY[@]}" --no-save --checkpoint c
    refused 2 '--keep needs .* without --no-save' pentad-train "${TINY[@]}" --no-save --keep 2
}

@test "a requeued job finds its directory again, and no other command or job does" {
    export SLURM_JOB_ID=7
    hold 1 "" "${TINY[@]}" --steps 4 --metrics m.jsonl
    kill -USR1 "$(<pid-0)"
    release 75
    run -0 alone "${TINY[@]}" --steps 4 --lr 1e-2
    [[ $output != *resuming* ]]
    SLURM_JOB_ID=8 run -0 alone "${TINY[@]}" --steps 4 --metrics other.jsonl
    [[ $output != *resuming* ]]
    SLURM_RESTART_COUNT=1 run -0 alone "${TINY[@]}" --steps 4 --metrics m.jsonl
    [[ $output == *'resuming after step '[12]', from pentad-7-'* ]]
    identical m.jsonl other.jsonl
    SLURM_RESTART_COUNT=2 run -0 alone "${TINY[@]}" --steps 4 --metrics m.jsonl
    [[ $output == *'done already'* ]]
    run -0 alone "${TINY[@]}" --steps 4 --metrics m.jsonl
    [[ $output == *'checkpoints go to pentad-7-'????????'-2;'* ]]
}

@test "a directory that the nodes do not share is refused before the first step" {
    need_ranks
    mkdir node-0 node-1
    refused 2 'is not the directory that rank 0 has' pentad run -n 2 --layout dp=2 -- bash -c \
        'cd "node-$RANK" && LOCAL_RANK=0 LOCAL_WORLD_SIZE=1 exec "$@"' - pentad-train "${TINY[@]}"
    run ! grep '^step' refused.out
}

# on_small_disk KIB COMMAND...: `disk` has so much room, and is copied to `after` at the end.
on_small_disk() {
    mkdir -p disk && rm -rf after
    unshare -rm bash -c 'mount -t tmpfs -o "size=$1k" tmpfs disk &&
        { timeout 100 "${@:2}"; status=$?; cp -r disk after; exit $status; }' - "$@"
}

@test "too little room is refused before the first step" {
    unshare -rm mount -t tmpfs tmpfs . || skip "cannot mount a tmpfs"
    local train=(pentad-train "${TINY[@]}" --checkpoint disk/c) # 1.2 MB each, and 0.35 to export
    run -2 on_small_disk 1000 "${train[@]}" --steps 1
    [[ $output == 'pentad-train: the run needs room for 1 checkpoint of '* && -z $(ls after) ]]
    run -2 on_small_disk 1400 "${train[@]}" --steps 1 --export disk/out
    [[ $output == *'and the export'* ]]
    run -2 on_small_disk 300 pentad-train "${TINY[@]}" --export disk/out
    [[ $output == 'pentad-train: the export takes 348 kB'* ]]
    run -2 on_small_disk 150 pentad-train "${TINY[@]}" --export disk/out --export-dtype bf16
    [[ $output == 'pentad-train: the export takes 174 kB'* ]]
    run -2 on_small_disk 3000 "${train[@]}" --steps 6 --checkpoint-every 2
    [[ $output == *'room for 3 checkpoints'* ]]
    run -2 on_small_disk 6500 "${train[@]}" --steps 9 --keep 1 --keep-every 2
    [[ $output == *'room for 6 checkpoints'* ]]
    on_small_disk 1400 "${train[@]}" --steps 1
    on_small_disk 3000 "${train[@]}" --steps 6 --checkpoint-every 2 --keep 1
    run -0 on_small_disk 3000 "${train[@]}" --steps 6
    [[ $output == *'keeps the latest 1'* && $(saved after/c) == 6 ]]
}

@test "what was kept stays kept, whatever a later job says" {
    alone "${TINY[@]}" --steps 6 --checkpoint c --checkpoint-every 1 --keep 4 --keep-every 2
    alone "${TINY[@]}" --steps 9 --checkpoint c
    [[ $(saved c) == '2 4 6 7 8 9' ]]
    touch c/step-00000007/kept
    alone "${TINY[@]}" --steps 12 --checkpoint c --keep 1 --keep-every default
    [[ $(saved c) == '2 4 6 7 8 12' ]]
}

@test "going back prunes neither its step nor another run's" {
    alone "${TINY[@]}" --steps 3 --checkpoint c --checkpoint-every 1
    alone "${TINY[@]}" --steps 8 --checkpoint c --resume-from 2 --keep 1
    [[ $(saved c) == '1 2 8' ]]
    alone "${TINY[@]}" --steps 3 --checkpoint d --checkpoint-every 1 --seed 1
    alone "${TINY[@]}" --steps 11 --checkpoint d --resume-from c
    [[ $(saved d) == '1 2 3 11' ]]
    flip d/step-00000011/state-00000.bin 100
    refused 2 'd holds no sound checkpoint' pentad-train "${TINY[@]}" --steps 12 --checkpoint d
    refused 2 'd holds no sound checkpoint' pentad-train --checkpoint d --export out
    # Nor if the job that went back saved nothing.
    alone "${TINY[@]}" --steps 2 --checkpoint c --resume-from c/step-00000002
    alone "${TINY[@]}" --steps 6 --checkpoint c --keep 1
    [[ $(saved c) == '1 2 6' ]]
    alone "${TINY[@]}" --steps 6 --checkpoint c --resume-from 6
    alone "${TINY[@]}" --steps 7 --checkpoint c
    [[ $(saved c) == '1 2 6 7' ]]
}

@test "an export replaces only an earlier one of its own run, and keeps the mode" {
    alone "${TINY[@]}" --steps 1 --checkpoint c --export out
    chmod 700 out && echo mine >out/README.md
    alone "${TINY[@]}" --steps 2 --checkpoint c --export out --keep 9
    [[ $(echo out*) == out && $(stat -c %a out) == 700 && $(<out/README.md) == mine ]]

    # set_aside N OPTION...
    set_aside() {
        (cd out && fingerprint .) >before
        run -0 alone "${@:2}" --export out
        [[ $output == *"now in $PWD/out.set-aside-$1"* && $(stat -c %a out) == 700 ]]
        (cd "out.set-aside-$1" && fingerprint .) | diff before -
    }
    set_aside 1 --checkpoint c --resume-from 1
    cp -r c copy
    set_aside 2 "${TINY[@]}" --steps 3 --checkpoint copy
    touch -d tomorrow out/config.json
    set_aside 3 "${TINY[@]}" --steps 4 --checkpoint copy
    set_aside 4 "${TINY[@]}" --steps 5 --checkpoint copy --resume-from 3
    set_aside 5 "${TINY[@]}" --steps 1 --model out --checkpoint in-place
    alone "${TINY[@]}" --steps 2 --model out --checkpoint in-place --export out
    [[ ! -e out.set-aside-6 && $(saved in-place) == '1 2' ]]
}

@test "another run's metrics are set aside, and this run's go on" {
    alone "${TINY[@]}" --steps 3 --checkpoint c --metrics m.jsonl
    chmod 600 m.jsonl && cp m.jsonl first
    run -0 alone "${TINY[@]}" --steps 1 --checkpoint d --metrics m.jsonl
    [[ $output == *"now in $PWD/m.jsonl.set-aside-1"* && $(stat -c %a m.jsonl) == 600 ]]
    cmp first m.jsonl.set-aside-1
    printf '{"format": 1, "st' >>m.jsonl
    alone "${TINY[@]}" --steps 2 --checkpoint d --metrics m.jsonl
    alone "${TINY[@]}" --steps 3 --checkpoint d --metrics m.jsonl --resume-from 1
    [[ $(jq -cs 'map(.step)' m.jsonl) == '[1,2,2,3]' ]]
}

@test "jobs that run at once do not share a metrics file" {
    local seed pids=()
    for seed in 1 2 3; do
        OMP_NUM_THREADS=1 alone "${TINY[@]}" --steps 10 --seed $seed --metrics m.jsonl 3>&- &
        pids+=($!)
    done
    for seed in "${pids[@]}"; do wait "$seed"; done
    local files=(m.jsonl*) file
    ((${#files[@]} == 3 && $(find . -name 'step-*' | wc -l) == 3))
    for file in "${files[@]}"; do
        jq -es 'map(.step) == [range(1; 11)] and (map(.run) | unique | length) == 1' "$file"
    done
}

@test "trouble with the metrics ends no run" {
    run -0 alone "${TINY[@]}" --steps 3 --checkpoint full --metrics /dev/full
    [[ $(grep -c 'training goes on.*No space left' <<<"$output") == 1 && $(saved full) == 3 ]]
    local long=("${TINY[@]}" --seq 4 --batch 1 --steps 200)
    alone "${long[@]}" --checkpoint closed --metrics >(head -c 1 >/dev/null)
    alone "${long[@]}" --no-save --metrics >(head -c 1 >/dev/null)
    [[ $(saved closed) == 200 ]]
    # More than a pipe holds, for a reader that starts only once all steps are saved.
    alone "${long[@]}" --checkpoint slow --metrics >(await test -d slow/step-00000200 && cat >late)
    await jq -es 'map(.step) == [range(1; 201)]' late
    hold 1 "" "${TINY[@]}" --steps 2 --metrics logs.jsonl
    rm logs.jsonl
    release 0
    (($(wc -l <logs.jsonl) == 2))
}

@test "a deleted lock or directory is made again" {
    hold 1 "" "${TINY[@]}" --steps 2 --checkpoint c
    rm c/lock
    release 0
    [[ $(saved c) == 2 ]]
    need_ranks
    hold 2 dp=2 "${TINY[@]}" --steps 2 --checkpoint run/c
    rm -r run
    release 0
    [[ $(saved run/c) == 2 ]]
}

@test "a last save that fails goes elsewhere, and does not cancel the export" {
    need_ranks
    hold 2 dp=2 "${TINY[@]}" --steps 3 --checkpoint c --checkpoint-every 2 --export out
    rm -r c && touch c
    release 1
    grep 'step 2 was not saved.*training goes on' log
    (($(grep -c 'step 3 was not saved' log) == 1))
    grep 'saved step 3 in .*pentad-.* instead' log
    alone --checkpoint pentad-* --export rescued
    cmp out/model.safetensors rescued/model.safetensors
}

@test "a run that can no longer save ends, with its last step saved elsewhere" {
    hold 1 "" "${TINY[@]}" --steps 100 --checkpoint c --checkpoint-every 2
    rm -r c && touch c
    release 1
    [[ $(saved pentad-*) == 6 ]]
}

@test "an export that fails costs neither the last checkpoint nor the earlier export" {
    alone "${TINY[@]}" --steps 1 --export models/out --no-save
    hold 1 "" "${TINY[@]}" --steps 2 --checkpoint c --export models/out
    mv models moved && touch models
    release 2
    [[ $(saved c) == 2 && $(jq .step moved/out/pentad-export.json) == 1 ]]
}

@test "files that turn up in the export's directory cost nothing" {
    hold 1 "" "${TINY[@]}" --steps 1 --export out
    mkdir -p out/logs && echo mine >out/notes
    release 0
    [[ -s out/model.safetensors && -d out/logs && $(<out/notes) == mine && $(echo out*) == out ]]
    hold 1 "" "${TINY[@]}" --steps 4 --checkpoint c --export requeued
    kill -USR1 "$(<pid-0)"
    release 75
    mkdir requeued && echo mine >requeued/notes
    alone "${TINY[@]}" --steps 4 --checkpoint c --export requeued
    [[ -s requeued/model.safetensors && -s requeued/notes ]]
    hold 1 "" "${TINY[@]}" --steps 1 --export new
    cp -r "$FIXTURES/gpt2" new
    release 0
    diff -r "$FIXTURES/gpt2" new.set-aside-1
    chmod -R u+w new.set-aside-1
}

# saves_before_bad_token RANKS LAYOUT: only the last rank reads it, in step 3.
saves_before_bad_token() {
    jq '.vocab_size = 128' "$MODELS/llama.json" >ascii.json
    local options=(--model ascii.json --seq 16 --batch 2 --no-shuffle --lr 1e-2 --steps 5)
    cp --no-preserve=mode "$TEXT" bad.txt && poke bad.txt 88 'é'
    run -2 on "$1" "$2" "${options[@]}" --data bad.txt --checkpoint c --metrics m.jsonl --export out
    [[ $output == *'stopped after step 2'*'position 88'* && $(saved c) == 2 && ! -e out ]]
    (($(grep -c 'position 88' <<<"$output") == 1 && $(wc -l <m.jsonl) == 2))
    on "$1" "$2" "${options[@]}" --data "$TEXT" --checkpoint c --metrics m.jsonl
    on "$1" "$2" "${options[@]}" --data "$TEXT" --metrics whole.jsonl
    identical m.jsonl whole.jsonl
}

@test "a bad token ends the run after a save" { saves_before_bad_token 1 ""; }
@test "so it does when one rank alone reads it" { need_ranks && saves_before_bad_token 2 dp=2; }

@test "data that is cut short ends the run after a save, and held-out data spares the export" {
    cp --no-preserve=mode "$TEXT" data.txt
    hold 1 "" "${TINY[@]/"$TEXT"/data.txt}" --steps 5 --checkpoint c --gradients first
    await test -s first
    truncate -s 10 data.txt
    release 2
    grep data.txt log
    [[ $(saved c) == 1 ]]
    tac "$TEXT" >held.txt
    hold 1 "" "${TINY[@]}" --steps 2 --checkpoint d --eval-data held.txt --export out
    truncate -s 10 held.txt
    release 2
    [[ $(saved d) == 2 && -s out/model.safetensors ]]
}

@test "random sequences of train, kill, resume, go back and export lose nothing" {
    "$PENTAD_SRCDIR/tests/worker/checkpoint/sequences.py" 20
}
