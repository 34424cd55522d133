/* What a job does otherwise than the checkpoint that it goes on from. */
#ifndef PENTAD_WORKER_TRAIN_CHANGES_H
#define PENTAD_WORKER_TRAIN_CHANGES_H

#include "worker/checkpoint/manifest.h"

/*
 * Tells each difference in the settings and the data, unless `tell` is NULL. Returns whether any
 * decides the weights, and words one such in `decisive`.
 */
bool pt_changes_tell(const struct pt_manifest *then, const struct pt_manifest *now,
                     void (*tell)(const struct pt_error *note), struct pt_error *decisive);

/* Words which settings differ `after` the checkpoint's were inherited; "" if none does. */
void pt_changes_word_inherited(const char *before, const char *after, struct pt_error *note);

#endif
