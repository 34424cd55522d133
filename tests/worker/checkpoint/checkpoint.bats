# Keeping checkpoints, going back, and what is wrong with them or with the disk.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # inner shells expand these; bats sets output

load checkpoint

# Saved on the way, so that the tests that need a checkpoint can copy one.
setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    alone "${TINY[@]}" --steps 8 --metrics whole.jsonl
    alone "${TINY[@]}" --steps 4 --checkpoint two --checkpoint-every 2
    export WHOLE=$PWD/whole.jsonl TWO=$PWD/two LATEST=c/step-00000004
}

teardown() {
    [[ -z ${holder-} ]] || kill -KILL "$holder" 2>/dev/null || true
}

fresh_copy() {
    rm -rf c m.jsonl && cp -r "$TWO" c
}

# passes_over PATTERN: step 4 is named for that and set aside, and the run goes on from step 2.
passes_over() {
    run -0 alone "${TINY[@]}" --steps 3 --checkpoint c --metrics m.jsonl
    [[ $output == *"passing over the damaged checkpoint $LATEST: "*$1*"after step 2,"* ]]
    [[ $(results m.jsonl) == "$(results "$WHOLE" | sed -n 3p)" ]]
    [[ $(saved c) == '2 3' && -d $(echo c/set-aside-00000004-*) ]]
}

# untouched PATTERN OPTION...: refused, with every byte of the directory as it was.
untouched() {
    fingerprint c >before
    refused 2 "$1" pentad-train "${TINY[@]}" --checkpoint c "${@:2}"
    fingerprint c | diff before -
}

@test "three are kept, or as --keep and --keep-every say" {
    alone "${TINY[@]}" --steps 5 --checkpoint a --checkpoint-every 1
    [[ $(saved a) == '3 4 5' ]]
    alone "${TINY[@]}" --steps 11 --checkpoint b --checkpoint-every 2 --keep 2 --keep-every 3
    [[ $(saved b) == '3 6 9 10 11' && $(find b -mindepth 1 -maxdepth 1 | wc -l) == 6 ]]
    alone "${TINY[@]}" --steps 3 --checkpoint one --checkpoint-every 1 --keep 1
    [[ $(saved one) == 3 ]]
}

@test "a finished run does nothing more" {
    fresh_copy
    run -0 alone "${TINY[@]}" --steps 4 --checkpoint c --metrics m.jsonl
    [[ $output == *'all 4 steps are done already'* && ! -s m.jsonl && $(saved c) == '2 4' ]]
}

@test "going back skips batches once, however often the command is repeated" {
    # With no learning, a loss tells which batch it was.
    local options=("${TINY[@]}" --lr 0) back=(--checkpoint c --resume-from 2 --skip-batches 3)
    alone "${options[@]}" --steps 9 --metrics all.jsonl
    alone "${options[@]}" --steps 4 --checkpoint c --checkpoint-every 2
    run -0 alone "${options[@]}" "${back[@]}" --steps 3 --metrics m.jsonl
    [[ $output == *'1 later checkpoint is now named c/set-aside-'* ]]
    run -0 alone "${options[@]}" "${back[@]}" --steps 5 --metrics m.jsonl
    [[ $output == *'gone back to 2 already'*'after step 3,'* ]]
    alone "${options[@]}" --checkpoint c --steps 6 --metrics m.jsonl
    [[ $(jq -s -c 'map(.step)' m.jsonl) == '[3,4,5,6]' ]]
    diff <(jq .loss m.jsonl) <(jq 'select(.step >= 6).loss' all.jsonl)
}

@test "--resume-from another run's directory or checkpoint leaves that alone" {
    fresh_copy
    fingerprint c >before
    alone "${TINY[@]}" --steps 8 --resume-from c/step-00000002 --metrics m.jsonl
    diff <(results m.jsonl) <(results "$WHOLE" | tail -6)
    alone "${TINY[@]}" --steps 5 --resume-from c --checkpoint branch
    [[ $(saved branch) == 5 ]]
    fingerprint c | diff before -
}

@test "a step or a directory that is not there is refused" {
    fresh_copy
    untouched 'has no such checkpoint; its steps are: 4, 2' --resume-from 3
    untouched 'cannot read the directory elsewhere' --resume-from elsewhere
    untouched 'is one checkpoint; name the directory above it' --checkpoint "$LATEST"
}

@test "a second job is refused the directory, until the first is dead" {
    SLURM_JOB_ID=77 PATH=$(dirname "$(command -v pentad-train)") \
        pentad-train "${TINY[@]}" --steps 1000000 --checkpoint c --metrics m.jsonl 3>&- &
    holder=$!
    await test -s m.jsonl
    kill -STOP "$holder"
    untouched "c is in use by job 77, process $holder on "
    # Its own requeued self may well succeed later.
    SLURM_JOB_ID=77 refused 1 'c is in use by job 77' pentad-train "${TINY[@]}" --checkpoint c
    kill -KILL "$holder"
    wait "$holder" || true
    alone "${TINY[@]}" --steps 1 --checkpoint c
}

