/* What each task tells the others. */
#ifndef PENTAD_LAUNCHER_STEP_RECORD_H
#define PENTAD_LAUNCHER_STEP_RECORD_H

#include "launcher/step/exchange.h"

/* Numbers are in decimal. A field that does not apply is "". */
enum pt_field {
    PT_FIELD_RELEASE, /* of pentad; the first in every release */
    PT_FIELD_STATUS,  /* of a failure, with its message */
    PT_FIELD_MESSAGE,
    PT_FIELD_LAYOUT,    /* as this task was given it; later, as task 0 has chosen it */
    PT_FIELD_LEADER,    /* the first task on its node */
    PT_FIELD_CPUS,      /* those that it may use, as in "0-3,8" */
    PT_FIELD_VISIBLE,   /* its CUDA_VISIBLE_DEVICES, or PT_ALL_GPUS */
    PT_FIELD_STEP_GPUS, /* its SLURM_STEP_GPUS */
    PT_FIELD_USABLE, /* "PCI,UUID,PCI,UUID": those that it can open, as in topology/node/usable.h */
    PT_FIELD_GPUS_ON_NODE, /* its SLURM_GPUS_ON_NODE */
    PT_FIELD_ASKED,        /* its PT_ASKED_VARIABLE */

    /* From leaders alone. Any of their nodes may come to hold rank 0. */
    PT_FIELD_ADDRESS,
    PT_FIELD_PORT,
    PT_FIELD_PRETEND, /* not "" if the node's description is of a machine with other CPUs */

    /* From task 0 alone. */
    PT_FIELD_SECRET,
    PT_FIELD_MODEL, /* an absolute path */
    PT_FIELD_SIZES, /* pt_model_sizes_format's */
    PT_FIELD_COUNT,
};

#define PT_ALL_GPUS "all"

/* It owns nothing. */
struct pt_record {
    const char *fields[PT_FIELD_COUNT]; /* when encoding, NULL is "" */
    struct pt_blob host;                /* from leaders: pt_host_encode's */
};

/* Adds the release and `failure`, which may be NULL. The caller frees the blob's data. */
int pt_record_encode(const struct pt_record *record, const struct pt_error *failure,
                     struct pt_blob *blob, struct pt_error *error);

/* The record points into the blob. Refuses one from another release. */
int pt_record_decode(struct pt_blob blob, struct pt_record *record, struct pt_error *error);

/* Whether its task has failed, and how. */
bool pt_record_failure(const struct pt_record *record, struct pt_error *failure);

#endif
