#include "worker/tools/benchmark/figures.h"

#include <math.h>

#include "model/canonical.h"

struct pt_part pt_part_of(const struct pt_profile_entry *entry)
{
    double calls = (double)entry->calls;
    return (struct pt_part){entry->call.operation->name, entry->calls, calls * entry->seconds,
                            calls * (double)entry->call.flops, calls * (double)entry->call.bytes};
}

struct pt_part pt_sum_of(const struct pt_profile *profile, const struct pt_operation *operation)
{
    struct pt_part sum = {.name = operation ? operation->name : "all operations"};
    for (int i = 0; i < profile->count; i++) {
        if (operation && profile->entries[i].call.operation != operation)
            continue;
        struct pt_part part = pt_part_of(&profile->entries[i]);
        sum.calls += part.calls;
        sum.seconds += part.seconds;
        sum.flops += part.flops;
        sum.bytes += part.bytes;
    }
    return sum;
}

struct pt_rates pt_rates_of(const struct pt_measurements *measured, struct pt_part part)
{
    double flops = part.flops / part.seconds, bandwidth = part.bytes / part.seconds;
    double of_compute = flops / measured->ceilings.flops;
    double of_memory = bandwidth / measured->ceilings.bandwidth;
    return (struct pt_rates){part.seconds / measured->seconds, flops, bandwidth,
                             of_compute > of_memory ? "product" : "copy",
                             fmax(of_compute, of_memory)};
}

struct pt_throughput pt_throughput_of(const struct pt_measurements *measured)
{
    const struct pt_workload *job = &measured->job;
    const struct pt_model *model = &job->model;
    struct pt_model_sizes sizes = pt_model_sizes_of(model);
    int64_t chosen = model->experts ? sizes.expert_parameters / model->experts * model->top_k : 0;
    int64_t width = (int64_t)model->heads * model->head_dim;
    struct pt_throughput result = {
        .parameters = sizes.dense_parameters + sizes.expert_parameters,
        .active_parameters = sizes.dense_parameters + chosen,
        .tokens = (int64_t)job->batch * job->seq,
    };
    result.flops_per_token = 6 * (result.active_parameters + model->layers * width * job->seq);
    result.tokens_per_second = (double)result.tokens / measured->seconds;
    double flops = result.tokens_per_second * (double)result.flops_per_token;
    result.flops_per_rank = flops / measured->ranks;
    result.mfu = flops / measured->job_ceiling;
    return result;
}

int pt_dimensions_of(const struct pt_call *call)
{
    int count = 0;
    while (count < PT_CALL_DIMENSIONS && call->operation->dimensions[count])
        count++;
    return count;
}
