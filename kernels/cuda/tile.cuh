/*
 * Tiles of bf16 in shared memory, and their products on tensor cores.
 *
 * A block has four warps. They fill a tile together, and each multiplies its own rows, which are a
 * few slabs of 16. More slabs to a warp means fewer reads of the other operand for each product.
 */
#ifndef PENTAD_KERNELS_CUDA_TILE_CUH
#define PENTAD_KERNELS_CUDA_TILE_CUH

#include "kernels/cuda/grid.cuh"

namespace pt
{

constexpr int TILE_WARPS = 4;
constexpr int TILE_THREADS = TILE_WARPS * WARP;
constexpr int SLAB = 16;

/*
 * Rows of `Width` elements, 64 or 128, in 16-byte chunks. Every row starts in bank 0, and ldmatrix
 * reads one chunk from each of 8 rows. Storing chunk c of row r at c ^ (r % 8) spreads those 8 over
 * all the banks.
 */
template <int Width>
struct tile {
    static constexpr int CHUNKS = Width / VECTOR;
    static constexpr int ROW_BYTES = Width * (int)sizeof(bf16);
    char *bytes;

    static constexpr __host__ __device__ int offset(int row, int chunk)
    {
        return row * ROW_BYTES + (chunk ^ (row & 7)) * 16;
    }

    /* `row` is a multiple of 8. */
    PT_DEVICE tile from(int row) const
    {
        const int skipped = row * ROW_BYTES;
        return {bytes + skipped};
    }

    /*
     * Moves an offset within the first 16 x 16 square to square (down, across). Written so that an
     * unrolled loop needs four address registers, and constants for the rest.
     */
    PT_DEVICE const char *square(int first, int down, int across) const
    {
        const int constant = down * SLAB * ROW_BYTES + across / 4 * 128;
        return bytes + (first ^ (across % 4 * 32)) + constant;
    }

    /* Block-wide: starts to fetch `Rows` rows. Those from `valid` on become zeros. */
    template <int Rows>
    PT_DEVICE void fetch(const bf16 *source, int64_t stride, int valid) const
    {
        constexpr int STEP = TILE_THREADS / CHUNKS;
        static_assert(STEP % 8 == 0 && Rows % STEP == 0);
        const int row = (int)(threadIdx.x / CHUNKS), chunk = (int)(threadIdx.x % CHUNKS);
        source += row * stride + (int64_t)chunk * VECTOR;
        PT_UNROLL
        for (int down = 0; down < Rows; down += STEP, source += STEP * stride)
            copy_async<16>(from(down).bytes + offset(row, chunk), source, down < valid - row);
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

/* out += a b', over the 64 columns at which the two tiles start. */
template <int Slabs, int Cols, int Width>
PT_DEVICE void multiply_64(fragment<Slabs, Cols> &out, tile<Width> a, tile<Width> b)
{
    const int lane = lane_index();
    const int a_first = tile<Width>::offset(lane % 16, lane / 16);
    const int b_first = tile<Width>::offset(lane / 16 * 8 + lane % 8, lane / 8 % 2);
    PT_UNROLL
    for (int k = 0; k < 4; k++) {
        uint32_t left[Slabs][4], right[4];
        PT_UNROLL
        for (int m = 0; m < Slabs; m++)
            load_matrices(left[m], a.square(a_first, m, k));
        PT_UNROLL
        for (int n = 0; n < Cols / 8; n += 2) {
            load_matrices(right, b.square(b_first, n / 2, k));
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
    for (int byte = 0; byte < tile<Width>::ROW_BYTES; byte += 128)
        multiply_64(out, tile<Width>{a.bytes + byte}, tile<Width>{b.bytes + byte});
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

/* out += a times the first Depth rows of b. */
template <int Slabs, int Depth, int Width>
PT_DEVICE void multiply_add(fragment<Slabs, Width> &out, const operand<Slabs, Depth> &a,
                            tile<Width> b)
{
    const int b_first = tile<Width>::offset(lane_index() % 16, lane_index() / 16);
    PT_UNROLL
    for (int k = 0; k < Depth / 16; k++) {
        PT_UNROLL
        for (int n = 0; n < Width / 8; n += 2) {
            uint32_t right[4];
            load_matrices_transposed(right, b.square(b_first, k, n / 2));
            PT_UNROLL
            for (int m = 0; m < Slabs; m++) {
                mma(out.values[m][n], a.squares[m][k], right[0], right[1]);
                mma(out.values[m][n + 1], a.squares[m][k], right[2], right[3]);
            }
        }
    }
}

/*
 * Warp-wide: writes the first `valid` rows as bf16. They pass through `scratch`, rows that only
 * this warp uses, so that each lane has 16 neighbouring bytes to store.
 */
template <int Slabs, int Width>
PT_DEVICE void write_rows(bf16 *out, int64_t stride, int valid, const fragment<Slabs, Width> &x,
                          tile<Width> scratch)
{
    using shape_of = fragment<Slabs, Width>;
    constexpr int CHUNKS = tile<Width>::CHUNKS;
    __syncwarp();
    shape_of::each_row([&](int r) {
        shape_of::template each_col<2>([&](int c) {
            char *chunk = scratch.bytes + tile<Width>::offset(x.row_of(r), c / 2);
            reinterpret_cast<uint32_t *>(chunk)[lane_index() % 4] = pack_bf16(x(r, c), x(r, c + 1));
        });
    });
    __syncwarp();
    PT_UNROLL
    for (int down = 0; down < Slabs * SLAB; down += WARP / CHUNKS) {
        const int row = down + lane_index() / CHUNKS, chunk = lane_index() % CHUNKS;
        const char *from = scratch.bytes + tile<Width>::offset(row, chunk);
        if (row < valid)
            store_16_bytes(out + row * stride + (int64_t)chunk * VECTOR,
                           *reinterpret_cast<const uint4 *>(from));
    }
}

/* For the first `valid` rows of fp32: out = keep(r) * out + x. Four lanes cover one sector. */
template <int Slabs, int Width, typename Keep>
PT_DEVICE void add_rows(float *out, int64_t stride, int valid, const fragment<Slabs, Width> &x,
                        Keep keep)
{
    using shape_of = fragment<Slabs, Width>;
    shape_of::each_row([&](int r) {
        if (x.row_of(r) >= valid)
            return;
        shape_of::template each_col<2>([&](int c) {
            float2 *pair = reinterpret_cast<float2 *>(out + x.row_of(r) * stride + x.col_of(c));
            const float2 old = *pair;
            *pair = float2{keep(r) * old.x + x(r, c), keep(r) * old.y + x(r, c + 1)};
        });
    });
}

} // namespace pt

#endif
