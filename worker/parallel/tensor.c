#include "worker/parallel/tensor.h"

struct pt_tensor pt_all_tokens(const struct pt_tensor_parallel *tp, struct pt_tensor own)
{
    return tp->group->size == 1 ? own : tp->tokens;
}

struct pt_tensor pt_all_gradients(const struct pt_tensor_parallel *tp, struct pt_tensor own,
                                  int chunks)
{
    return tp->group->size == 1 ? own : tp->gradients[chunks > 1];
}

struct pt_tensor pt_partial_sums(const struct pt_tensor_parallel *tp, struct pt_tensor own)
{
    return tp->group->size == 1 ? own : tp->partial_sums;
}

static void gather(const struct pt_group *group, struct pt_tensor all, struct pt_tensor own,
                   int chunks, struct pt_event *events)
{
    int64_t rows = all.rows / chunks, own_rows = own.rows / chunks;
    for (int i = 0; i < chunks; i++)
        events[i] = pt_all_gather(group, pt_rows(all, i * rows, rows),
                                  pt_rows(own, i * own_rows, own_rows));
}

struct pt_event pt_start_gathering_tokens(const struct pt_tensor_parallel *tp, struct pt_tensor own,
                                          int chunks)
{
    struct pt_event events[PT_MOST_TENSOR_CHUNKS] = {0};
    gather(tp->group, pt_all_tokens(tp, own), own, chunks, events);
    return events[chunks - 1];
}

struct pt_event pt_start_reducing_tokens(const struct pt_tensor_parallel *tp, struct pt_tensor own)
{
    return pt_reduce_scatter(tp->group, own, pt_partial_sums(tp, own));
}

void pt_prefetch_gradient(struct pt_tensor_parallel *tp, struct pt_tensor own, int chunks)
{
    tp->prefetched = true;
    gather(tp->group, pt_all_gradients(tp, own, chunks), own, chunks, tp->latest);
}

void pt_start_gathering_gradient(struct pt_tensor_parallel *tp, struct pt_tensor own, int chunks)
{
    if (!tp->prefetched)
        pt_prefetch_gradient(tp, own, chunks);
    tp->prefetched = false;
}

struct pt_tensor pt_gather_tokens(const struct pt_tensor_parallel *tp, struct pt_tensor own)
{
    pt_wait(tp->group->engine, pt_start_gathering_tokens(tp, own, 1));
    return pt_all_tokens(tp, own);
}

struct pt_tensor pt_chunk_in_order(const struct pt_tensor_parallel *tp, struct pt_tensor ordered,
                                   int chunks, int chunk)
{
    int64_t each = pt_tensor_count(ordered) / tp->group->size, part = each / chunks;
    return pt_cols(pt_reshape(ordered, tp->group->size, each), chunk * part, part);
}
