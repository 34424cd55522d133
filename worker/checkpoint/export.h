/*
 * --export: the weights as a Hugging Face directory. It is written as NAME.partial-TOKEN beside its
 * place, and renamed once it is complete. What was there becomes NAME.set-aside-N, unless it is an
 * earlier export of this run.
 */
#ifndef PENTAD_WORKER_CHECKPOINT_EXPORT_H
#define PENTAD_WORKER_CHECKPOINT_EXPORT_H

#include "worker/checkpoint/origin.h"
#include "worker/parallel/agreement.h"

struct pt_export {
    const char *path;
    const char *checkpoints, *metrics, *events; /* which must not lie in it; may be NULL */
    int64_t file_megabytes;                     /* 0 for the default */
    const struct pt_origin *origin;
    void (*tell)(const struct pt_error *note);
};

/*
 * Before training, on rank 0: refuses a directory that the export could not or should not fill.
 * If an earlier job of the run has checked it, `again` leaves what has arrived since to the commit.
 */
int pt_export_check(const struct pt_export *export, const struct pt_manifest *now, bool again,
                    struct pt_error *error);

/*
 * The optimizer's weights. Every rank calls it, once no save is under way, writes what it owns, and
 * gets the same outcome. It uses the store, and no collective.
 */
int pt_export_trained(const struct pt_export *export, const struct pt_manifest *now,
                      const struct pt_optimizer *optimizer, struct pt_agreement *agreement,
                      struct pt_error *error);

/* Those of an open checkpoint, in one process that needs no backend and little memory. */
int pt_export_checkpoint(const struct pt_export *export, struct pt_checkpoint *checkpoint,
                         struct pt_error *error);

/* Whether --model is the run's own --export, which has taken the place of its first weights. */
bool pt_export_is_own(const char *model, const char *export, const struct pt_manifest *then);

/* Whether the directory is an export whose run read text as bytes. */
bool pt_export_is_of_bytes(const char *directory);

/* The directory above the export, which need not exist; "." for NULL. */
void pt_export_parent(const char *given, char parent[PATH_MAX]);

#endif
