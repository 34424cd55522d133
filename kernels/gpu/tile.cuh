/*
 * Tiles of bf16 in shared memory, and their matmuls on tensor cores.
 *
 * A block has four warps. They fill a tile together, and each multiplies its own rows, which are a
 * few slabs of 16. More slabs to a warp means fewer reads of the other operand for each matmul.
 */
#ifndef PENTAD_KERNELS_GPU_TILE_CUH
#define PENTAD_KERNELS_GPU_TILE_CUH

#include "kernels/gpu/grid.cuh"
#include "kernels/gpu/swizzle.cuh"

namespace pt
{

constexpr int TILE_WARPS = 4;
constexpr int TILE_THREADS = TILE_WARPS * WARP;

/* The most that a block can have on sm_86, sm_89 and sm_120. */
constexpr int SHARED_LIMIT = 99 * 1024;

template <int Width>
struct tile {
    using layout = swizzle<Width>;
    static constexpr int ROW_BYTES = layout::ROW_BYTES;
    char *bytes;

    /* `row` is a multiple of 8. */
    PT_DEVICE tile from(int row) const
    {
        const int skipped = row * ROW_BYTES;
        return {bytes + skipped};
    }

    /* `col` is a multiple of 64. */
    PT_DEVICE tile from_col(int col) const
    {
        const int skipped = col * (int)sizeof(bf16);
        return {bytes + skipped};
    }

    /*
     * Warp-wide: loads the square at `line` and `term` of the left or the right operand of mma().
     * A line is a row or a column of the result, and the tile's rows are lines unless `Turned`.
     */
    template <bool Left, bool Turned>
    PT_DEVICE void load_square(uint32_t (&to)[4], int line, int term) const
    {
        const int lane = lane_index(), down = Turned ? term : line, across = Turned ? line : term;
        const int first =
            layout::offset(Left != Turned ? down_then_across(lane) : across_then_down(lane));
        const char *row =
            bytes + layout::varying_part(first, across) + layout::constant_part(down, across);
        if (Turned)
            load_matrices_transposed(to, row);
        else
            load_matrices(to, row);
    }

    /* Block-wide: starts to fetch `Rows` rows. All beyond `rows` and `cols` becomes zeros. */
    template <int Rows>
    PT_DEVICE void fetch(const bf16 *source, int64_t stride, int rows, int cols = Width) const
    {
        constexpr int STEP = TILE_THREADS / layout::PANEL_CHUNKS;
        static_assert(STEP % 8 == 0 && Rows % STEP == 0);
        PT_UNROLL
        for (int panel = 0; panel < layout::CHUNKS; panel += layout::PANEL_CHUNKS) {
            const place own = layout::in_order(threadIdx.x, panel);
            const int left = own.chunk * VECTOR < cols ? rows - own.row : 0;
            /* Offsets of 32 bits are cheaper, and are enough for strides below 2^27. */
            const unsigned row_bytes = (unsigned)stride * sizeof(bf16);
            const unsigned skipped = own.row * row_bytes + own.chunk * 16;
            const char *first = reinterpret_cast<const char *>(source) + skipped;
            PT_UNROLL
            for (int down = 0; down < Rows; down += STEP)
                copy_async<16>(from(down).bytes + layout::offset(own),
                               first + (uint64_t)down * row_bytes, down < left);
        }
    }
};

/*
 * A warp's fp32 matrix of `Slabs` * 16 rows, spread over its lanes as mma() has it. A lane holds
 * parts of ROWS rows, numbered r below, and each row is shared by 4 neighbouring lanes.
 */
template <int Slabs, int Cols>
struct fragment {
    static constexpr int ROWS = 2 * Slabs;
    float values[Slabs][Cols / 8][4];

    /* Where this lane's row r, and its column c, are in the matrix. */
    static PT_DEVICE int row_of(int r)
    {
        return 8 * r + lane_index() / 4;
    }

    static PT_DEVICE int col_of(int c)
    {
        return lane_index() % 4 * 2 + col_step(c);
    }

    /* The part of col_of() that is known when compiling. */
    static PT_DEVICE int col_step(int c)
    {
        return c / 2 * 8 + c % 2;
    }

    PT_DEVICE float &operator()(int r, int c)
    {
        return values[r / 2][c / 2][r % 2 * 2 + c % 2];
    }

    PT_DEVICE float operator()(int r, int c) const
    {
        return values[r / 2][c / 2][r % 2 * 2 + c % 2];
    }

    template <typename F>
    static PT_DEVICE void each_row(F f)
    {
        PT_UNROLL
        for (int r = 0; r < ROWS; r++)
            f(r);
    }

    template <int Step = 1, typename F>
    static PT_DEVICE void each_col(F f)
    {
        PT_UNROLL
        for (int c = 0; c < Cols / 4; c += Step)
            f(c);
    }

