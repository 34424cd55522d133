/* Embedding look-up in one rank's slice of a table. */
#include "kernels/cpu/operations.h"

PT_LOOP(embed_row, const struct pt_embed *op, int64_t row)
{
    int64_t entry = (int64_t)pt_int_row(op->ids, 0)[row] - op->first_id;
    if (entry >= 0 && entry < op->table.rows)
        memcpy(pt_row(op->out, row), pt_row(op->table, entry),
               (size_t)op->out.cols * sizeof(float));
    else
        pt_clear(pt_row(op->out, row), op->out.cols);
}

void pt_cpu_embed(struct pt_device *device, const struct pt_embed *op)
{
    pt_cpu_for(device, op->out.rows, op->out.cols, embed_row, op);
}

/* In `order`, the rows with one id form a run. The item at its start sums all of it. */
PT_LOOP(embed_backward_run, const struct pt_embed_backward *op, int64_t start)
{
    const int32_t *ids = pt_int_row(op->ids, 0), *order = pt_int_row(op->order, 0);
    int32_t id = ids[order[start]];
    int64_t entry = (int64_t)id - op->first_id;
    if (entry < 0 || entry >= op->dtable.rows || (start > 0 && ids[order[start - 1]] == id))
        return;
    for (int64_t first = 0; first < op->dout.cols; first += PT_STRIP) {
        int64_t count = pt_min(PT_STRIP, op->dout.cols - first);
        double totals[PT_STRIP] = {0};
        for (int64_t i = start; i < op->dout.rows && ids[order[i]] == id; i++)
            pt_strip_add(totals, pt_row(op->dout, order[i]) + first, count);
        pt_strip_finish(pt_row(op->dtable, entry) + first, totals, count);
    }
}

void pt_cpu_embed_backward(struct pt_device *device, const struct pt_embed_backward *op)
{
    pt_cpu_for(device, op->dout.rows, op->dout.cols, embed_backward_run, op);
}
