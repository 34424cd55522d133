/* Whether the file systems can hold what a run will write. */
#ifndef PENTAD_WORKER_CHECKPOINT_DISK_SPACE_H
#define PENTAD_WORKER_CHECKPOINT_DISK_SPACE_H

#include "worker/checkpoint/saver.h"

/* Refuses an export of this model that would not fit. */
int pt_disk_space_check_export(const char *export, const struct pt_origin *origin,
                               struct pt_error *error);

/*
 * On rank 0: refuses checkpoints that would not fit, beside the export. The two paths may be NULL.
 * If saves go by the clock and --keep is not given, it lowers the saver's `keep` first.
 */
int pt_disk_space_check(struct pt_saver *saver, const struct pt_manifest *now,
                        const char *checkpoints, const char *export, struct pt_error *error);

#endif
