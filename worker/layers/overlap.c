#include "worker/layers/overlap.h"

static void record(struct pt_queued_step *step, const struct pt_pass *pass,
                   const struct pt_block *block, pt_step *run)
{
    step->run = run;
    step->block = *block;
    step->carry = *pass->carry;
    step->pass = *pass;
    step->pass.linear = step->linear;
    if (pass->dropout) {
        step->dropout = *pass->dropout;
        step->pass.dropout = &step->dropout;
    }
    for (int i = 0; i < PT_MODULE_PARAMETERS; i++) {
        step->linear[i] = pass->linear[i];
        if (!pass->linear[i].adapter)
            continue;
        step->adapters[i] = *pass->linear[i].adapter;
        step->linear[i].adapter = &step->adapters[i];
    }
}

static void replay(struct pt_queued_step *step, struct pt_span chunks)
{
    struct pt_tensor carry = step->carry;
    step->pass.carry = &carry;
    step->pass.chunks = chunks;
    step->run(&step->pass, &step->block);
    step->pass.carry = NULL;
}

void pt_queue_step(const struct pt_pass *pass, const struct pt_block *block, int chunks,
                   pt_step *step, bool transfers)
{
    struct pt_overlap *overlap = pass->overlap;
    if (chunks == 1) {
        step(pass, block);
        return;
    }
    if (overlap->count == PT_COUNT(overlap->steps))
        pt_finish_steps(overlap);
    overlap->steps[overlap->count].transfers = transfers;
    record(&overlap->steps[overlap->count++], pass, block, step);
}

/*
 * A stage ends with a transfer, so stages of matmuls and of norms alternate. Each takes a chunk at
 * every other tick, three ticks after the stage before. So every transfer has a turn of the matmuls
 * to run under before it is waited for.
 */
void pt_finish_steps(struct pt_overlap *overlap)
{
    enum { PERIOD = 2, LAG = 3 };
    int chunks = overlap->count ? overlap->steps[0].pass.shard->tensor_chunks : 0;
    for (int tick = 0; tick < PERIOD * chunks + LAG * overlap->count; tick++) {
        int at = tick;
        for (int i = 0; i < overlap->count; at -= LAG * overlap->steps[i++].transfers)
            if (at >= 0 && at % PERIOD == 0 && at / PERIOD < chunks)
                replay(&overlap->steps[i], (struct pt_span){at / PERIOD, 1});
    }
    overlap->count = 0;
}

void pt_keep_filler(const struct pt_pass *pass, const struct pt_block *block, pt_step *step)
{
    pt_run_filler(pass->overlap);
    record(&pass->overlap->filler, pass, block, step);
}

void pt_run_filler(struct pt_overlap *overlap)
{
    if (overlap->filler.run)
        replay(&overlap->filler, (struct pt_span){0});
    overlap->filler.run = NULL;
}
