# shellcheck shell=bash
# What quickstart, the lint script and CI share. Source it from the top of the tree.

say() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
}

# quietly LOG COMMAND...: keeps the command's output in LOG, and shows its end on failure.
quietly() {
    local log=$1
    shift
    mkdir -p "${log%/*}"
    "$@" >"$log" 2>&1 </dev/null && return
    tail -n 60 "$log" >&2
    say "failed: $*"
    say "the whole output is in $log"
    return 1
}

# Once configure exists, make keeps it up to date.
bootstrap() {
    [[ -f configure && -f Makefile.in && -f build-aux/gnu/tap-driver.sh ]] ||
        quietly build/log/autoreconf.log autoreconf --install
}

# configure_in DIR OPTION...: does nothing if DIR is configured just so already.
configure_in() {
    local dir=$1 configure=$PWD/configure wanted
    shift
    wanted=$(printf '%q ' "$configure" "$@")
    [[ -f $dir/Makefile && $(cat "$dir/options" 2>/dev/null) == "$wanted" ]] && return

    bootstrap || return
    mkdir -p "$dir"
    rm -f "$dir/options"
    # make does not see that objects were built with other flags. A broken old tree is no obstacle.
    [[ ! -f $dir/Makefile ]] || make -C "$dir" clean >/dev/null 2>&1 || true
    quietly "$dir/log/configure.log" env --chdir="$dir" "$configure" "$@" || return
    echo "$wanted" >"$dir/options"
}

# make_in DIR ARGUMENT...
make_in() {
    local dir=$1
    shift
    make -C "$dir" --no-print-directory -j"${JOBS:-$(nproc)}" "$@"
}

# count_results EXTRA DIR...: prints "N passed, N failed, N skipped" for the last `make check` in
# each directory, with EXTRA failures from outside them. Fails if there is any.
count_results() {
    local extra=$1 checked
    shift
    for checked; do
        # The logs of the tests follow the line that counts errors.
        [[ ! -f $checked/test-suite.log ]] || sed '/^# ERROR: /q' "$checked/test-suite.log"
    done | awk -v failed="$extra" '
        /^# (PASS|XFAIL): / { passed += $3 }
        /^# (FAIL|XPASS|ERROR): / { failed += $3 }
        /^# SKIP: / { skipped += $3 }
        END {
            printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped
            exit failed > 0
        }'
}

# unpack_wheel SCRATCH REQUIREMENT PIP-OPTION...: into SCRATCH/wheel. None of its code is run.
unpack_wheel() {
    echo "$2" >"$1/wanted" &&
        python3 -m venv "$1/venv" &&
        "$1/venv/bin/pip" download --no-deps --only-binary=:all: "${@:3}" \
            --retries=2 --require-hashes --requirement "$1/wanted" --dest "$1" &&
        python3 -m zipfile --extract "$1"/*.whl "$1/wheel"
}

# fetch_headers TO DIRECTORY PACKAGE VERSION SHA256 PIP-OPTION...: one directory of a wheel on PyPI.
# It needs packages.sh.
fetch_headers() {
    local scratch status=0
    [[ ! -d $1 ]] || return 0
    install_packages python3-venv || return
    say "fetching the headers of $3 $4 from PyPI"
    mkdir -p build && scratch=$(mktemp -d build/fetch.XXXXXX) || return
    quietly "build/log/$3.log" unpack_wheel "$scratch" "$3==$4 --hash=sha256:$5" "${@:6}" &&
        mkdir -p "${1%/*}" && mv --no-target-directory "$scratch/wheel/$2" "$1" || status=$?
    rm -rf "$scratch"
    return "$status"
}
