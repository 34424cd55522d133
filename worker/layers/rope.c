/* Rotary position embedding (RoPE), and the ways of stretching it over a longer context. */
#include <math.h>
#include <stdlib.h>

#include "worker/layers/attention.h"

static double clamp_to_unit(double x)
{
    return fmin(fmax(x, 0), 1);
}

/* The pair, as a real number, whose wave made so many turns in the original context. */
static double pair_with_turns(const struct pt_rope_spec *rope, int pairs, double turns)
{
    return pairs * log(rope->original_positions / (2 * M_PI * turns)) / log(rope->theta);
}

/* YaRN (Peng et al., 2023) ramps by the pair's number, within the bounds that transformers sets. */
static double yarn_slowed(const struct pt_rope_spec *rope, int pair, int pairs)
{
    double low = pair_with_turns(rope, pairs, rope->beta_fast);
    double high = pair_with_turns(rope, pairs, rope->beta_slow);
    low = fmax(rope->unrounded ? low : floor(low), 0);
    high = fmin(rope->unrounded ? high : ceil(high), 2 * pairs - 1);
    return clamp_to_unit((pair - low) / (high == low ? 0.001 : high - low));
}

/* Llama 3 slows the waves that turned only a few times in the original context. */
static double llama3_slowed(const struct pt_rope_spec *rope, double frequency)
{
    double turns = rope->original_positions * frequency / (2 * M_PI);
    return clamp_to_unit((rope->high_frequency_factor - turns) /
                         (rope->high_frequency_factor - rope->low_frequency_factor));
}

/* In radians per token, for one pair of a head's elements. */
static double frequency_of(const struct pt_workload *job, const struct pt_rope_spec *rope, int pair,
                           int pairs)
{
    double frequency = pow(rope->theta, -(double)pair / pairs), slowed = 1;
    switch (rope->type) {
    case PT_ROPE_DEFAULT:
        return frequency;
    case PT_ROPE_LONGROPE:
        return frequency / (job->seq > rope->original_positions ? job->model.long_divisors[pair]
                                                                : job->model.short_divisors[pair]);
    case PT_ROPE_LINEAR:
        break;
    case PT_ROPE_LLAMA3:
        slowed = llama3_slowed(rope, frequency);
        break;
    case PT_ROPE_YARN:
        slowed = yarn_slowed(rope, pair, pairs);
        break;
    }
    return frequency * (1 - slowed) + frequency * slowed / rope->factor;
}

/* A row for each token of a sequence or, with documents, each position. */
int pt_rope_prepare(const struct pt_pass *pass, struct pt_error *error)
{
    const struct pt_shard *shard = pass->shard;
    const struct pt_rope_spec *rope = &pass->spec->attention.rope;
    struct pt_tensor table = pass->buffer[PT_ROPE_TABLE];
    if (table.rows == 0)
        return 0;
    float *values = malloc(pt_tensor_bytes(table));
    if (!values)
        return pt_out_of_memory(error);
    int pairs = (int)table.cols / 2;
    double amplitude = pt_scales(rope->amplitude) ? rope->amplitude : 1;
    for (int pair = 0; pair < pairs; pair++) {
        double frequency = frequency_of(&shard->job, rope, pair, pairs);
        for (int row = 0; row < table.rows; row++) {
            int position = shard->job.document_mask ? row : pt_context_position(shard, row);
            double angle = frequency * position;
            values[row * table.cols + pair] = (float)(amplitude * cos(angle));
            values[row * table.cols + pairs + pair] = (float)(amplitude * sin(angle));
        }
    }
    pt_engine_upload(pass->engine, table, values);
    free(values);
    return 0;
}

void pt_rope_rotate(const struct pt_pass *pass, struct pt_tensor x, int head_dim, int first,
                    bool backward)
{
    struct pt_rope rope = {
        .x = x,
        .table = pass->buffer[PT_ROPE_TABLE],
        .inverse = backward,
        .positions = pt_pass_positions(pass),
        .head_dim = head_dim,
        .first = first,
        .interleaved = pass->spec->attention.rope.interleaved,
    };
    if (rope.table.rows)
        pass->ops->rope(pass->device, &rope);
}
