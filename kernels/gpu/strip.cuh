/*
 * The main loop of our own matmuls. A block makes 128 x 128 results, and sums their terms in order.
 * Each warp makes a quarter, from one panel of each operand at a time. The panels pass through a
 * ring of three stages in shared memory, of which two are being fetched while the third is used.
 */
#ifndef PENTAD_KERNELS_GPU_STRIP_CUH
#define PENTAD_KERNELS_GPU_STRIP_CUH

#include "kernels/gpu/tile.cuh"

namespace pt
{

constexpr int PANEL = 64; /* the side of one */
constexpr int SIDE = 2 * PANEL;
constexpr int STAGES = 3, STAGE_ROWS = 4 * PANEL;
constexpr int SHARED = STAGES * STAGE_ROWS * tile<PANEL>::ROW_BYTES;
static_assert(SHARED <= SHARED_LIMIT);

/* A block's part of one operand: lines of results by terms of their sums, or that `Turned`. */
template <bool Turned>
struct strip {
    const bf16 *data;
    int64_t stride;
    int lines; /* to the end of the matrix */

    /* `first` is the first of the operand's rows that belongs to the group. */
    PT_DEVICE strip(const pt_tensor &tensor, int64_t first, int line, int all_lines)
        : data(Turned ? at(tensor, first, line) : at(tensor, first + line)), stride(tensor.stride),
          lines(all_lines - line)
    {
    }

    /* Block-wide: starts to fetch two panels, with zeros beyond the matrix. */
    PT_DEVICE void fetch(tile<PANEL> to, int term, int terms) const
    {
        PT_UNROLL
        for (int line = 0; line < SIDE; line += PANEL) {
            const int row = Turned ? term : line, col = Turned ? line : term;
            to.from(line).template fetch<PANEL>(data + row * stride + col, stride,
                                                (Turned ? terms : lines) - row,
                                                (Turned ? lines : terms) - col);
        }
    }
};

/* Which quarter of the block's results is this warp's. */
PT_DEVICE int warp_row()
{
    return warp_index() / 2 * PANEL;
}

PT_DEVICE int warp_col()
{
    return warp_index() % 2 * PANEL;
}

template <bool TurnedA, bool TurnedB>
PT_DEVICE fragment<PANEL / SLAB, PANEL> multiply_strips(const strip<TurnedA> &a,
                                                        const strip<TurnedB> &b, int terms)
{
    const tile<PANEL> ring = {shared_memory<char>()};
    auto fetch = [&](int stage, int term) {
        if (term < terms) {
            a.fetch(ring.from(stage * STAGE_ROWS), term, terms);
            b.fetch(ring.from(stage * STAGE_ROWS + SIDE), term, terms);
        }
        commit_copies(); /* even if empty, since the wait counts them */
    };
    for (int stage = 0; stage < STAGES - 1; stage++)
        fetch(stage, stage * PANEL);

    fragment<PANEL / SLAB, PANEL> sums = {};
    const bool active = warp_row() < a.lines && warp_col() < b.lines;
    for (int term = 0, stage = 0; term < terms; term += PANEL, stage = (stage + 1) % STAGES) {
        wait_copies<STAGES - 2>();
        __syncthreads(); /* this stage is full, and every warp is done with the one before */
        fetch((stage + STAGES - 1) % STAGES, term + (STAGES - 1) * PANEL);
        const tile<PANEL> panels = ring.from(stage * STAGE_ROWS);
        if (active)
            multiply_64<TurnedA, TurnedB>(sums, panels.from(warp_row()),
                                          panels.from(SIDE + warp_col()));
    }
    return sums;
}

} // namespace pt

#endif
