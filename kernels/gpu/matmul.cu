/*
 * Our own matmuls, dense and grouped. A block makes 128 x 128 results, and sums their terms in
 * order. Each warp makes a quarter, from one panel of each operand at a time. The panels pass
 * through a ring of three stages in shared memory, of which two are being fetched while the third
 * is used.
 */
#include "kernels/gpu/tile.cuh"

using namespace pt;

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
static PT_DEVICE int warp_row()
{
    return warp_index() / 2 * PANEL;
}

static PT_DEVICE int warp_col()
{
    return warp_index() % 2 * PANEL;
}

template <bool TurnedA, bool TurnedB>
static PT_DEVICE fragment<PANEL / SLAB, PANEL> multiply_strips(const strip<TurnedA> &a,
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

static PT_DEVICE float2 read_pair(const pt_tensor &from, int row, int col)
{
    if (from.type == PT_FP32)
        return *reinterpret_cast<const float2 *>(at<float>(from, row, col));
    return {to_float(*at(from, row, col)), to_float(*at(from, row, col + 1))};
}

static PT_DEVICE void finish_pair(const pt_matmul &op, int row, int col, float2 sum)
{
    if (op.bias.data)
        sum = plus()(sum, read_pair(op.bias, 0, col));
    if (op.accumulate)
        sum = plus()(sum, read_pair(op.out, row, col));
    if (op.out.type == PT_FP32)
        *reinterpret_cast<float2 *>(at<float>(op.out, row, col)) = sum;
    else
        *reinterpret_cast<uint32_t *>(at(op.out, row, col)) = pack_bf16(sum.x, sum.y);
}

template <bool TurnedA, bool TurnedB>
static __global__ void __launch_bounds__(TILE_THREADS) matmul_kernel(pt_matmul op)
{
    const unsigned across = ((unsigned)op.out.cols + SIDE - 1) / SIDE;
    const int row = (int)(blockIdx.x / across) * SIDE, col = (int)(blockIdx.x % across) * SIDE;
    const strip<TurnedA> a(op.a, 0, row, (int)op.out.rows);
    const strip<TurnedB> b(op.b, 0, col, (int)op.out.cols);
    const auto sums = multiply_strips(a, b, (int)(TurnedA ? op.a.rows : op.a.cols));
    sums.each_row([&](int r) {
        sums.template each_col<2>([&](int c) {
            const int down = warp_row() + sums.row_of(r), right = warp_col() + sums.col_of(c);
            if (down < a.lines && right < b.lines)
                finish_pair(op, row + down, col + right, {sums(r, c), sums(r, c + 1)});
        });
    });
}

/* It is there to be right: the vendor's BLAS is the fast one. */
void pt_gpu_builtin_matmul(pt_device *device, const pt_matmul *op)
{
    const int64_t blocks = pt_ceil_div(op->out.rows, SIDE) * pt_ceil_div(op->out.cols, SIDE);
    run(device, "matmul",
        op->transpose_a   ? kernel<matmul_kernel<true, true>>
        : op->transpose_b ? kernel<matmul_kernel<false, false>>
                          : kernel<matmul_kernel<false, true>>,
        {dim3(blocks), TILE_THREADS, SHARED}, *op);
}

/*
 * A launch for each small expert would leave most of the GPU idle, so one kernel does them all.
 * This table travels in its parameters, so that nothing has to be uploaded.
 */
struct group_table {
    static constexpr int MOST = 512;
    int count;
    int starts[MOST + 1]; /* each group's first row, and then the number of rows */

    /*
     * Numbers the groups' tiles of SIDE rows without a second table, for which the parameters have
     * no room. At most one number for each group has no tile.
     */
    PT_ANYWHERE int first_tile(int group) const
    {
        return starts[group] / SIDE + group;
    }

    PT_DEVICE int group_of(int row_tile) const
    {
        int group = 0;
        for (int step = MOST / 2; step > 0; step /= 2)
            if (group + step < count && first_tile(group + step) <= row_tile)
                group += step;
        return group;
    }
};

/* out = in times each group's weights if `Turned`, and otherwise times their transpose. */
template <bool Turned, bool Biased = false>
static __global__ void __launch_bounds__(TILE_THREADS)
    rows_kernel(pt_tensor out, pt_tensor in, pt_tensor weights, pt_tensor bias, group_table groups)
{
    const unsigned across = ((unsigned)out.cols + SIDE - 1) / SIDE;
    const int row_tile = (int)(blockIdx.x / across), col = (int)(blockIdx.x % across) * SIDE;
    const int group = groups.group_of(row_tile), end = groups.starts[group + 1];
    const int row = groups.starts[group] + (row_tile - groups.first_tile(group)) * SIDE;
    if (row >= end)
        return;
    const strip<false> a(in, 0, row, end);
    const strip<Turned> b(weights, group * (Turned ? in.cols : out.cols), col, (int)out.cols);
    auto sums = multiply_strips(a, b, (int)in.cols);
    if (Biased)
        sums.each_col([&](int c) {
            const int right = warp_col() + sums.col_of(c);
            const float term = right < b.lines ? to_float(*at(bias, group, col + right)) : 0;
            sums.each_row([&](int r) { sums(r, c) += term; });
        });

    __syncthreads(); /* the ring is free */
    write_rows(at(out, row + warp_row(), col + warp_col()), out.stride, a.lines - warp_row(), sums,
               tile<PANEL>{shared_memory<char>()}.from(warp_index() * PANEL), b.lines - warp_col());
}

static __global__ void __launch_bounds__(TILE_THREADS)
    weights_kernel(pt_tensor weights, pt_tensor y, pt_tensor x, group_table groups)
{
    const int group = (int)blockIdx.z, row = (int)blockIdx.y * SIDE, col = (int)blockIdx.x * SIDE;
    const int first = groups.starts[group], terms = groups.starts[group + 1] - first;
    if (terms == 0)
        return;
    const strip<true> a(y, first, row, (int)y.cols), b(x, first, col, (int)x.cols);
    add_rows(
        at<float>(weights, group * y.cols + row + warp_row(), col + warp_col()), weights.stride,
        a.lines - warp_row(), multiply_strips(a, b, terms), [](int) { return 1.0F; },
        b.lines - warp_col());
}

/* The bias's gradient. A warp sums BIAS_VECTORS vectors across, several rows at a time. */
constexpr int BIAS_VECTORS = 4;

static __global__ void bias_kernel(pt_tensor bias, pt_tensor y, group_table groups)
{
    const int group = (int)blockIdx.y, down = lane_index() / BIAS_VECTORS;
    const int col = ((int)blockIdx.x * BIAS_VECTORS + lane_index() % BIAS_VECTORS) * VECTOR;
    vector sum = {};
    stream(
        groups.starts[group] + down, col < y.cols ? groups.starts[group + 1] : 0,
        WARP / BIAS_VECTORS, [&](int row) { return load_packed(at(y, row, col)); },
        [&](int, uint4 terms) { sum = sum + unpack(terms); });
    for (int distance = BIAS_VECTORS; distance < WARP; distance *= 2)
        sum = sum + generate([&](int i) { return swap_lanes(sum[i], distance); });
    if (down == 0 && col < y.cols)
        store(at<float>(bias, group, col), load(at<float>(bias, group, col)) + sum);
}

static void launch_groups(pt_device *device, const pt_grouped_matmul &op)
{
    group_table groups = {op.groups, {}};
    for (int group = 0; group < op.groups; group++)
        groups.starts[group + 1] = groups.starts[group] + op.counts[group];
    const int64_t row_tiles = groups.first_tile(op.groups);
    const int64_t x_tiles = pt_ceil_div(op.x.cols, SIDE), y_tiles = pt_ceil_div(op.y.cols, SIDE);
    auto start = [&](auto chosen, dim3 grid, auto... tensors) {
        run(device, "grouped_matmul", chosen, {grid, TILE_THREADS, SHARED}, tensors..., groups);
    };
    if (op.pass == PT_GROUPED_FORWARD)
        start(op.bias.data ? kernel<rows_kernel<false, true>> : kernel<rows_kernel<false>>,
              dim3(row_tiles * y_tiles), op.y, op.x, op.weights, op.bias);
    else if (op.pass == PT_GROUPED_INPUT)
        start(kernel<rows_kernel<true>>, dim3(row_tiles * x_tiles), op.x, op.y, op.weights,
              op.bias);
    else
        start(kernel<weights_kernel>, dim3(x_tiles, y_tiles, op.groups), op.weights, op.y, op.x);
    if (op.pass == PT_GROUPED_WEIGHTS && op.bias.data)
        run(device, "grouped_matmul", kernel<bias_kernel>,
            {dim3(pt_ceil_div(op.y.cols / VECTOR, BIAS_VECTORS), op.groups), WARP, 0}, op.bias,
            op.y, groups);
}

/* In as few launches as the size of a group_table allows. */
static void multiply_together(pt_device *device, const pt_grouped_matmul &op)
{
    int64_t first_row = 0;
    for (int first = 0; first < op.groups; first += group_table::MOST) {
        pt_grouped_matmul part = op;
        part.counts += first;
        part.groups = (int)pt_min(op.groups - first, group_table::MOST);
        int64_t rows = 0;
        for (int group = 0; group < part.groups; group++)
            rows += part.counts[group];
        part.x = pt_rows(op.x, first_row, rows);
        part.y = pt_rows(op.y, first_row, rows);
        part.weights = pt_rows(op.weights, first * op.y.cols, part.groups * op.y.cols);
        if (op.bias.data)
            part.bias = pt_rows(op.bias, first, part.groups);
        launch_groups(device, part);
        first_row += rows;
    }
}

/* Rounds up to three significant bits, and to at least a tile: four sizes for each doubling. */
static int64_t size_class(int64_t rows)
{
    int64_t unit = SIDE;
    while (8 * unit < rows)
        unit *= 2;
    return pt_round_up(rows, unit);
}

static void multiply_apart(pt_device *device, const pt_grouped_matmul &op)
{
    int64_t first = 0;
    for (int group = 0; group < op.groups; first += op.counts[group++]) {
        const pt_matmul matmul = pt_matmul_of_group(&op, group, first, op.counts[group]);
        const pt_matmul model = pt_matmul_of_group(&op, group, first, size_class(op.counts[group]));
        pt_gpu_matmul_like(device, &matmul, &model);
        if (op.pass == PT_GROUPED_WEIGHTS && op.bias.data)
            pt_gpu_sum_rows(device, pt_rows(op.bias, group, 1), matmul.a);
    }
}

/*
 * From about this many rows on, a matmul of an expert's usual size fills a GPU by itself, and
 * cuBLASLt has instructions for it that this kernel has not. An estimate, not a measurement.
 */
constexpr int LONG_GROUP = 1024;

void pt_gpu_grouped_matmul(pt_device *device, const pt_grouped_matmul *op)
{
    int64_t used = 0;
    for (int group = 0; group < op->groups; group++)
        used += op->counts[group] > 0;
    if (op->x.rows >= LONG_GROUP * used && pt_gpu_blas_trusted(device))
        multiply_apart(device, *op);
    else
        multiply_together(device, *op);
}

/* One matmul of each size that multiply_apart() may ask an algorithm for. */
void pt_gpu_prepare_grouped_matmul(pt_device *device, const pt_grouped_matmul *op,
                                   int64_t most_rows, pt_library_choice *choice)
{
    /* An algorithm serves a range of sizes, so a timing at one of them would prove little. */
    const pt_library_request request = {true, 0};
    *choice = {};
    choice->repeated = true;
    for (int64_t rows = 0; most_rows >= LONG_GROUP && rows < most_rows && !choice->verdict;) {
        rows = size_class(rows + 1);
        const pt_matmul matmul = pt_matmul_of_group(op, 0, 0, rows);
        pt_library_choice one;
        pt_gpu_prepare_matmul(device, &matmul, &request, &one);
        if (!one.repeated && (choice->repeated || one.verdict || one.error > choice->error))
            *choice = one;
    }
}
