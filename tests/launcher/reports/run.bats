#!/usr/bin/env bats
# pentad report.

load ../../topology/helpers

# steps FIRST LAST LOSS: lines with only the fields that the first release wrote.
steps() {
    seq --format="{\"step\": %.0f, \"loss\": $3, \"grad_norm\": 1.5, \"lr\": 1e-3, \"tokens_per_second\": 100}" "$1" "$2"
}

made_up() {
    awk -v "steps=$1" -v "world=$2" -f "$BATS_TEST_DIRNAME/long-run.awk" >run.jsonl
}

@test "the oldest metrics are summed up, and a slow step weighs as long as it took" {
    { steps 1 2 4 && steps 3 3 2.5 | sed 's/100}/25}/'; } >m.jsonl
    same "$(pentad report m.jsonl)" "\
Steps          1 to 3
Loss           2.5000, from 4.0000; lowest 2.5000
Gradient norm  1.5; highest 1.5
Throughput     50 tokens/s; best step 100"
}

@test "a resumed job's steps replace those that it went back on" {
    { steps 1 5 9 && steps 4 9 8 && steps 3 4 7 && steps 4 6 6; } >m.jsonl
    same "$(query '[.series.loss.points[][1]], .superseded_steps, [.restarts[] | [.after, .step]]' \
        report m.jsonl)" $'[9,9,7,6,6,6]\n10\n[[5,4],[9,3],[4,4]]'
}

@test "CRLF, a byte-order mark, blank lines, unknown fields and a torn last line change nothing" {
    steps 1 3 4 >m.jsonl
    clean=$(query . report m.jsonl)
    { printf '\xef\xbb\xbf' && steps 1 3 4 | sed 's/{/{"new": {"step": ["\\"}", 9]}, /; s/$/\r\n\r/' &&
        printf '{"step": 4, "loss": 3'; } >m.jsonl
    same "$(query . report m.jsonl 2>&1)" "$clean"
}

@test "values that are not finite are left out, and so, with a warning, is a line torn by a kill" {
    { steps 1 1 4 && steps 2 2 'null, "skipped": true' && steps 3 3 NaN &&
        printf '{"step": 4, "lo' && steps 4 5 2; } >m.jsonl
    same "$(query '.series | [.loss.points, .skipped.points]' report m.jsonl 2>err)" \
        '[[[1,4],[5,2]],[[2,1]]]'
    grep 'warning: left out line 4' err
}

@test "what is no metrics file is refused, and no file is harmed" {
    steps 1 2 4 >m.jsonl
    echo kept >page.html
    refuses 'would overwrite the metrics' report m.jsonl --html ./m.jsonl
    refuses 'page.html holds no steps' report page.html --html m.jsonl
    refuses "not also 'page.html'" report m.jsonl page.html
    refuses 'report needs the file' report
    refuses 'cannot open absent' report absent
    refuses 'cannot write the report no/page.html' report m.jsonl --html no/page.html
    echo '{"format": 2, "step": 3}' >>m.jsonl
    refuses 'line 3: format 2 is newer than 1' report m.jsonl --html page.html
    [[ $(<page.html) == kept && $(wc -l <m.jsonl) == 3 ]]
}

@test "a long run on many ranks keeps its spike, its slow rank and its diagnoses in a small page" {
    made_up 10000 16384
    pentad report run.jsonl --html run.html --json >run.json
    (($(wc -c <run.html) < 1000000))
    same "$(jq -c '[.steps, .series.skipped.points, (.series.loss.points | length)],
        ([.series.loss.points[] | select(.[0] > 2000) | .[3]] | max | floor),
        [.ranks[] | select(.to == 6656) | .from, .versus_peers[192:194]],
        [.diagnoses[] | [.from, .to, .lost, .text]], .jobs[1].from' run.json)" \
        '[10000,[[3000,1]],589]
4
[6145,[140,12289]]
[[6001,7000,0.23,"rank 12289 is 40% slower than its peers"],[8201,8600,0.21,"waiting on storage"]]
4001'
}

@test "several runs are summed up in turn, each with its inputs" {
    steps 1 2 4 >a.jsonl
    echo '{"step": 1, "eval_loss": 2, "initial_eval_loss": 3, "tokens_seen": 12345678, "job":' \
        '{"model": "m", "data": ["x@2", "y@1"], "eval_data": ["z"], "command": "c --lr 1"}}' >b.jsonl
    same "$(pentad report a.jsonl b.jsonl | grep -v ^Ranks)" "\
a.jsonl:
$(pentad report a.jsonl)

b.jsonl:
Model          m
Data           x@2
               y@1
Held out       z
Command        c --lr 1
Steps          1 to 1
Tokens seen    12345678
Held-out loss  2.0000, from 3.0000; lowest 2.0000"
    same "$(query '.runs[0]' report a.jsonl b.jsonl)" "$(query . report a.jsonl)"
    refuses 'would overwrite the metrics' report a.jsonl --html b.jsonl b.jsonl
    refuses 'up to 10 runs' report {1..11}.jsonl
}

@test "a job of 131,072 nodes is read" {
    nodes=$(seq --separator=, --format='{"name": "n%.0f", "ranks": 1}' 131072)
    echo "{\"step\": 1, \"loss\": 2, \"job\": {\"world\": 131072, \"nodes\": [$nodes]}}" >m.jsonl
    same "$(query '.jobs[0].nodes | length' report m.jsonl)" 131072
}

@test "of many diagnoses, the costliest are kept" {
    for step in {1..80}; do
        echo "{\"step\": $step, \"diagnosis\": {\"cause\": \"x\", \"rank\": $step, \"lost\": 0.$((step > 50 ? 1 : 2))}}"
    done >m.jsonl
    same "$(query '[.diagnosis_count, [.diagnoses[].from] == [range(1; 51)]]' report m.jsonl)" '[80,true]'
}

@test "the page draws every chart, and names stay text there and in the terminal" {
    made_up 100 8
    sed -i 's|"n2"|"</script><b>n2"|; s|made-up GPU|\\u001b[2J<u>|; s|, "text": "rank[^"]*"||' run.jsonl
    pentad report run.jsonl --html run.html >summary
    grep -F '8 of ?[2J<u>' summary
    drawn run.html
    same "$(grep -o '<h3>[^<,]*' dom | cut -c5- | paste -sd'|')" \
        "Diagnoses|Loss|Gradient norm|Learning rate|Tokens a second|Model FLOPs utilisation|Where the time went|Each rank|Expert load|Memory of the fullest rank"
    (($(grep -o '<svg width' dom | wc -l) == 9 && $(grep -cE 'NaN|<u>' dom) == 0))
    grep -qF 'rank 7 on &lt;/script&gt;&lt;b&gt;n2' dom
}
