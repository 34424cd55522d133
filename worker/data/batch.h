/* A rank's part of each step's batch, from the data set to PT_BATCH. */
#ifndef PENTAD_WORKER_DATA_BATCH_H
#define PENTAD_WORKER_DATA_BATCH_H

#include "model/shard.h"
#include "worker/data/dataset.h"
#include "worker/data/prefetch.h"
#include "worker/parallel/engine.h"

struct pt_batcher {
    struct pt_tensor device; /* PT_BATCH; it has no rows on a stage that needs none */
    const int32_t *host;     /* the same, and the prefetcher's buffer */
    /* With a document mask: each loaded micro-batch's pt_attention_mask.documents. */
    int *documents;
    const int *counted; /* the same, in the prefetcher's buffer */
    struct pt_prefetcher *prefetcher;
    const struct pt_dataset *dataset;
    int batch, micro_batches;
    int64_t loads;
};

/* From now on, only the batcher may read the data set. Close it even if this fails. */
int pt_batcher_open(struct pt_batcher *batcher, const struct pt_shard *shard,
                    struct pt_dataset *dataset, struct pt_tensor device, struct pt_error *error);
/* Waits for no read. The shard and the data set may go straight afterwards. */
void pt_batcher_close(struct pt_batcher *batcher);

/*
 * The step that begins with sample `first`, whatever the layout. From the second call on, a
 * thread then reads those that follow; a dry run, which makes one call, never starts it.
 * After a failure the device has a batch that is harmless to compute on.
 */
int pt_batcher_load(struct pt_batcher *batcher, const struct pt_engine *engine, int64_t first,
                    struct pt_error *error);

#endif
