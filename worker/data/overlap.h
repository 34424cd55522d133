/* Keeps held-out files out of the training data. */
#ifndef PENTAD_WORKER_DATA_OVERLAP_H
#define PENTAD_WORKER_DATA_OVERLAP_H

#include "kernels/collective.h"
#include "worker/data/sources.h"

/*
 * Removes from `data` each file of `held_out`, under whatever name or link, and each source that is
 * then empty. Refuses to remove all. With `peers`, rank 0 alone looks at the files, and tells.
 */
int pt_overlap_remove(struct pt_listing *data, const struct pt_listing *held_out,
                      const struct pt_rendezvous *peers, void (*tell)(const struct pt_error *note),
                      struct pt_error *error);

#endif