    template <typename F>
    static PT_DEVICE void each(F f)
    {
        each_row([&](int r) { each_col([&](int c) { f(r, c); }); });
    }
};

/* out += a b', over the first 64 terms. Each tile holds its matrix, or if turned its transpose. */
template <bool TurnedA, bool TurnedB, int Slabs, int Cols, int Width>
PT_DEVICE void multiply_64(fragment<Slabs, Cols> &out, tile<Width> a, tile<Width> b)
{
    PT_UNROLL
    for (int k = 0; k < 4; k++) {
        uint32_t left[Slabs][4], right[4];
        PT_UNROLL
        for (int m = 0; m < Slabs; m++)
            a.template load_square<true, TurnedA>(left[m], m, k);
        PT_UNROLL
        for (int n = 0; n < Cols / 8; n += 2) {
            b.template load_square<false, TurnedB>(right, n / 2, k);
            PT_UNROLL
            for (int m = 0; m < Slabs; m++) {
                mma(out.values[m][n], left[m], right[0], right[1]);
                mma(out.values[m][n + 1], left[m], right[2], right[3]);
            }
        }
    }
}

/* The first Slabs * 16 rows of a, times the transpose of the first Cols rows of b. */
template <int Slabs, int Cols, int Width>
PT_DEVICE fragment<Slabs, Cols> multiply_transposed(tile<Width> a, tile<Width> b)
{
    fragment<Slabs, Cols> out = {};
    /* Unrolled, this loop makes ptxas run out of registers on heads of 128. */
    PT_NO_UNROLL
    for (int col = 0; col < Width; col += 64)
        multiply_64<false, false>(out, a.from_col(col), b.from_col(col));
    return out;
}

/* A fragment rounded to bf16, as a left operand. */
template <int Slabs, int Depth>
struct operand {
    uint32_t squares[Slabs][Depth / 16][4];
};

/* Two neighbouring results of mma() lie just like one left operand, so nothing changes lanes. */
template <int Slabs, int Depth>
PT_DEVICE operand<Slabs, Depth> to_operand(const fragment<Slabs, Depth> &x)
{
    operand<Slabs, Depth> out;
    x.each_row([&](int r) {
        x.template each_col<2>([&](int c) {
            out.squares[r / 2][c / 4][c % 4 + r % 2] = pack_bf16(x(r, c), x(r, c + 1));
        });
    });
    return out;
}

/* out += a times the first Depth rows and Cols columns of b. */
template <int Slabs, int Cols, int Depth, int Width>
PT_DEVICE void multiply_add(fragment<Slabs, Cols> &out, const operand<Slabs, Depth> &a,
                            tile<Width> b)
{
    PT_UNROLL
    for (int k = 0; k < Depth / 16; k++) {
        PT_UNROLL
        for (int n = 0; n < Cols / 8; n += 2) {
            uint32_t right[4];
            b.template load_square<false, true>(right, n / 2, k);
            PT_UNROLL
            for (int m = 0; m < Slabs; m++) {
                mma(out.values[m][n], a.squares[m][k], right[0], right[1]);
                mma(out.values[m][n + 1], a.squares[m][k], right[2], right[3]);
            }
        }
    }
}

/*
 * Warp-wide: writes the first `rows` and `cols` as bf16. They pass through `scratch`, rows that
 * only this warp uses, so that each lane has 16 neighbouring bytes to store.
 */
template <int Slabs, int Width>
PT_DEVICE void write_rows(bf16 *out, int64_t stride, int rows, const fragment<Slabs, Width> &x,
                          tile<Width> scratch, int cols = Width)
{
    using shape_of = fragment<Slabs, Width>;
    using layout = swizzle<Width>;
    __syncwarp();
    shape_of::each_row([&](int r) {
        shape_of::template each_col<2>([&](int c) {
            char *pair = scratch.bytes + layout::offset(result_pair(lane_index(), r, c / 2));
            *reinterpret_cast<uint32_t *>(pair) = pack_bf16(x(r, c), x(r, c + 1));
        });
    });
    __syncwarp();
    PT_UNROLL
    for (int panel = 0; panel < layout::CHUNKS; panel += layout::PANEL_CHUNKS) {
        PT_UNROLL
        for (int first = 0; first < Slabs * SLAB * layout::PANEL_CHUNKS; first += WARP) {
            const place own = layout::in_order(first + lane_index(), panel);
            const char *chunk = scratch.bytes + layout::offset(own);
            if (own.row < rows && own.chunk * VECTOR < cols)
                store_16_bytes(out + own.row * stride + (int64_t)own.chunk * VECTOR,
                               *reinterpret_cast<const uint4 *>(chunk));
        }
    }
}

/* Calls f(c, pair) for this lane's pairs in its row r of an fp32 matrix. Four fill a sector. */
template <int Width, typename F>
PT_DEVICE void for_each_pair(float *out, int64_t stride, int rows, int cols, int r, F f)
{
    using shape_of = fragment<1, Width>;
    const int row = shape_of::row_of(r);
    if (row < rows)
        shape_of::template each_col<2>([&](int c) {
            if (shape_of::col_step(c) < cols)
                f(c, reinterpret_cast<float2 *>(out + row * stride + shape_of::col_of(c)));
        });
}

/* Writes the first `rows` and `cols` as fp32. */
template <int Slabs, int Width>
PT_DEVICE void write_rows(float *out, int64_t stride, int rows, const fragment<Slabs, Width> &x,
                          int cols = Width)
{
    x.each_row([&](int r) {
        for_each_pair<Width>(out, stride, rows, cols, r, [&](int c, float2 *pair) {
            *pair = {x(r, c), x(r, c + 1)};
        });
    });
}

/* out = keep(r) * out + x, in fp32. The loads all come before the stores, and so can overlap. */
template <int Slabs, int Width, typename Keep>
PT_DEVICE void add_rows(float *out, int64_t stride, int rows, fragment<Slabs, Width> x, Keep keep,
                        int cols = Width)
{
    x.each_row([&](int r) {
        for_each_pair<Width>(out, stride, rows, cols, r, [&](int c, const float2 *pair) {
            const float2 old = *pair;
            x(r, c) += keep(r) * old.x;
            x(r, c + 1) += keep(r) * old.y;
        });
    });
    write_rows(out, stride, rows, x, cols);
}

} // namespace pt

#endif
