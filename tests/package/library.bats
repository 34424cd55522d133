#!/usr/bin/env bats
# libpentad as a programmer meets it: the installed header, pentad.pc and the examples.
# shellcheck disable=SC2153,SC2154 # settings.bash sets the capitals, and bats the rest

load ../slurm/helpers
load "$PENTAD_BUILDDIR/tests/package/settings"

EXAMPLES=$STAGE$DOCDIR/examples
LIBRARY=$STAGE$LIBDIR/libpentad.so
FABRIC=$PENTAD_SRCDIR/tests/topology/fabric/topology.conf

installed() {
    PKG_CONFIG_LIBDIR=$STAGE$LIBDIR/pkgconfig PKG_CONFIG_PATH='' PKG_CONFIG_SYSROOT_DIR=$STAGE \
        PKG_CONFIG_ALLOW_SYSTEM_CFLAGS=1 PKG_CONFIG_ALLOW_SYSTEM_LIBS=1 pkg-config "$@" pentad
}

# build PROGRAM COMPILER-WORD...
build() {
    local -a flags
    read -ra flags < <(installed --cflags --libs)
    "${@:2}" -Wall -Wextra -pedantic -Werror "${flags[@]}" -Wl,-rpath,"${LIBRARY%/*}" \
        -o "$BATS_FILE_TMPDIR/$1"
}

setup_file() {
    build place "${CC[@]}" -std=c99 "$EXAMPLES/place.c"
    build groups "${CXX[@]}" -std=c++11 -x c++ "$EXAMPLES/groups.c"
    export PATH=$BATS_FILE_TMPDIR:$PATH
}

# agrees SPEC HOSTS NODE [FABRIC]
agrees() {
    pentad plan --layout "$1" --nodes "$2:$3" ${4:+--fabric "$4"} --json | jq --raw-output '
        "layout \(.spec)",
        (.ranks[] | "rank \(.rank): host \(.host), local rank \(.local_rank), GPU \(.gpu // -1), "
            + "NIC \(.nic // "none"), "
            + (.coordinates | "tp \(.tp) cp \(.cp) dp \(.dp) pp \(.pp) ep \(.ep)")),
        "note: \(.notes[])", "warning: \(.warnings[])"' >planned
    place "$@" >placed 2>said
    diff planned placed
    [[ -s placed && ! -s said ]]
}

@test "the example places as pentad plan does" {
    agrees tp=4,cp=2,pp=2,ep=4,stack=pentad 8 dgx-h100 "$FABRIC"
    grep -q '^rank 8: host n5' placed
    agrees tp=16 'gpu[08-11]' dgx-a100
    grep -q '^warning: ' placed
    agrees tp=4,ep=8,etp=1,order=tp-pp-dp-cp,pp=3 36 gb200
    grep -q '^note: .* 2 racks' placed
    agrees tp=2,per-node 2 "$PENTAD_SRCDIR/tests/topology/node/node.xml"
}

@test "a failure comes back as a status and a message, and the library prints nothing" {
    run -2 place tp=16,strict 4 dgx-a100
    [[ ${#lines[@]} == 1 && $output == 'place: '*strict* ]]
    echo '<topology><object></topology>' >broken.xml
    run -2 place tp=2 2 broken.xml
    [[ ${#lines[@]} == 1 && $output == 'place: broken.xml'* ]]
}

@test "the caller's locale changes nothing, and is given back" {
    # Turkish has a decimal comma, and an I that is no capital i.
    localedef -i tr_TR -f ISO-8859-9 "$PWD/tr_TR" 2>/dev/null || skip "no locale sources"
    cat >locale.c <<'END'
#include <locale.h>
#include <stdio.h>
__attribute__((constructor)) static void enter(void) { setlocale(LC_ALL, "tr_TR"); }
__attribute__((destructor)) static void leave(void) { printf("%.1f\n", 0.5); }
END
    build local-place "${CC[@]}" "$EXAMPLES/place.c" locale.c
    { place TP=8,BIND=NONE 2 MI300X && echo 0,5; } >expected
    LOCPATH=$PWD local-place TP=8,BIND=NONE 2 MI300X | diff expected -
}

@test "a task finds its layout and groups in its environment, from C++" {
    [[ -f $STAGE$LIBDIR/pentad/pentad.so ]] || skip "built without Slurm"
    in_sandbox <<<'srun -N2 --ntasks-per-node=2 --gpus-per-node=2 --parallel-layout=pp=2 groups'
    succeeded_quietly
    printed 'rank 0: tp=0 dp=0,1 pp=0,2' 'rank 1: tp=1 dp=0,1 pp=1,3' \
        'rank 2: tp=2 dp=2,3 pp=0,2' 'rank 3: tp=3 dp=2,3 pp=1,3'
}

@test "the library exports the header's functions, each with a version, and nothing else" {
    diff <(sed -nE 's/^[a-z].*[ *](pentad_[a-z_]+)\(.*/\1/p' "$STAGE$INCLUDEDIR/pentad.h" | sort) \
        <(nm -D --defined-only "$LIBRARY" | sed -E '/ A PENTAD_[0-9]+$/d; s/.* T (.*)@@PENTAD_.*/\1/' |
            sort)
    objdump -p "$LIBRARY" | grep -E 'SONAME +libpentad\.so\.1$'
    [[ $(installed --modversion) == "$VERSION" ]]
}

@test "the library needs no Slurm, PMIx, MPI or CUDA, and calls nothing that prints or exits" {
    run -1 grep -iE 'NEEDED.*(slurm|pmix|mpi|cud|nccl)' <(objdump -p "$LIBRARY")
    run -1 grep -E ' (_?exit|abort|stdout|stderr|(__)?printf(_chk)?|puts|perror|setenv|setlocale)@' \
        <(nm -D --undefined-only "$LIBRARY")
}
