#include "worker/optim/expert_bias.h"

void pt_expert_bias_step(const struct pt_replica *replica, const struct pt_workload *job,
                         int64_t tokens, double rate, struct pt_tensor squares,
                         struct pt_tensor loss)
{
    const struct pt_mlp_spec *mlp = &job->model.specs[0].mlp;
    for (int i = 0; i < replica->parameters->bucket_count; i++) {
        const struct pt_bucket *bucket = &replica->parameters->buckets[i];
        if (bucket->update != PT_BALANCED)
            continue;
        struct pt_extent experts = {bucket->extent.first, mlp->experts};
        struct pt_balance_experts balance = {
            .bias = pt_replica_weights(replica, bucket, experts),
            .load = pt_replica_gradients(replica, bucket, experts),
            .sum_squares = squares,
            .loss = loss,
            .even = (float)((double)tokens * mlp->top_k / mlp->experts),
            .rate = (float)rate,
        };
        replica->engine->ops->balance_experts(replica->engine->device, &balance);
    }
}
