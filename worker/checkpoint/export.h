/* --export: the weights as a Hugging Face directory. */
#ifndef PENTAD_WORKER_CHECKPOINT_EXPORT_H
#define PENTAD_WORKER_CHECKPOINT_EXPORT_H

#include "worker/checkpoint/agreement.h"
#include "worker/checkpoint/resume.h"

/* Before training, on rank 0: refuses a directory that the export could not or should not fill. */
int pt_export_check(const struct pt_resume *resume, struct pt_error *error);

/*
 * The trainer's weights. Every rank calls it, once no save is under way, writes what it owns, and
 * gets the same outcome. It uses the store, and no collective.
 */
int pt_export_trained(const struct pt_resume *resume, struct pt_agreement *agreement,
                      struct pt_error *error);

/* Those of a checkpoint, in one process that needs no backend and little memory. */
int pt_export_stored(const struct pt_options *options, void (*tell)(const struct pt_error *note),
                     struct pt_error *error);

#endif
