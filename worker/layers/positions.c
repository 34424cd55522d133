#include "worker/layers/positions.h"

#include <math.h>
#include <stdlib.h>

#include "worker/parallel/ring_attention.h"

/* In radians per token, for one pair of a head's elements. */
static double rope_frequency(const struct pt_rope_config *rope, int pair, int pairs)
{
    double frequency = pow(rope->theta, -(double)pair / pairs);
    if (rope->type == PT_ROPE_DEFAULT)
        return frequency;
    if (rope->type == PT_ROPE_LINEAR)
        return frequency / rope->factor;
    /* Llama 3 slows the waves that turned only a few times in the original context. */
    double turns = rope->original_positions * frequency / (2 * M_PI);
    if (turns >= rope->high_frequency_factor)
        return frequency;
    if (turns <= rope->low_frequency_factor)
        return frequency / rope->factor;
    double kept = (turns - rope->low_frequency_factor) /
                  (rope->high_frequency_factor - rope->low_frequency_factor);
    return frequency * (kept + (1 - kept) / rope->factor);
}

int pt_upload_rope_table(const struct pt_engine *engine, const struct pt_shard *shard,
                         struct pt_tensor table, struct pt_error *error)
{
    if (table.rows == 0)
        return 0;
    float *values = malloc(pt_tensor_bytes(table));
    if (!values)
        return pt_out_of_memory(error);
    int pairs = (int)table.cols / 2;
    for (int pair = 0; pair < pairs; pair++) {
        double frequency = rope_frequency(&shard->job.model.rope, pair, pairs);
        for (int row = 0; row < table.rows; row++) {
            int position = shard->job.document_mask ? row : pt_context_position(shard, row);
            double angle = frequency * position;
            values[row * table.cols + pair] = (float)cos(angle);
            values[row * table.cols + pairs + pair] = (float)sin(angle);
        }
    }
    pt_engine_upload(engine, table, values);
    free(values);
    return 0;
}

int pt_upload_positions(const struct pt_engine *engine, const struct pt_shard *shard,
                        struct pt_tensor positions, struct pt_error *error)
{
    if (positions.rows == 0)
        return 0;
    int32_t *values = malloc(pt_tensor_bytes(positions));
    if (!values)
        return pt_out_of_memory(error);
    /* Positions ascend along a sequence, so visiting its places in turn sorts the rows. */
    struct pt_span own = shard->own_tokens;
    int32_t *order = values + own.count;
    for (int place = 0; place < shard->length; place++) {
        for (int row = place - own.first; row < own.count; row += shard->length) {
            if (row >= 0) {
                values[row] = pt_context_position(shard, place);
                *order++ = row;
            }
        }
    }
    pt_engine_upload(engine, positions, values);
    free(values);
    return 0;
}
