#!/usr/bin/env bats
# The terminal map of large jobs, and the HTML page.

load ../../topology/helpers

# Writes ./scattered, a fabric of 768 nodes in which no two neighbours by name share a leaf.
write_scattered() {
    for leaf in {0..47}; do
        echo "SwitchName=leaf$leaf Nodes=n[$(seq -s, "$leaf" 48 767)]"
    done >scattered
    for spine in {0..3}; do
        echo "SwitchName=spine$spine Switches=leaf[$((12 * spine))-$((12 * spine + 11))]"
    done >>scattered
}

# covers WORLD <REPORT: the map's rows hold every rank once, in order.
covers() {
    awk -v world="$1" '
        / ranks / && / node / { at = index($0, "ranks"); next }
        at && !NF { exit }
        at { split(substr($0, at), word, " "); n = split(word[1], range, "-")
             if (range[1] != next_rank + 0) exit
             next_rank = range[n] + 1 }
        END { exit next_rank != world }'
}

embedded_json() {
    sed -n '/^<script id="report"/,/^<\/script>/p' "$1" | sed '1d;$d'
}

@test "the map of a fragmented job is short, and leaves nothing out" {
    write_scattered
    for layout in tp=8 tp=8,pp=8 tp=8,pp=64 tp=8,pp=256 tp=8,pp=4,order=tp-pp-dp-cp; do
        pentad plan --layout "$layout" --nodes 'n[0-99,301-456]:dgx-h100' --fabric scattered >out
        cat out
        (($(wc -l <out) <= 55 && $(wc -L <out) <= 100))
        covers 2048 <out
        grep -F 'on every node: [0 1 2 3 4 5 6 7]' out
    done
}

@test "the map names blocks, and the GPUs of unlike nodes" {
    printf 'BlockName=%s\n' 'a Nodes=n[1-20]' 'b Nodes=n[21-40]' >blocks
    pentad plan --layout tp=4 --nodes 20:pretend 20:dgx-h100 --fabric blocks >out
    cat out
    grep -E '^  block +node +type +ranks +replica +GPUs' out
    grep -E '^  a +n\[1-20\] +B .* \[0 1 2 3\]$' out
    grep -E '^  b +n\[21-40\] +A .* \[0 1 2 3 4 5 6 7\]$' out
}

@test "the page holds the JSON report, and refers to nothing outside itself" {
    pentad plan --layout tp=2,pp=2 --nodes 4:node.xml --fabric topology.conf --json --html page.html >json
    same "$(embedded_json page.html)" "$(<json)"
    [[ $(head -1 page.html) == '<!DOCTYPE html>' && $(tail -1 page.html) == '</html>' ]]
    [[ $(grep -cE 'https?:|src=|href=|url\(|@import|innerHTML' page.html) == 0 ]]
    refuses 'cannot write the report no/page.html' plan --layout '' --nodes 1:pretend --html no/page.html
}

@test "names stay text in the page" {
    echo 'SwitchName=</script><b>&amp; Nodes=<!--n1' >odd
    pentad plan --layout '' --nodes 1:pretend --fabric odd --html page.html
    same "$(embedded_json page.html | jq -r '.hosts[0] | .switches[0] + .host')" '</script><b>&amp;<!--n1'
    [[ $(embedded_json page.html) != *'<'* ]]
    drawn page.html
    grep -F '<h2><span>&lt;/script&gt;&lt;b&gt;&amp;amp;' dom
}

@test "a browser draws every GPU, and lights a rank's group" {
    pentad plan --layout tp=2,ep=2,etp=2,pp=2 --nodes 4:pretend --fabric topology.conf --html page.html
    drawn 'page.html#dimension=ep&order=slurm&rank=9'
    same "$(grep -o 'class="gpu[^>]*' dom | cut -d'"' -f4 | xargs)" "$(echo {0..3} {8..11} {4..7} {12..15})"
    same "$(grep -o 'class="gpu lit[^>]*' dom | cut -d'"' -f4 | xargs)" '9 11'
    grep -F '<h3>Rank 9</h3><p>n3, GPU 1</p>' dom
}

@test "the page shows the memory that must stay free, as the text does" {
    local free
    free=$(pentad plan --layout tp=2,stack=pentad --nodes 1:dgx-h100 --html page.html \
        --model "$PENTAD_SRCDIR/tests/fixtures/llama" | grep -oP '[0-9.]+(?= more must stay free)')
    drawn page.html
    grep -qF "fits; $free more must stay free" dom
    grep -qF "title=\"Must stay free: $free GiB\"" dom
}