@test "where locks do not work, a job that has lost the directory saves elsewhere" {
    pentad-train "${TINY[@]}" --steps 1000000 --checkpoint c --metrics m.jsonl 2>log 3>&- &
    holder=$!
    await test -s m.jsonl
    echo '0123456789abcdef job 78, process 1 on n2' >c/lock
    kill -USR1 "$holder"
    wait "$holder" || (($? == 1))
    grep 'c has been taken over by job 78' log
    [[ -z $(saved c) && $(saved pentad-*) ]]
}

@test "one wrong bit is found at either end and in the middle of every file" {
    local file size offset
    for file in manifest.json config.json index.bin state-00000.bin; do
        size=$(stat -c %s "$TWO/step-00000004/$file")
        for offset in 0 $((size / 3)) $((size / 2)) $((size - 9)) $((size - 1)); do
            fresh_copy
            flip "$LATEST/$file" "$offset"
            passes_over "$file"
        done
    done
}

@test "a file that is cut short, empty or missing is named" {
    local file
    for file in manifest.json config.json index.bin state-00000.bin; do
        fresh_copy && truncate -s -1 "$LATEST/$file"
        passes_over "$file"
        fresh_copy && truncate -s 0 "$LATEST/$file"
        passes_over "$file"
        fresh_copy && rm "$LATEST/$file"
        passes_over "$file"
    done
}

@test "a sound file of another checkpoint does not pass" {
    fresh_copy
    cp c/step-00000002/state-00000.bin "$LATEST"
    passes_over 'fails its checksum'
}

@test "damage that one rank alone reads sends all of them back" {
    need_ranks
    on 2 pp=2 "${TINY[@]}" --steps 4 --checkpoint c --checkpoint-every 2
    flip "$LATEST/state-00000.bin" $(($(stat -c %s "$LATEST/state-00000.bin") - 1))
    run -0 on 2 pp=2 "${TINY[@]}" --steps 8 --checkpoint c --metrics m.jsonl
    (($(grep -c 'passing over' <<<"$output") == 1))
    same_metrics m.jsonl <(tail -6 "$WHOLE") 1e-4
}

