/* Whether the file systems can hold what a run will write. */
#ifndef PENTAD_WORKER_CHECKPOINT_ROOM_H
#define PENTAD_WORKER_CHECKPOINT_ROOM_H

#include "worker/checkpoint/saver.h"

/* Refuses an export of this model that would not fit. */
int pt_room_check_export(const char *export, const struct pt_origin *origin,
                         struct pt_error *error);

/*
 * On rank 0, once the trainer knows its position: refuses checkpoints that would not fit, beside
 * the export. If saves go by the clock and --keep is not given, it lowers the saver's `keep` first.
 */
int pt_room_check(struct pt_saver *saver, struct pt_error *error);

#endif
