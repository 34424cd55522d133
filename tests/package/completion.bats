#!/usr/bin/env bats
# Bash completion, which reads --help; and --version.
# shellcheck disable=SC2153,SC2154 # settings.bash sets the capitals, and bats the rest

bats_require_minimum_version 1.5.0
load "$PENTAD_BUILDDIR/tests/package/settings"

setup() {
    cd "$BATS_TEST_TMPDIR" || return
}

need_worker() {
    [[ -f $STAGE$DATADIR/bash-completion/completions/pentad-train ]] || skip "built without the worker"
}

# offers LINE: what a tab at its end offers, on one line. Readline's word begins after = or :.
offers() {
    # shellcheck disable=SC2016 # the inner shell expands these
    bash -c 'source "$0/${1%% *}" && COMP_LINE=$1 COMP_POINT=${#1} &&
        handler=$(complete -p "${1%% *}") && handler=${handler#*-F } &&
        "${handler%% *}" "${1%% *}" "${1##*[ =:]}"; echo "${COMPREPLY[*]}"' \
        "$STAGE$DATADIR/bash-completion/completions" "$1"
}

# table_of FILE PATTERN: the names in a table of the source, against which help could drift.
table_of() {
    sed -nE "s/^ *$2.*/\\1/p" "$PENTAD_SRCDIR/$1" | sort | xargs
}

options_of() {
    echo "--help $(table_of "$1" '\{"(--[a-z0-9-]+)", ("[A-Z][^ ]*"|NULL),')" | sorted
}

sorted() {
    tr ' ' '\n' | sort | xargs
}

@test "every command is offered, and each takes all the options that are offered for it" {
    [[ $(offers 'pentad ' | sorted) == "$(table_of launcher/main.c '\{"([a-z]+)", "')" ]]
    [[ $(offers 'pentad do') == doctor && $(offers 'pentad --v') == --version ]]
    for command in $(offers 'pentad '); do
        options=$(offers "pentad $command --")
        ((${#options} > 10))
        for option in $options; do
            run pentad "$command" "$option" --no-such --no-such
            [[ $output != *"no option '$option'"* && $output != *"unknown option $option;"* ]]
        done
    done
}

@test "every option of pentad plan and pentad-train is offered" {
    [[ $(offers 'pentad plan -' | sorted) == "$(options_of launcher/plan/plan.c)" ]]
    need_worker
    [[ $(offers 'pentad-train --' | sorted) == "$(options_of worker/options.c)" ]]
}

@test "presets are offered for --node, and after the colon of --nodes" {
    touch dgx-here.xml
    [[ $(offers 'pentad topo --node gb') == gb200 ]]
    [[ $(offers 'pentad plan --nodes 4:dgx-h') == 'dgx-h100 dgx-h200 dgx-here.xml' ]]
    [[ $(offers "pentad sandbox --nodes='n[1-2]':pre") == pretend ]]
}

@test "all the keys that the parser knows are offered, after each comma of a spec" {
    [[ $(offers 'pentad plan --layout tp=8,p') == '8,pp= 8,per-node' ]]
    [[ $(offers 'pentad run --layout=st') == 'stack= state= strict' ]]
    run -2 pentad plan --layout zzzzzz --nodes 1:pretend
    [[ $(offers 'pentad plan --layout ' | tr -d = | sorted) == \
        "$(tr -d , <<<"${output#*the keys are }" | sorted)" ]]
    need_worker
    [[ $(offers 'pentad-train --dry-run --layout ze') == zero= ]]
}

@test "after -- comes a command, and then its own arguments; files are left to bash" {
    [[ " $(offers 'pentad sandbox -- pent') " == *' pentad '* ]]
    [[ -z $(offers 'pentad sandbox -- srun --no') && -z $(offers 'pentad plan --model ') ]]
}

@test "every program tells its version" {
    [[ $(pentad --version) == "pentad $VERSION" ]]
    need_worker
    [[ $(pentad-train --version) == "pentad-train $VERSION" ]]
}

@test "pentad-tokenize tells its version and options, with or without its Python packages" {
    need_worker
    command -v python3 >/dev/null || skip "no Python"
    [[ $(pentad-tokenize --version) == "pentad-tokenize $VERSION" ]]
    [[ $(offers 'pentad-tokenize --f') == '--field --force --format' ]]
    [[ $(offers 'pentad-tokenize --t') == --tokenizer ]]
}
