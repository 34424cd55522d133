/* Making each rank's card, and bringing them all to rank 0. */
#ifndef PENTAD_WORKER_MONITOR_CARDS_H
#define PENTAD_WORKER_MONITOR_CARDS_H

#include "worker/monitor/figures.h"
#include "worker/train/trainer.h"

/* Sets the card's peak. Where that takes a measurement, it needs some of the device's memory. */
int pt_card_find_peak(struct pt_card *card, const struct pt_engine *engine, struct pt_error *error);

/* Fills in the rest. Every rank calls it, and rank 0 gets `all`, to free. */
int pt_cards_gather(struct pt_card *card, const struct pt_trainer *trainer, struct pt_card **all,
                    struct pt_error *error);

#endif
