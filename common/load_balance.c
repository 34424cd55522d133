#include "common/load_balance.h"

static double with_one_more(const struct pt_taker *taker)
{
    return (taker->items + 1 + taker->overhead) * taker->seconds;
}

/* Gives out at once what must finish before all could, were items divisible. Returns the rest. */
static int start_ahead(struct pt_taker *takers, int count, int total)
{
    double rate = 0;
    for (int i = 0; i < count; i++) {
        total -= takers[i].items * takers[i].copies;
        rate += takers[i].copies / takers[i].seconds;
    }
    double seconds = total / rate;
    for (struct pt_taker *taker = takers; taker < takers + count; taker++) {
        double items = seconds / taker->seconds - (taker->overhead > 0 ? taker->overhead : 0);
        items = items > taker->most ? taker->most : items;
        if (items > taker->items) {
            total -= ((int)items - taker->items) * taker->copies;
            taker->items = (int)items;
        }
    }
    return total;
}

/* Each item goes to whoever would finish it first. */
void pt_hand_out(struct pt_taker *takers, int count, int total)
{
    total = start_ahead(takers, count, total);
    while (total > 0) {
        struct pt_taker *best = takers;
        for (struct pt_taker *taker = takers; taker < takers + count; taker++) {
            int fuller = (taker->items >= taker->most) - (best->items >= best->most);
            if (fuller < 0 || (fuller == 0 && with_one_more(taker) < with_one_more(best)))
                best = taker;
        }
        if (total < best->copies)
            best->spare = total;
        else
            best->items++;
        total -= best->copies;
    }
}
