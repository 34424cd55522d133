/*
 * The counting sort of tokens by expert, without atomics, so that the order never varies.
 *
 * The rows are cut into short runs, and a thread has one cell: a run and a bin. It counts its
 * copies, the counts become each cell's first number, and it numbers its copies from there.
 */
#include "kernels/gpu/grid.cuh"

using namespace pt;

constexpr int SHORTEST_RUN = 16; /* rows */

/* In the workspace. */
struct tables {
    int runs; /* in each part */
    /* [parts * runs, bins] */
    int *copies; /* and after the first scan, those of the bin's earlier cells */
    int *choices;
    int *totals; /* [bins]; after the second scan, those of the earlier bins */
};

struct cell {
    int bin, part, run;
    int first_row, end_row;

    PT_DEVICE cell(const pt_sort &op, const tables &t, int index)
        : bin(index % (int)op.starts.cols), part(index / (int)op.starts.cols / t.runs),
          run(index / (int)op.starts.cols % t.runs)
    {
        int first = 0, end = op.part_ends[0];
        PT_UNROLL
        for (int p = 1; p < PT_MOST_SORT_PARTS; p++) {
            first = p <= part ? end : first;
            end = p <= part ? op.part_ends[p] : end;
        }
        first_row = first + (int)((int64_t)(end - first) * run / t.runs);
        end_row = first + (int)((int64_t)(end - first) * (run + 1) / t.runs);
    }
};

static __host__ __device__ int count_cells(const pt_sort &op, const tables &t)
{
    return (int)((op.starts.rows - 1) * t.runs * op.starts.cols);
}

/* Whether the expert is in one of `bins` bins from `bin` on. */
static PT_DEVICE bool within(const pt_sort &op, int expert, int bin, int bins = 1)
{
    return (unsigned)(expert - op.first - bin * op.width) < (unsigned)(bins * op.width);
}

static __global__ void count_kernel(pt_sort op, tables t)
{
    for_each_item(count_cells(op, t), [&](int64_t index) {
        const cell own(op, t, (int)index);
        int copies = 0, choices = 0;
        for (int row = own.first_row; row < own.end_row; row++) {
            int here = 0;
            for (int j = 0; j < op.choices.cols; j++)
                here += within(op, *at<int32_t>(op.choices, row, j), own.bin);
            copies += here > 0;
            choices += here;
        }
        t.copies[index] = copies;
        t.choices[index] = choices;
    });
}

/* A warp for each bin. */
static __global__ void scan_cells_kernel(pt_sort op, tables t)
{
    const int bins = (int)op.starts.cols, runs = count_cells(op, t) / bins;
    for_each_row(bins, [&](int64_t bin) {
        int *copies = t.copies + bin;
        const int total = warp_scan(
            runs, [&](int64_t run) { return copies[run * bins]; },
            [&](int64_t run, int before) { copies[run * bins] = before; });
        const int choices = warp_scan(
            op.sizes.data ? runs : 0, [&](int64_t run) { return t.choices[run * bins + bin]; },
            [](int, int) {});
        if (lane_index() > 0)
            return;
        t.totals[bin] = total;
        if (op.sizes.data) {
            *at<int32_t>(op.sizes, bin, 0) = total;
            *at<int32_t>(op.sizes, bin, 1) = choices;
        }
        if (op.load.data)
            *at<float>(op.load, 0, bin) += (float)total;
    });
}

/* One warp. */
static __global__ void scan_bins_kernel(pt_sort op, tables t)
{
    warp_scan((int)op.starts.cols, [&](int bin) { return t.totals[bin]; },
              [&](int bin, int before) {
                  *at<int32_t>(op.starts, op.starts.rows - 1, bin) = before + t.totals[bin];
                  t.totals[bin] = before;
              });
}

/* The first bin's threads also see to the choices that have no bin. */
static __global__ void number_kernel(pt_sort op, tables t)
{
    for_each_item(count_cells(op, t), [&](int64_t index) {
        const cell own(op, t, (int)index);
        int next = t.totals[own.bin] + t.copies[index];
        if (own.run == 0)
            *at<int32_t>(op.starts, own.part, own.bin) = next;
        for (int row = own.first_row; row < own.end_row; row++) {
            const int unused = next;
            for (int j = 0; j < op.choices.cols; j++) {
                const int expert = *at<int32_t>(op.choices, row, j);
                if (within(op, expert, own.bin))
                    *at<int32_t>(op.slots, row, j) = next == unused ? next++ : -1;
                else if (own.bin == 0 && !within(op, expert, 0, (int)op.starts.cols))
                    *at<int32_t>(op.slots, row, j) = -1;
            }
        }
    });
}

void pt_gpu_sort(pt_device *device, const pt_sort *op)
{
    const int64_t bins = op->starts.cols, parts = op->starts.rows - 1;
    const int64_t room = (PT_GPU_WORKSPACE_BYTES / (int64_t)sizeof(int) - bins) / 2;
    const int64_t wanted = pt_max(pt_ceil_div(op->choices.rows, parts * SHORTEST_RUN), 1);
    tables t = {(int)pt_min(wanted, room / (parts * bins)), nullptr, nullptr, nullptr};
    const int cells = count_cells(*op, t);
    t.copies = static_cast<int *>(device->workspace);
    t.choices = t.copies + cells;
    t.totals = t.choices + cells;
    run(device, "sort", kernel<count_kernel>, per_item(device, cells), *op, t);
    run(device, "sort", kernel<scan_cells_kernel>, per_row(device, bins, WARP), *op, t);
    run(device, "sort", kernel<scan_bins_kernel>, {1, WARP, 0}, *op, t);
    run(device, "sort", kernel<number_kernel>, per_item(device, cells), *op, t);
}
