#!/usr/bin/env bats
# The decisions that quickstart makes. Nothing here installs or builds.

setup() {
    source "$PENTAD_SRCDIR/build-aux/shell.sh"
    source "$PENTAD_SRCDIR/build-aux/packages.sh"
    cd "$BATS_TEST_TMPDIR" || return
}

# summarise PASS SKIP XFAIL FAIL XPASS ERROR, as automake does
summarise() {
    printf '# PASS:  %d\n# SKIP:  %d\n# XFAIL: %d\n# FAIL:  %d\n# XPASS: %d\n# ERROR: %d\n' "$@" \
        >test-suite.log
}

@test "skipped tests are counted, and do not fail the run" {
    summarise 7 2 0 0 0 0
    echo '# FAIL: 5 lines of some log' >>test-suite.log
    run count_results 0 .
    [[ $status == 0 && $output == '7 passed, 0 failed, 2 skipped' ]]
}

@test "errors and unexpected passes count as failures" {
    summarise 7 0 0 1 2 4
    run count_results 0 .
    [[ $status == 1 && $output == '7 passed, 7 failed, 0 skipped' ]]
}

@test "several builds' results are added up" {
    summarise 7 2 0 1 0 0
    run count_results 1 . missing .
    [[ $status == 1 && $output == '14 passed, 3 failed, 4 skipped' ]]
}

@test "a build that broke before any test ran is a failure" {
    run count_results 1 .
    [[ $status == 1 && $output == '0 passed, 1 failed, 0 skipped' ]]
}

@test "a quiet command's output is shown only when it fails" {
    run quietly log/a echo chatter
    [[ $status == 0 && -z $output ]]
    run quietly log/a ls no-such-file
    [[ $status == 1 && $output == ls:*no-such-file*log/a ]]
}

@test "only missing packages are chosen" {
    command -v dpkg-query || skip "not a Debian system"
    # awk is a name that other packages provide.
    [[ $(missing_packages dpkg awk dpk pentad-no-such-package | xargs) == 'dpk pentad-no-such-package' ]]
}

@test "no Slurm package goes over a Slurm that was built from source" {
    mkdir site
    install /dev/null site/srun
    PATH=$PWD/site:$PATH
    [[ $(find_slurm) == "$PWD/site/srun" ]]

    # shellcheck disable=SC2317 # install_build_packages calls it
    install_packages() { echo "$*"; }
    chosen=$(install_build_packages)
    [[ $chosen == *libhwloc-dev* && $chosen != *slurm* && $chosen != *munge* ]]
}

@test "a misspelt action is refused" {
    run "$PENTAD_SRCDIR/quickstart" chekc
    [[ $status == 2 && $output == *"unknown argument 'chekc'"* ]]
}
