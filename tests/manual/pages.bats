#!/usr/bin/env bats
# The manual's links, quotations and pictures.
# shellcheck disable=SC2016 # backquotes are Markdown's

bats_require_minimum_version 1.5.0

setup() {
    cd "$PENTAD_SRCDIR" || return
}

# broken_links FILE...
broken_links() {
    local found kind where target file
    found=$(awk -f "$PENTAD_SRCDIR/tests/manual/links.awk" "$@")$'\n'
    while read -r kind where target; do
        [[ $kind == link ]] || continue
        file=${target%%#*}
        [[ -e $file ]] || { echo "$where: no $file" && continue; }
        [[ $file != *../* ]] || target=$(realpath -s --relative-to=. "$file")${target#"$file"}
        [[ $target != *'#'* || $found == *"anchor $target"$'\n'* ]] || echo "$where: no $target"
    done <<<"$found"
}

@test "every relative link and anchor resolves" {
    run -0 broken_links README.md docs/*.md tests/fixtures/README.md
    [[ -z $output ]]

    cd "$BATS_TEST_TMPDIR"
    echo $'# The `a.b` c\n[1](#the-ab-c) [2](#the-ab) [3](gone.md) [4](page.md#the-ab-c)' >page.md
    run -0 broken_links page.md
    [[ $output == $'page.md:2: no page.md#the-ab\npage.md:2: no gone.md' ]]
}

@test "the README's tables list every page" {
    diff <(printf '%s\n' docs/*.md | sort) \
        <(sed -n 's/^| \[[^]]*\](\(docs\/[^)]*\.md\)) |.*/\1/p' README.md | sort)
}

@test "the troubleshooting page quotes messages that the source has" {
    local literals=$BATS_TEST_TMPDIR/literals message pattern
    # One string literal on each line, with adjacent ones joined.
    find common kernels launcher model planner plugin topology worker -name '*.[ch]' -exec cat {} + |
        tr -d '\n' | sed 's/" *"//g' | tr '"' '\n' >"$literals"
    sed -n '/^| Message /,/^$/s/^| `\([^`]*\)`.*/\1/p' docs/troubleshooting.md >"$literals.quoted"
    [[ -s $literals.quoted ]]
    while read -r message; do
        pattern=$(sed 's/[][*.\\]/\\&/g; s/…/.*%.*/g' <<<"$message")
        grep -q -e "$pattern" "$literals" || { echo "not in the source: $message" && false; }
    done <"$literals.quoted"
}

# drawn ID [PICTURE]: the texts in that group of the picture.
drawn() {
    awk -v start="<g id=\"$1\"" 'index($0, start) { on = 1 } on; /<\/g>/ { on = 0 }' \
        "docs/${2:-dimensions}.svg" | sed 's/<[^>]*>/ /g' | xargs
}

# plan_as_drawn LAYOUT PRESET: the JSON report, for the nodes and switches of both pictures.
plan_as_drawn() {
    local fabric=$BATS_TEST_TMPDIR/topology.conf
    printf 'SwitchName=%s\n' 'leaf0 Nodes=n[1,3]' 'leaf1 Nodes=n[2,4]' 'spine Switches=leaf[0-1]' >"$fabric"
    pentad plan --layout "$1" --nodes "n[1-4]:$2" --fabric "$fabric" --json
}

@test "the picture of the dimensions is what pentad plan gives" {
    local layout plan=$BATS_TEST_TMPDIR/plan.json
    layout=$(sed -n 's/.*<title>The groups of \([^ ]*\) .*/\1/p' docs/dimensions.svg)
    plan_as_drawn "$layout,etp=1" pretend >"$plan"

    [[ $(drawn nodes) == "$(jq -r '.hosts[].host' "$plan" | xargs)" ]]
    [[ $(drawn leaves) == "$(jq -r '.hosts[].switches[-1]' "$plan" | uniq | xargs)" ]]
    [[ $(drawn ranks) == "$(jq -r '.ranks[].rank' "$plan" | xargs)" ]]
    for dimension in tp ep cp dp pp; do
        # A group's ranks agree in the other coordinates; those of ep follow each other.
        diff <(drawn $dimension) <(jq -c --arg name $dimension '.ranks[]
            | if $name == "ep" then .rank - .coordinates.ep else .coordinates | del(.ep, .[$name]) end
            ' "$plan" | awk '!($0 in letter) { letter[$0] = 65 + groups++ } { printf "%c\n", letter[$0] }' |
            xargs)
    done
}

@test "the README's picture is what pentad plan gives" {
    local layout plan=$BATS_TEST_TMPDIR/plan.json
    layout=$(sed -n 's/.*<title>The placement of \([^ ]*\) .*/\1/p' docs/placement.svg)
    plan_as_drawn "$layout" dgx-h100 >"$plan"

    # ask FILTER: about the order of this side of the picture.
    ask() {
        jq -r --arg side "$side" 'def rank: if $side == "slurm" then .slurm_rank else .rank end; '"$1" \
            "$plan" | xargs
    }
    for side in slurm placed; do
        [[ $(drawn $side-nodes placement) == "$(ask '.hosts[].host')" ]]
        [[ $(drawn $side-leaves placement) == "$(ask '[.hosts[].switches[-1]] | unique[]')" ]]
        [[ $(drawn $side-ranks placement) == "$(ask '.ranks[] | rank')" ]]
        [[ $(drawn $side-stages placement) == "$(ask '.ranks as $all | $all[] | select(.gpu == 0)
            | $all[rank].coordinates | "stage \(.pp) replica \(.dp)"')" ]]
        [[ $(drawn $side-share placement) == "$(printf %.3g "$(ask '.traffic[$side].leaf * 100')")% "* ]]
    done
    [[ $(ask '.dimensions[] | select(.degree > 1) | .name, .slurm.slowest_link, .slowest_link') == \
        'tp gpu gpu dp spine leaf pp leaf spine' ]]
}

@test "every file in docs/examples is used by a test" {
    for file in docs/examples/*; do
        name=${file##*/}
        grep -rqE --include='*.bats' --include='*.bash' -e "(examples|EXAMPLES)/$name" \
            -e "^ *submit ${name%.sbatch} " tests || { echo "no test uses $file" && false; }
    done
}
