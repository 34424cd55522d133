/* A leader's value in PMIx: which further tasks it speaks for, and what it has to say. */
#ifndef PENTAD_LAUNCHER_LAUNCH_EXCHANGE_BUNDLE_H
#define PENTAD_LAUNCHER_LAUNCH_EXCHANGE_BUNDLE_H

#include "common/rendezvous/bytes.h"

/* `peers` rise, from the leader itself. The caller frees the bundle's data. */
int pt_bundle_pack(const int *peers, int count, struct pt_bytes content, struct pt_blob *bundle,
                   struct pt_error *error);

/* Marks the further tasks in follows[tasks], and copies the content. */
int pt_bundle_unpack(struct pt_bytes bundle, int leader, bool *follows, int tasks,
                     struct pt_blob *content, struct pt_error *error);

#endif
