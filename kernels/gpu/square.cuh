/*
 * A square of bf16 in shared memory that is written by rows, and read along its rows or down its
 * columns. tests/kernels/gpu/banks.cc counts the bank conflicts of these three.
 */
#ifndef PENTAD_KERNELS_GPU_SQUARE_CUH
#define PENTAD_KERNELS_GPU_SQUARE_CUH

#include "kernels/gpu/swizzle.cuh"

namespace pt
{

/* A line is a row or a column. A run is the part of one that a thread reads, and its terms. */
struct square {
    static constexpr int SIDE = 128, BYTES = 2 * SIDE * SIDE;
    static constexpr int RUN = 16, RUNS = SIDE / RUN;
    static constexpr int THREADS = 32 * RUNS;

    /* The 8 runs of a line start in 8 different chunks of the banks, whichever way it goes. */
    static PT_ANYWHERE int offset(int row, int col)
    {
        return row * 2 * SIDE + (col / 8 ^ col / 64 ^ row / RUN) * 16 + col % 8 * 2;
    }

    /* Each warp writes 16 rows. A thread keeps to 8 columns, and takes every other row. */
    static constexpr int WRITES = RUN / 2;

    static PT_ANYWHERE int written_row(unsigned thread, int turn)
    {
        return (int)(thread / 32 * RUN + thread / 16 % 2) + 2 * turn;
    }

    static PT_ANYWHERE int written_col(unsigned thread)
    {
        return (int)(thread % 16 * 8);
    }

    /* 8 neighbouring lanes read a line. */
    static constexpr int READS = SIDE * RUNS / THREADS;

    static PT_ANYWHERE int read_line(unsigned thread, int turn)
    {
        return (int)(thread / RUNS) + turn * (SIDE / READS);
    }

    static PT_ANYWHERE int read_run(unsigned thread)
    {
        return (int)(thread % RUNS);
    }
};

} // namespace pt

#endif
