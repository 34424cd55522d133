#include "model/traffic.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/text.h"

/* Far above any real job, and low enough to add a few. */
#define MOST_BYTES (INT64_C(1) << 59)

static int64_t times(int64_t a, int64_t b)
{
    return b && a > MOST_BYTES / b ? MOST_BYTES : a * b;
}

/* What a rank sends to gather, scatter or exchange `bytes` in a group: all but its own part. */
static int64_t among(int64_t bytes, int group)
{
    return bytes - bytes / group;
}

struct pt_traffic pt_traffic_per_step(const struct pt_traffic_job *job)
{
    const struct pt_model_sizes *model = &job->sizes;
    const struct pt_degrees *by = &job->degrees;
    int64_t element = pt_dtype_size(job->dtype ? job->dtype : PT_BF16);
    int64_t seq = job->seq ? job->seq : pt_min(model->positions, PT_ASSUMED_SEQ);
    int64_t sequences = job->batch ? pt_ceil_div(job->batch, by->dp) : PT_ASSUMED_SEQUENCES;
    int64_t layers = pt_ceil_div(model->layers, by->pp);

    /* One element for each token of a tensor group, and those tokens' activations. */
    int64_t column = times(pt_ceil_div(sequences * seq, by->cp), element);
    int64_t stream = times(column, model->hidden);
    int64_t keys_and_values = times(column, 2 * pt_ceil_div(model->kv_width, by->tp));
    /* Out and back, forward and backward. A rank routes its own part of the tokens. */
    int64_t routed = times(times(stream / by->tp, model->top_k), 4 * layers);
    /* Gradients are scattered in fp32, and the new weights gathered. */
    int64_t update = pt_dtype_size(PT_FP32) + element;
    int64_t dense = times(model->dense_parameters / by->pp / by->tp, update);
    int64_t experts = times(model->expert_parameters / by->pp / by->ep / job->etp, update);
    /* Attention gathers and scatters in both passes, and so does a dense MLP. */
    int64_t tensor_passes = model->top_k ? 4 : 8;

    return (struct pt_traffic){
        .tp = among(times(stream, tensor_passes * layers), by->tp),
        /* Keys and values go round in both passes, and their gradients once. */
        .cp = times(times(keys_and_values, 3 * layers), by->cp - 1) + among(dense, by->cp),
        .dp = among(dense / by->cp, by->dp),
        .pp = by->pp > 1 ? 2 * (stream / by->tp) : 0,
        .ep = among(routed, by->ep),
        .edp = among(experts, pt_stage_size(by) / (by->ep * job->etp)),
        .etp = times(routed, job->etp - 1),
    };
}

const char *pt_model_sizes_format(const struct pt_model_sizes *sizes, char text[PT_SIZES_TEXT_SIZE])
{
    snprintf(text, PT_SIZES_TEXT_SIZE,
             "%" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64,
             sizes->layers, sizes->hidden, sizes->kv_width, sizes->top_k, sizes->positions,
             sizes->dense_parameters, sizes->expert_parameters);
    return text;
}

bool pt_model_sizes_parse(const char *text, struct pt_model_sizes *sizes)
{
    int64_t *const fields[] = {
        &sizes->layers,    &sizes->hidden,           &sizes->kv_width,         &sizes->top_k,
        &sizes->positions, &sizes->dense_parameters, &sizes->expert_parameters};
    char copy[PT_SIZES_TEXT_SIZE], *rest = copy;
    snprintf(copy, sizeof copy, "%s", text);
    for (int i = 0; i < PT_COUNT(fields); i++)
        if (!rest || !pt_parse_integer(strsep(&rest, " "), 0, INT64_MAX, fields[i]))
            return false;
    return !rest && sizes->layers <= INT32_MAX && sizes->kv_width <= MOST_BYTES;
}
