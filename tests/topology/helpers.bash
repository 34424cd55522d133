# What the tests of `pentad topo` and `pentad plan` share.

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    cp "$PENTAD_SRCDIR"/tests/topology/{node/node.xml,fabric/topology.conf} .
    chmod u+w node.xml topology.conf
}

# Links the captures of real machines as ./data, or skips the test.
use_captures() {
    local directory=$PENTAD_SRCDIR/../shared/data
    [[ -d $directory ]] || skip "no captures in ../shared/data"
    ln -s "$directory" data
}

# same ACTUAL EXPECTED
same() {
    diff <(echo "$2") <(echo "$1")
}

# query FILTER ARGUMENT...: a part of what pentad says as JSON.
query() {
    pentad "${@:2}" --json | jq --compact-output --raw-output "$1"
}

# refuses MESSAGE ARGUMENT...: one line on stderr, nothing on stdout, and exit status 2.
refuses() {
    local code=0
    pentad "${@:2}" >out 2>err || code=$?
    cat err
    [[ $code == 2 && ! -s out && $(wc -l <err) == 1 && $(<err) == "pentad: "*"$1"* ]]
}

# holds FILTER ARGUMENT...: the filter is true of that plan.
holds() {
    pentad plan "${@:2}" --json >plan.json
    jq -e "$1" plan.json || ! jq 'del(.ranks, .hosts, .dimensions)' -c plan.json
}

# drawn URL: the page's body after its script has run, less the scripts.
drawn() {
    command -v chromium >/dev/null || skip "no chromium"
    chromium --headless --no-sandbox --disable-gpu --disable-background-networking \
        --host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir=profile \
        --dump-dom "file://$PWD/$1" 2>browser.log | sed -n '/<body/,/<script/p' >dom
}
