# shellcheck shell=bash
# What the tests of attention alone share: see ring.c.

export RING=$PENTAD_BUILDDIR/tests/worker/parallel/ring CASES=$FIXTURES/attention
export PENTAD_BACKEND_PATH=$PENTAD_BUILDDIR/sim:$PENTAD_BUILDDIR/kernels/cpu/.libs

# ring RANKS BACKEND builtin|library: every rank passes every case. Leaves their lines in ring.out.
ring() {
    local status=0
    timeout 600 pentad run -n "$1" --layout "cp=$1" -- "$RING" "$2" "$3" "$CASES" >ring.out ||
        status=$?
    cat ring.out
    ((status == 0 && $(grep -c 'is within' ring.out) == $1 * $(wc -l <"$CASES/cases.jsonl")))
}