@test "an unfinished checkpoint is named and removed, and the user's files stay" {
    fresh_copy
    cp -r "$LATEST" c/partial-00000006-0123456789abcdef
    mkdir c/step-best && touch c/step-best/mine c/notes
    run -0 alone "${TINY[@]}" --steps 5 --checkpoint c --keep 1
    [[ $output == *'after step 4,'*'removed c/partial-00000006-0123456789abcdef'* ]]
    [[ $(echo c/*) == 'c/lock c/notes c/step-00000005 c/step-best' ]]
}

@test "with none sound, the run refuses to start" {
    fresh_copy
    flip c/step-00000002/state-00000.bin 100
    rm "$LATEST/manifest.json"
    fingerprint c ! -name lock >before
    refused 2 'c holds no sound checkpoint' pentad-train "${TINY[@]}" --checkpoint c
    (($(grep -c 'passing over' refused.out) == 2))
    fingerprint c ! -name lock | diff before -
}

@test "another model, or a newer format, is refused untouched" {
    fresh_copy
    untouched 'the models differ in model_type' --model "$MODELS/gpt2.json"
    jq '.num_hidden_layers = 4' "$MODELS/llama.json" >shorter.json
    untouched 'the models differ in layers \(4 and 5\)' --model shorter.json
    sed -i 's/"format": 2/"format": 3/' "$LATEST/manifest.json"
    untouched 'it is in format 3, and this pentad reads up to 2'
}

@test "a full disk loses no checkpoint" {
    unshare -rm mount -t tmpfs tmpfs . || skip "cannot mount a tmpfs"
    mkdir disk
    local kib=$(($(du -sk "$TWO" | cut -f1) * 2))
    # Someone else fills it, after the run has found room.
    mkfifo fifo
    run -1 unshare -rm bash -c 'mount -t tmpfs -o "size=$1k" tmpfs disk && cp -r "$TWO" disk/c &&
        { dd if=/dev/zero of=fifo bs=4096 oflag=nonblock 2>/dev/null
          timeout 100 "${@:2}" >fifo 2>log &
          await grep -qs "rank 0 takes" log; cat /dev/zero >disk/other; head -c 8192 >/dev/null
          wait $!; status=$?; cat log; cp -r disk/c c; exit $status; } <>fifo' - "$kib" \
        pentad-train "${TINY[@]}" --steps 8 --checkpoint disk/c --checkpoint-every 2 --keep 1
    [[ $(saved pentad-*) == 8 ]]
    [[ $output == *'step 6 was not saved, and earlier checkpoints stand'*'No space left'* ]]
    diff -r -x lock -x 'partial-*' "$TWO" c
    alone "${TINY[@]}" --steps 8 --checkpoint c --metrics m.jsonl
    diff <(results m.jsonl) <(results "$WHOLE" | tail -4)
}

@test "one rank's failure to write commits nothing" {
    need_ranks
    fresh_copy
    refused 1 'step 5 was not saved.*File too large' pentad run -n 2 --layout dp=2 -- bash -c \
        'trap "" XFSZ; ((RANK == 0)) || ulimit -f 500; OMPI_MCA_btl=self,tcp exec "$@"' - \
        env OMPI_MCA_btl_tcp_if_include=lo pentad-train "${TINY[@]}" --steps 5 --checkpoint c --keep 1
    diff -r -x lock -x 'partial-*' "$TWO" c
}

# changed PATTERN OPTION...: the run goes on, and that is the one change that it reports.
changed() {
    fresh_copy
    run -0 alone --model "$MODELS/llama.json" --seq 24 --batch 12 --steps 5 --checkpoint c "${@:2}"
    [[ $output == *$1* && $(grep -c 'has changed' <<<"$output") == 1 ]]
}

@test "other data, or another batch size, is reported" {
    tr a b <"$TEXT" >other.txt
    changed 'the data set has changed' --data other.txt
    changed 'seq has changed' --data "$TEXT" --seq 12
    changed '--seed has changed' --data "$TEXT" --seed 1
    changed 'the batch size has changed from 12 to 6' --data "$TEXT" --batch 6
    jq -e '.samples == 54' c/step-00000005/manifest.json
    cp "$TEXT" moved.txt
    fresh_copy
    run -0 alone "${TINY[@]/"$TEXT"/moved.txt}" --steps 5 --checkpoint c
    [[ $output != *changed* ]]
}

@test "a checkpoint of format 1 goes on as it did when it was written" {
    local fixture=$FIXTURES/checkpoint-1
    alone --model "$fixture/step-00000002/config.json" --resume-from "$fixture" --data "$TEXT" \
        --seq 16 --batch 4 --lr 1e-2 --no-shuffle --steps 5 --metrics m.jsonl
    same_metrics m.jsonl "$fixture/expected.jsonl" 1e-4
}

# poison CONFIG: makes the model `poisoned`, for which any batch with a byte 0 is not finite.
poison() {
    alone --model "$1" --data "$TEXT" --seq 16 --steps 1 --export poisoned
    local file=poisoned/model.safetensors size start
    size=$(od -An -tu8 -N8 $file)
    start=$(head -c $((8 + size)) $file | tail -c +9 |
        jq '."model.embed_tokens.weight".data_offsets[0]')
    poke $file $((8 + size + start)) '\x00\x00\xc0\x7f'
    POISONED=(--model poisoned --data data.txt --no-shuffle --seq 16 --batch 2 --lr 1e-2)
}

# recovers RANKS LAYOUT OPTION...: skipping step 2 is the same as never having seen its batch.
recovers() {
    cp "$TEXT" data.txt && chmod u+w data.txt && poke data.txt 40 '\x00'
    run -0 on "$@" "${POISONED[@]}" --steps 3 --checkpoint c --metrics m.jsonl
    [[ $output == *'step 2 is not finite, so its update is skipped'* ]]
    on "$@" "${POISONED[@]}" --steps 5 --checkpoint c --metrics m.jsonl
    jq -es 'map(.skipped) == [null, true, null, null, null] and .[1].loss == null' m.jsonl
    on "$@" "${POISONED[@]}" --steps 1 --checkpoint d
    on "$@" "${POISONED[@]}" --steps 4 --checkpoint d --skip-batches 1 --metrics without.jsonl
    diff <(jq 'select(.step > 2).loss' m.jsonl) <(jq .loss without.jsonl)
}

@test "a step that is not finite on one rank changes nothing on any" {
    need_ranks
    poison "$MODELS/llama.json"
    recovers 2 dp=2
}

@test "nor does it on cuda" {
    need_simulator
    jq '.num_hidden_layers = 1 | .head_dim = 64' "$MODELS/gpu-llama.json" >small.json
    poison small.json
    recovers 1 "" --backend cuda-sim
}

@test "steps that stay not finite end the run, and displace no checkpoint" {
    poison "$MODELS/llama.json"
    { head -c 70 "$TEXT" && head -c 1000 /dev/zero; } >data.txt
    refused 1 'step 12 .* number 10 in a row' pentad-train "${POISONED[@]}" --steps 20 \
        --checkpoint c --checkpoint-every 1 --keep 1 --export out
    [[ $(saved c) == 2 && ! -e out ]]
    cp "$TEXT" data.txt
    alone "${POISONED[@]}" --steps 4 --checkpoint c --metrics m.jsonl
    alone "${POISONED[@]}" --steps 4 --metrics clean.jsonl
    diff <(results m.jsonl) <(results clean.jsonl | tail -2)
}
