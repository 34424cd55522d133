#include "common/load_balance.h"

#include "common/arithmetic.h"

static double with_one_more(const struct pt_load *load)
{
    return (load->items + 1 + load->overhead) * load->seconds;
}

/* Gives out at once what must finish before all could, were items divisible. Returns the rest. */
static int start_ahead(struct pt_load *loads, int count, int total)
{
    double rate = 0;
    for (int i = 0; i < count; i++) {
        total -= loads[i].items * loads[i].count;
        rate += loads[i].count / loads[i].seconds;
    }
    double seconds = total / rate;
    for (struct pt_load *load = loads; load < loads + count; load++) {
        double items = seconds / load->seconds - (load->overhead > 0 ? load->overhead : 0);
        items = items > load->most ? load->most : items;
        if (items > load->items) {
            total -= ((int)items - load->items) * load->count;
            load->items = (int)items;
        }
    }
    return total;
}

/* Each item goes to whoever would finish it first. */
static void hand_out(struct pt_load *loads, int count, int total)
{
    total = start_ahead(loads, count, total);
    while (total > 0) {
        struct pt_load *best = loads;
        for (struct pt_load *load = loads; load < loads + count; load++) {
            int fuller = (load->items >= load->most) - (best->items >= best->most);
            if (fuller < 0 || (fuller == 0 && with_one_more(load) < with_one_more(best)))
                best = load;
        }
        if (total < best->count)
            best->spare = total;
        else
            best->items++;
        total -= best->count;
    }
}

static int record(struct pt_partition *partition, int items, int repeat, struct pt_error *error)
{
    if (!repeat || pt_partition_append(partition, items, repeat))
        return 0;
    return pt_refuse(error,
                     "the work would change over %d times from one stage or replica to the next; "
                     "number like devices together, use fewer stages, or give split and shares",
                     PT_MOST_RUNS);
}

int pt_balance_layers(struct pt_load *stages, int count, int layers, int vpp,
                      struct pt_partition *split, struct pt_error *error)
{
    for (int i = 0; i < count; i++) {
        stages[i].count = 1;
        stages[i].items = vpp;
    }
    hand_out(stages, count, layers);
    *split = (struct pt_partition){0};
    for (int i = 0; i < count; i++)
        if (record(split, stages[i].items, 1, error))
            return -1;
    return 0;
}

int pt_balance_micro_batches(struct pt_load *loads, int count, int batch, int mbs, int block,
                             struct pt_partition *shares, struct pt_error *error)
{
    int dp = 0, all = batch / mbs;
    for (struct pt_load *load = loads; load < loads + count; load++) {
        dp += load->replicas;
        load->count = (int)pt_ceil_div(load->replicas, block);
        load->items = 1;
        load->most = all;
    }
    if (batch % ((int64_t)block * mbs) || all < dp)
        return pt_refuse(error,
                         "batch=%d cannot be shared out to dp=%d replicas in micro-batches of "
                         "mbs=%d; use batch=%lld",
                         batch, dp, mbs, (long long)pt_round_up(batch, pt_max(dp, 1) * mbs));
    hand_out(loads, count, all / block);
    *shares = (struct pt_partition){0};
    for (const struct pt_load *load = loads; load < loads + count; load++)
        if (record(shares, load->items + 1, load->spare * block, error) ||
            record(shares, load->items, load->replicas - load->spare * block, error))
            return -1;
    return 0;
}
