# kernels/gpu/attention.cu
# Stores each row's chunks in order. The results would still be right.
/^#include "/i\
#define swizzle plain\
#define tile plain_tile\
#include "kernels/gpu/swizzle.cuh"\
template <> constexpr int pt::plain<64>::offset(place at)\
{ return at.row * ROW_BYTES + at.chunk * 16 + at.word * 4; }
