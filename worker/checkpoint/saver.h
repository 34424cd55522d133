/*
 * Saving in the background. Training stalls only while each rank copies the state that it owns to
 * the host. A thread of each rank then writes it, and rank 0's commits once all are done.
 */
#ifndef PENTAD_WORKER_CHECKPOINT_SAVER_H
#define PENTAD_WORKER_CHECKPOINT_SAVER_H

#include <pthread.h>

#include "worker/checkpoint/directory.h"
#include "worker/checkpoint/index.h"
#include "worker/checkpoint/origin.h"
#include "worker/parallel/agreement.h"

struct pt_saver {
    /* The caller sets these. */
    const struct pt_job *job;
    const struct pt_engine *engine;
    const struct pt_origin *origin;
    struct pt_directory *directory;
    struct pt_agreement *agreement;
    struct pt_save_policy {
        int64_t every, keep, keep_every; /* as the options: 0 if not given */
    } policy;
    void (*tell)(const struct pt_error *note);
    bool distrusts_device; /* on any rank, before pt_saver_start(): that save is set aside */

    int64_t keep;
    struct pt_index_region region;
    float *snapshot;
    void *block;
    struct pt_manifest manifest; /* of the snapshot */
    struct pt_index index;       /* on rank 0 */

    pthread_t writer;
    bool writing, quiet;
    _Atomic double longest; /* seconds that a writer has taken */
    /* The same on all ranks, after pt_saver_finish(). */
    int failures;            /* of the latest saves, in a row */
    struct pt_error failure; /* the last */
    int culprit;             /* the rank that met it */
    bool set_aside;          /* some rank distrusted its device */
};

/* `training_bytes` are yet to be allocated on the device. Close it even if this fails. */
int pt_saver_open(struct pt_saver *saver, const struct pt_workload *workload,
                  int64_t training_bytes, struct pt_error *error);
void pt_saver_close(struct pt_saver *saver);

/*
 * Every rank calls it, between steps. It first waits for the last save. From then until
 * pt_saver_finish(), the agreement and the store's blocking calls belong to the writer. A save that
 * fails ends nothing: it is counted, and told unless `quiet`.
 */
int pt_saver_start(struct pt_saver *saver, const struct pt_optimizer *optimizer,
                   const struct pt_manifest *now, bool quiet, struct pt_error *error);
/* Waits for the writer. */
void pt_saver_finish(struct pt_saver *saver);

/*
 * Every rank calls it, once the last save has failed: writes that snapshot into a new directory
 * instead, if it can, and says so. `error` gets the failure.
 */
void pt_saver_rescue(struct pt_saver *saver, struct pt_default_directory name,
                     struct pt_error *error);

/*
 * On rank 0: refuses checkpoints that would not fit, beside the export. The two paths may be NULL.
 * If saves go by the clock and --keep is not given, it lowers the saver's `keep` first.
 */
int pt_saver_check_space(struct pt_saver *saver, const struct pt_manifest *now,
                         const char *checkpoints, const char *export, struct pt_error *error);

#endif
