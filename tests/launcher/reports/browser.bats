#!/usr/bin/env bats
# Both HTML pages, used in a browser as browser.js has it.

load ../../topology/helpers

# visit PAGE SCENARIO [FRAGMENT]: the scenario reaches its end, and the console stays empty.
visit() {
    command -v chromium || [[ ${CI-} == true ]] || skip "no chromium"
    { sed '/^<\/body>/,$d' "$1" && echo '<script>' && cat "$BATS_TEST_DIRNAME/browser.js" &&
        echo "SCENARIOS.$2(); document.title = 'scenario ' + 'passed';</script>"; } >visited.html
    chromium --headless --no-sandbox --disable-gpu --disable-background-networking \
        --host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir=profile --window-size=1300,900 \
        --enable-logging=stderr --dump-dom "file://$PWD/visited.html${3-}" >dom 2>browser.log
    ! grep CONSOLE browser.log && grep -q '<title>scenario passed' dom
}

plan() {
    pentad plan "$@" --html page.html >/dev/null
}

report() {
    awk -v "steps=$1" -v "world=$2" -f "$BATS_TEST_DIRNAME/long-run.awk" >run.jsonl
    pentad report run.jsonl --html page.html >/dev/null
}

MODEL=(--model "$PENTAD_SRCDIR/tests/fixtures/llama")

@test "an error in a page's script fails a visit" {
    plan --layout '' --nodes 1:pretend
    visit page.html sound
    sed -i 's/^main();/&\nabsent();/' page.html
    run visit page.html sound
    [[ $status == 1 && $output == *'absent is not defined'* ]]
}

@test "the map follows its buttons, the pointer, clicks, Escape and the address" {
    plan --layout tp=2,pp=2 --nodes 4:pretend --fabric topology.conf
    visit page.html map
    visit page.html address '#dimension=tp&order=slurm&size=medium&rank=9'
}

@test "a prediction has its bars, and charts that answer the pointer" {
    plan --layout auto,seq=64,batch=64 --nodes 2:dgx-h100 "${MODEL[@]}" --tokens 1B --price 2 --sweep
    visit page.html prediction
}

@test "racks, several GPU types, and a job that fits nowhere are drawn" {
    plan --layout tp=4,pp=4 --nodes 72:gb200
    visit page.html sound
    plan --layout auto,seq=64,batch=64 --nodes 1:dgx-h100 1:mi300x "${MODEL[@]}"
    visit page.html sound
    plan --layout seq=4194304,batch=4096,mbs=256 --nodes 1:dgx-h100 "${MODEL[@]}" --sweep
    visit page.html sound
}

@test "a run's charts share a cursor and answer the pointer, and its heat map follows its buttons" {
    report 200 8
    visit page.html run
}

@test "a run of one step is drawn, and so is one with many steps to a point" {
    echo '{"step": 1, "loss": 2}' >one.jsonl
    pentad report one.jsonl --html page.html
    visit page.html sound
    report 3000 512
    visit page.html sound
}

# named STEPS TOKENS: a run with so many tokens a step, whose inputs have awkward names.
named() {
    awk -v "steps=$1" -v world=8 -f "$BATS_TEST_DIRNAME/long-run.awk" |
        jq -c --argjson tokens "$2" --arg command "train '<i>'" '
            .tokens_seen = .step * $tokens | .memory_gib.free = 2000
            | if .step == 1 then .initial_eval_loss = 12 else . end
            | if .job then .job += {model: "<b>m", data: ["a.txt", "</script>b"], command: $command,
                                    without_peers: [0]} else . end'
}

@test "a run's page names its inputs, smooths the loss, counts tokens, and shows memory" {
    named 200 1000 >run.jsonl
    pentad report run.jsonl --html page.html
    visit page.html controls
}

@test "runs are compared by steps and by tokens" {
    named 200 1000 >run.jsonl
    named 100 4000 >'<u>.jsonl'
    pentad report run.jsonl '<u>.jsonl' --html page.html
    visit page.html comparison
}

@test "the heat map shows ranks that have no peers" {
    seq --format='{"step": %.0f, "ranks": {"compute": [90, 60], "versus_peers": [100, 100]}}' 9 >m.jsonl
    pentad report m.jsonl --html page.html
    visit page.html withoutPeers
    named 200 1000 >run.jsonl
    pentad report run.jsonl --html page.html
    visit page.html fewPeers
}
