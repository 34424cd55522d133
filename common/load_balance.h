/* Handing out equal items, such as layers or micro-batches, to takers of unequal speed. */
#ifndef PENTAD_COMMON_LOAD_BALANCE_H
#define PENTAD_COMMON_LOAD_BALANCE_H

/* Stands for `copies` takers that are alike. With n items each takes (n + overhead) * seconds. */
struct pt_taker {
    double seconds, overhead;
    int copies;
    int items, most; /* of each copy: at first, the least that it may have */
    int spare;       /* the copies that end with one more */
};

/*
 * Brings the takers' items up to `total`, so that the last to finish does so soonest. One gets more
 * than its most only when all are full.
 */
void pt_hand_out(struct pt_taker *takers, int count, int total);

#endif
