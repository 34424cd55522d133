#include "worker/parallel/tensor.h"

struct pt_tensor pt_all_tokens(const struct pt_tensor_parallel *tp, struct pt_tensor own)
{
    return tp->group->size == 1 ? own : tp->tokens;
}

struct pt_tensor pt_all_gradients(const struct pt_tensor_parallel *tp, struct pt_tensor own)
{
    return tp->group->size == 1 ? own : tp->gradients;
}

struct pt_tensor pt_partial_sums(const struct pt_tensor_parallel *tp, struct pt_tensor own)
{
    return tp->group->size == 1 ? own : tp->partial_sums;
}

struct pt_event pt_start_gathering_tokens(const struct pt_tensor_parallel *tp, struct pt_tensor own)
{
    return pt_all_gather(tp->group, pt_all_tokens(tp, own), own);
}

struct pt_event pt_start_reducing_tokens(const struct pt_tensor_parallel *tp, struct pt_tensor own)
{
    return pt_reduce_scatter(tp->group, own, pt_partial_sums(tp, own));
}

void pt_prefetch_gradient(struct pt_tensor_parallel *tp, struct pt_tensor own)
{
    tp->prefetched = true;
    tp->gathered = pt_all_gather(tp->group, pt_all_gradients(tp, own), own);
}

struct pt_tensor pt_gather_tokens(const struct pt_tensor_parallel *tp, struct pt_tensor own)
{
    pt_wait(tp->group->engine, pt_start_gathering_tokens(tp, own));
    return pt_all_tokens(tp, own);
}

struct pt_tensor pt_gather_gradient(struct pt_tensor_parallel *tp, struct pt_tensor own)
{
    if (!tp->prefetched)
        pt_prefetch_gradient(tp, own);
    pt_wait(tp->group->engine, tp->gathered);
    tp->prefetched = false;
    return pt_all_gradients(tp, own);
}
