/* The embedding lookup, on one rank's slice of the table. */
#include "kernels/gpu/grid.cuh"

using namespace pt;

static __global__ void embed_kernel(pt_embed op)
{
    for_each_vector(op.out, [&](int64_t row, int64_t col) {
        const int64_t entry = (int64_t)*at<int32_t>(op.ids, 0, row) - op.first_id;
        const bool here = entry >= 0 && entry < op.table.rows;
        store_16_bytes(at(op.out, row, col),
                       here ? load_packed(at(op.table, entry, col)) : uint4{});
    });
}

void pt_gpu_embed(pt_device *device, const pt_embed *op)
{
    run(device, "embed", kernel<embed_kernel>, per_vector(device, op->out), *op);
}

/* A common token fills thousands of rows, so its gradients are fetched several at a time. */
constexpr int BATCH = 8;

/* The sum of dout over the run of rows with this id that begins at `first` in the sorted order. */
static PT_DEVICE vector sum_run(const pt_embed_backward &op, int64_t first, int32_t id, int64_t col)
{
    const int32_t *ids = at<int32_t>(op.ids, 0), *order = at<int32_t>(op.order, 0);
    vector sum = {};
    for (bool more = true; more; first += BATCH) {
        int32_t rows[BATCH];
        PT_UNROLL
        for (int i = 0; i < BATCH; i++)
            rows[i] = first + i < op.dout.rows ? order[first + i] : -1;
        PT_UNROLL
        for (int i = 0; i < BATCH; i++)
            rows[i] = rows[i] >= 0 && ids[rows[i]] == id ? rows[i] : -1;
        PT_UNROLL
        for (int i = 0; i < BATCH; i++)
            sum = sum + unpack(rows[i] >= 0 ? load_packed(at(op.dout, rows[i], col)) : uint4{});
        more = rows[BATCH - 1] >= 0;
    }
    return sum;
}

/* The threads at the start of each run do all its work, so each table row has one writer. */
static __global__ void embed_backward_kernel(pt_embed_backward op)
{
    const int32_t *ids = at<int32_t>(op.ids, 0), *order = at<int32_t>(op.order, 0);
    for_each_vector(op.dout, [&](int64_t place, int64_t col) {
        const int32_t id = ids[order[place]];
        const int64_t entry = (int64_t)id - op.first_id;
        if (entry < 0 || entry >= op.dtable.rows || (place > 0 && ids[order[place - 1]] == id))
            return;
        float *gradient = at<float>(op.dtable, entry, col);
        store(gradient, load(gradient) + sum_run(op, place, id, col));
    });
}

void pt_gpu_embed_backward(pt_device *device, const pt_embed_backward *op)
{
    run(device, "embed_backward", kernel<embed_backward_kernel>, per_vector(device, op->dout), *op);
}
