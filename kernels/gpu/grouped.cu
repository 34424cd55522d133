/*
 * The matmuls of many experts at once. A launch for each small expert would leave most of the GPU
 * idle, so one kernel does them all.
 */
#include "kernels/gpu/cuda/library.h"
#include "kernels/gpu/strip.cuh"

using namespace pt;

using product_kind = pt_grouped_matmul::pt_grouped_product;
constexpr product_kind FORWARD = pt_grouped_matmul::PT_GROUPED_FORWARD;
constexpr product_kind INPUT = pt_grouped_matmul::PT_GROUPED_INPUT;
constexpr product_kind WEIGHTS = pt_grouped_matmul::PT_GROUPED_WEIGHTS;

/* It travels in the kernel's parameters, so that nothing has to be uploaded. */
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
template <bool Turned>
static __global__ void __launch_bounds__(TILE_THREADS)
    rows_kernel(pt_tensor out, pt_tensor in, pt_tensor weights, group_table groups)
{
    const unsigned across = ((unsigned)out.cols + SIDE - 1) / SIDE;
    const int row_tile = (int)(blockIdx.x / across), col = (int)(blockIdx.x % across) * SIDE;
    const int group = groups.group_of(row_tile), end = groups.starts[group + 1];
    const int row = groups.starts[group] + (row_tile - groups.first_tile(group)) * SIDE;
    if (row >= end)
        return;
    const strip<false> a(in, 0, row, end);
    const strip<Turned> b(weights, group * (Turned ? in.cols : out.cols), col, (int)out.cols);
    const auto sums = multiply_strips(a, b, (int)in.cols);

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

static void launch_groups(pt_device *device, const pt_grouped_matmul &op)
{
    group_table groups = {op.groups, {}};
    for (int group = 0; group < op.groups; group++)
        groups.starts[group + 1] = groups.starts[group] + op.counts[group];
    const int64_t row_tiles = groups.first_tile(op.groups);
    const int64_t x_tiles = pt_ceil_div(op.x.cols, SIDE), y_tiles = pt_ceil_div(op.y.cols, SIDE);
    auto start = [&](auto chosen, dim3 grid, pt_tensor out, pt_tensor a, pt_tensor b) {
        run(device, "grouped_matmul", chosen, {grid, TILE_THREADS, SHARED}, out, a, b, groups);
    };
    if (op.product == FORWARD)
        start(kernel<rows_kernel<false>>, dim3(row_tiles * y_tiles), op.y, op.x, op.weights);
    else if (op.product == INPUT)
        start(kernel<rows_kernel<true>>, dim3(row_tiles * x_tiles), op.x, op.y, op.weights);
    else
        start(kernel<weights_kernel>, dim3(x_tiles, y_tiles, op.groups), op.weights, op.y, op.x);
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
        launch_groups(device, part);
        first_row += rows;
    }
}

static pt_matmul product_of(const pt_grouped_matmul &op, int group, int64_t first, int64_t rows)
{
    const pt_tensor x = pt_rows(op.x, first, rows), y = pt_rows(op.y, first, rows);
    const pt_tensor weights = pt_rows(op.weights, group * y.cols, y.cols);
    pt_matmul product = {};
    product.out = op.product == FORWARD ? y : op.product == INPUT ? x : weights;
    product.a = op.product == FORWARD ? x : y;
    product.b = op.product == WEIGHTS ? x : weights;
    product.transpose_a = product.accumulate = op.product == WEIGHTS;
    product.transpose_b = op.product == FORWARD;
    return product;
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
        const pt_matmul product = product_of(op, group, first, op.counts[group]);
        const pt_matmul model = product_of(op, group, first, size_class(op.counts[group]));
        pt_gpu_matmul_like(device, &product, &model);
    }
}

/*
 * From about this many rows on, a product of an expert's usual size fills a GPU by itself, and
 * cuBLASLt has instructions for it that this kernel has not. An estimate, not a measurement.
 */
constexpr int LONG_GROUP = 1024;

void pt_gpu_grouped_matmul(pt_device *device, const pt_grouped_matmul *op)
{
    int64_t used = 0;
    for (int group = 0; group < op->groups; group++)
        used += op->counts[group] > 0;
    if (op->x.rows >= LONG_GROUP * used && pt_cuda_blas_trusted(device))
        multiply_apart(device, *op);
    else
        multiply_together(device, *op);
}

/* One matmul of each size that multiply_apart() may ask an algorithm for. */
void pt_cuda_prepare_grouped_matmul(pt_device *device, const pt_grouped_matmul *op,
                                    int64_t most_rows, pt_library_choice *choice)
{
    /* An algorithm serves a range of sizes, so a timing at one of them would prove little. */
    const pt_library_request request = {true, 0};
    *choice = {};
    choice->repeated = true;
    for (int64_t rows = 0; most_rows >= LONG_GROUP && rows < most_rows && !choice->verdict;) {
        rows = size_class(rows + 1);
        const pt_matmul matmul = product_of(*op, 0, 0, rows);
        pt_library_choice one;
        pt_cuda_prepare_matmul(device, &matmul, &request, &one);
        if (!one.repeated && (choice->repeated || one.verdict || one.error > choice->error))
            *choice = one;
    }
}
