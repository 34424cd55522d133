/* The records of several tasks, each under its task's number. Bundles join end to end. */
#ifndef PENTAD_LAUNCHER_STEP_BUNDLE_H
#define PENTAD_LAUNCHER_STEP_BUNDLE_H

#include "common/store/parts.h"
#include "launcher/step/exchange.h"

/* A bundle starts zeroed, and the caller frees its data. */
int pt_bundle_add(struct pt_blob *bundle, int task, struct pt_bytes record, struct pt_error *error);

/* Copies each record to all[task]. Refuses one that is there already, or of no task. */
int pt_bundle_unpack(struct pt_bytes bundle, struct pt_blob *all, int tasks,
                     struct pt_error *error);

/* The inverse. */
int pt_bundle_pack(const struct pt_blob *all, int tasks, struct pt_blob *bundle,
                   struct pt_error *error);

#endif
