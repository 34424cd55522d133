#!/usr/bin/env bats
# The installed man pages list exactly what the programs take.
# shellcheck disable=SC2153,SC2154 # settings.bash sets these

bats_require_minimum_version 1.5.0
load "$PENTAD_BUILDDIR/tests/package/settings"

setup() {
    cd "$BATS_TEST_TMPDIR" || return
}

# open_page NAME
open_page() {
    PAGE=$(find "$STAGE" -path '*/man[18]/*' -name "$1")
    [[ $PAGE ]]
}

open_plugin_page() {
    [[ $(find "$STAGE" -name pentad.so) ]] || skip "built without Slurm"
    open_page spank_pentad.8
}

# tags HEADING: the tag of each .TP under that .SH or .SS, without macros and escapes.
tags() {
    awk -v heading="$1" '
        /^\.S[HS] / && (level == "" || $1 == level || $1 == ".SH") {
            level = substr($0, 5) == heading ? $1 : ""
        }
        level != "" && previous == ".TP"
        { previous = $0 }' "$PAGE" | sed 's/^\.[BIR]* //; s/\\f.//g; s/\\-/-/g; s/"//g'
}

options() {
    grep -oE -e '(^| )--?[a-z][a-z0-9-]*' | tr -d ' ' | sort -u
}

# The options that begin a line of a --help, as opposed to those that its text mentions.
offered() {
    grep -oE -e '^ {2,6}(-[a-z]( [A-Z]+)?, )?--[a-z0-9-]+' | options
}

# same LIST LIST
same() {
    [[ $1 ]] && diff <(echo "$1") <(echo "$2")
}

@test "pentad.1 has each command, and each command's options" {
    open_page pentad.1
    local commands
    commands=$(pentad --help | sed -n 's/^  \([a-z]*\) .*/\1/p' | sort)
    same "$commands" "$(sed -n 's/^\.SS pentad //p' "$PAGE" | sort)"
    for command in $commands; do
        same "$({ pentad "$command" --help && echo '  -h, --help'; } | offered)" \
            "$({ tags "pentad $command" && echo -h --help; } | options)"
    done
    for option in $(tags OPTIONS | options); do
        pentad "$option"
    done
}

@test "pentad-train.1 has each option" {
    command -v pentad-train || skip "built without the worker"
    open_page pentad-train.1
    same "$(pentad-train -h | offered)" "$(tags OPTIONS | options)"
}

@test "pentad-tokenize.1 has each option" {
    command -v pentad-tokenize || skip "built without the worker"
    command -v python3 || skip "no Python"
    open_page pentad-tokenize.1
    same "$(pentad-tokenize --help | offered)" "$(tags OPTIONS | options)"
}

@test "spank_pentad.8 and placement.md have each key of the spec" {
    open_plugin_page
    run -2 pentad plan --nodes 1:pretend --layout tpp=1
    local keys
    keys=$(grep -oE '[a-z-]+' <<<"${output#*The keys are }" | grep -vx and | sort)
    same "$keys" "$(tags 'THE SPEC' | tr , '\n' | sed 's/=.*//; s/ //g' | sort)"
    # shellcheck disable=SC2016 # backquotes are Markdown's
    same "$keys" "$(sed -n '/^## The spec/,/^## /{ s/ | .*//; s/^| `/`/p; }' \
        "$PENTAD_SRCDIR/docs/placement.md" | grep -oE '(^| )`[a-z-]+' | tr -d ' `' | sort)"
}

# Slurm sets the lists of GPUs too, and only a step with PMIx gets that one.
variables() {
    cut -d= -f1 "$1" | grep -vE '^(SLURM|PMIX|OMPI|HWLOC)_|_VISIBLE_DEVICES$' | sort -u
}

@test "spank_pentad.8 has each Slurm option, plugstack.conf argument and task variable" {
    open_plugin_page
    [[ $PENTAD_SANITIZERS == no ]] || skip "not for a build with sanitizers"
    # shellcheck disable=SC2016 # the sandbox's shell expands it
    timeout 120 pentad sandbox -- bash -ec '
        srun --help >help
        step="srun --export=NONE -N1 -n1 --gpus-per-node=1"
        $step /usr/bin/env >plain
        $step --parallel-layout=batch=2,stack=pentad \
            --parallel-layout-model="$PENTAD_SRCDIR/tests/fixtures/llama" /usr/bin/env >placed
        $step --parallel-layout=per-node /usr/bin/env >>placed
        sed -i "s/\$/ wwwwww=1/" "${SLURM_CONF%/*}/plugstack.conf"
        ! srun --parallel-layout=dp=1 true 2>refusal' </dev/null

    same "$(sed -n '/^Options provided by plugins/,/^[A-Z]/p' help | offered)" "$(tags OPTIONS | options)"
    same "$(sed 's/.*the arguments are//' refusal | grep -oE '[a-z]+=' | sort)" \
        "$(tags CONFIGURATION | grep -oE '^[a-z]+=' | sort)"
    same "$(comm -13 <(variables plain) <(variables placed))" \
        "$(variables <(tags ENVIRONMENT | grep -oE '[A-Z][A-Za-z_]+'))"
}

@test "the pages are filled in" {
    open_page '*'
    while read -r page; do
        grep -q "^\.TH .*\"$(pentad --version)\"" "$page"
        run -1 grep '@[A-Za-z]*@' "$page"
    done <<<"$PAGE"
}

@test "mandoc finds no fault in the pages" {
    command -v mandoc || skip "no mandoc"
    run -0 mandoc -Tlint "$PENTAD_SRCDIR"/docs/man/*.in
    [[ -z $output ]]
}
