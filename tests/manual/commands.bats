#!/usr/bin/env bats
# Runs the commands that the manual shows. run-commands says how they are scaled down, and which
# are left out.
# shellcheck disable=SC2016,SC2153,SC2154 # the sandbox expands these; bats and settings.bash set those
# shellcheck disable=SC2030,SC2031 # each test sets its own output

load ../slurm/helpers
load "$PENTAD_BUILDDIR/tests/package/settings"

export MANUAL=$PENTAD_SRCDIR/tests/manual SNIPPETS=$STAGE$DATADIR/pentad

need_plugin() {
    [[ $PENTAD_SANITIZERS == no ]] || skip "not for a build with sanitizers"
}

need_worker() {
    command -v pentad-train || skip "built without the worker"
    need_mpi_program
}

# take PAGE [CONFIG]: enters a directory with its commands, and what a reader would bring to them.
take() {
    mkdir "$BATS_TEST_TMPDIR/${1##*/}"
    cd "$BATS_TEST_TMPDIR/${1##*/}" || return
    awk -f "$MANUAL/extract.awk" "$PENTAD_SRCDIR/$1"
    ln -s "$PENTAD_SRCDIR/tests" "$MODELS/llama" .
    ln -s "$MODELS/text.txt" corpus.txt
    ln -s "${2:-$MODELS/llama/config.json}" config.json
    mkdir bin
    printf '#!/bin/sh\necho "$SLURMD_NODENAME $RANK" >>ranks\n' >bin/python
    printf '#!/bin/sh\necho "$SLURMD_NODENAME $*" >>torchruns\n' >bin/torchrun
    chmod +x bin/*
    PATH=$PWD/bin:$PATH
}

# follow [SCRIPT]: runs them.
follow() {
    need_plugin
    in_sandbox <<<"${1:-\"\$MANUAL/run-commands\"}"
    [[ $status == 0 && ${#lines[@]} == $(find . -name '*.command' | wc -l) ]]
}

@test "the README's jobs start, and its plan and dry run work" {
    need_worker
    take README.md
    follow
    diff <(cut -d' ' -f2 ranks | sort) <(seq 0 7)
    grep -q 'dp=1 tp=2 pp=2 cp=2' ./*.log
    grep -q 'a GPU-hour: \$' ./*.log
    grep -q 'match and cannot deadlock' ./*.log
}

@test "launching: both scripts run, and the one with a layout follows the switches" {
    take docs/launch.md "$PENTAD_SRCDIR/tests/bench/qwen2.5-1.5b.json"
    follow
    grep -q '^n2 .*--node-rank 1 .*--master-addr n1 ' torchruns
    [[ $(sort -nk2 ranks | cut -d' ' -f1 | uniq -c | xargs) == '4 n1 4 n3 4 n2 4 n4' ]]
}

@test "for admins: the page enables the plugin, checks it and removes it" {
    need_worker
    take docs/admins.md
    # The installed snippets, with the sandbox's paths and arguments. At first none is enabled.
    follow '
sandbox=${SLURM_CONF%/*}
mkdir -p etc/slurm/plugstack.conf.d usr/share/pentad
ln -s "$(dirname "$(readlink "$sandbox/pentad.so")")/pentad-apply.so" "$sandbox"
arguments=$(sed "s|.*/pentad\.so||" "$sandbox/plugstack.conf")
for snippet in "$SNIPPETS"/*.conf; do
    sed "s|^optional .*/|optional $sandbox/|; s|/pentad\.so\$|&$arguments|" "$snippet" \
        >"usr/share/pentad/${snippet##*/}"
done
echo "include $PWD/etc/slurm/plugstack.conf.d/*.conf" >"$sandbox/plugstack.conf"
srun --help >before
"$MANUAL/run-commands"
srun --help >after'
    run -1 grep -e --parallel-layout before after
    grep -q '^ok  *plugin ' ./*.log
    grep -q '^ok  *link-rate ' ./*.log
}

@test "the other pages' commands work, and print what they show" {
    for page in placement troubleshooting; do
        take "docs/$page.md"
        follow
    done
}

@test "the man pages' examples work" {
    need_worker
    for page in pentad.1 spank_pentad.8 pentad-train.1; do
        take "docs/man/$page.in"
        follow
    done
    [[ -s trained/model.safetensors ]]
}

@test "the example of pentad-tokenize's man page works" {
    [[ ! -x $PENTAD_BUILDDIR/tokenizers/bin/python3 ]] || PATH=$PENTAD_BUILDDIR/tokenizers/bin:$PATH
    python3 -c 'import tokenizers' 2>/dev/null || skip "no Python with tokenizers"
    command -v pentad-tokenize || skip "built without the worker"
    take docs/man/pentad-tokenize.1.in
    jq -n '{version: "1.0", pre_tokenizer: {type: "WhitespaceSplit"},
        model: {type: "WordLevel", unk_token: "?", vocab: {"?": 0, "</s>": 1}}}' >tokenizer.json
    "$MANUAL/run-commands"
    [[ $(stat -c %s corpus.bin) == $((2 * ($(wc -w <corpus.txt) + 1))) ]]
}

@test "Slurm's messages are those that the troubleshooting page quotes" {
    need_plugin
    in_sandbox <<'END'
for line in '' "required "{"$PENTAD_BUILDDIR/tests/launcher/doctor/.libs/old-plugin.so","$PWD/absent.so"}; do
    echo "$line" >"${SLURM_CONF%/*}/plugstack.conf"
    srun --parallel-layout=dp=1 true 2>&1 || true
done
END
    sed -n '/^| Slurm says /,/^$/s/^| `\([^`]*\)`.*/\1/p' "$PENTAD_SRCDIR/docs/troubleshooting.md" >quoted
    [[ -s quoted ]]
    while read -r message; do
        [[ $output == *"$message"* ]] || { echo "not said: $message" && false; }
    done <quoted
}

# rejected KIND BLOCK MESSAGE
rejected() {
    rm -f [0-9]*
    printf '```%s\n%b\n```\n' "$1" "$2" >page.md
    run -1 bash -c 'awk -f "$MANUAL/extract.awk" page.md && "$MANUAL/run-commands"'
    [[ $output == *"$3"* ]]
}

@test "a command that is unlisted, fails or prints something else is noticed" {
    rejected '' 'pentad --version' 'mark this block'
    rejected sh 'touch file' 'neither runnable nor listed'
    rejected sh "rm $PWD/absent.conf" 'cannot be adapted'
    rejected sh 'pentad topo \\\n    --nodes' 'failed: pentad topo --nodes'
    rejected console '$ pentad topo --node dgx-h100\n4 GPUs\n...' 'not what the page shows'
}
