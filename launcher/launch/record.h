/* What a task tells its leader, and what a leader tells the other nodes. */
#ifndef PENTAD_LAUNCHER_LAUNCH_RECORD_H
#define PENTAD_LAUNCHER_LAUNCH_RECORD_H

#include "common/rendezvous/bytes.h"
#include "topology/fabric/fabric.h"
#include "topology/placement/host.h"

/* Numbers are in decimal. A field that does not apply is "". */
enum pt_field {
    PT_FIELD_RELEASE, /* of pentad; the first in every release */
    PT_FIELD_STATUS,  /* of a failure, with its message */
    PT_FIELD_MESSAGE,
    PT_FIELD_LAYOUT, /* as it was given; later, as task 0 has chosen it */
    PT_FIELD_CPUS,   /* those that the task may use, or the node's between them, as in "0-3,8" */

    /* A task's alone. */
    PT_FIELD_VISIBLE,   /* its CUDA_VISIBLE_DEVICES, or PT_ALL_GPUS */
    PT_FIELD_STEP_GPUS, /* its SLURM_STEP_GPUS */
    PT_FIELD_USABLE, /* "PCI,UUID,PCI,UUID": those that it can open, as in topology/node/driver.h */
    PT_FIELD_GPUS_ON_NODE, /* its SLURM_GPUS_ON_NODE */
    PT_FIELD_ASKED,        /* its PT_ASKED_VARIABLE; task 0's is in its node's record too */

    /* A node's alone. */
    PT_FIELD_DIGEST,    /* of its description: the layout and the hardware */
    PT_FIELD_GPU_COUNT, /* how many its tasks were given between them */
    PT_FIELD_GRANTED,   /* not "" if it was Slurm that gave them */
    PT_FIELD_WARNINGS,  /* a line for each check of those, empty if it found nothing */
    PT_FIELD_ADDRESS,   /* any node may come to hold rank 0 */
    PT_FIELD_PORT,
    PT_FIELD_PRETEND, /* not "" if the node's description is of a machine with other CPUs */

    /* The first node's alone. */
    PT_FIELD_SECRET,
    PT_FIELD_MODEL,    /* an absolute path */
    PT_FIELD_SIZES,    /* pt_model_sizes_format's */
    PT_FIELD_PATHS,    /* pt_paths_write's, in place of the hosts' own */
    PT_FIELD_NO_PATHS, /* or why not even those hold, as "cause; fix" */
    PT_FIELD_COUNT,
};

#define PT_ALL_GPUS "all"

/* It owns nothing. */
struct pt_record {
    const char *fields[PT_FIELD_COUNT]; /* when encoding, NULL is "" */
    struct pt_bytes host, hardware;     /* pt_host_encode's and pt_hardware_encode's */
};

/* Adds the release and `failure`, which may be NULL. The caller frees the blob's data. */
int pt_record_encode(const struct pt_record *record, const struct pt_error *failure,
                     struct pt_blob *blob, struct pt_error *error);

/* The record points into the blob. Refuses one from another release. */
int pt_record_decode(struct pt_blob blob, struct pt_record *record, struct pt_error *error);

/* Likewise for that of `task`, and fails as that task has, if it has. */
int pt_record_read(struct pt_blob blob, int task, struct pt_record *record, struct pt_error *error);

/* The paths of all of a step's nodes as text, for when only task 0 knows them. */

/* `nodes` is a hostlist. The caller frees the text, even after a failure. */
int pt_paths_write(const struct pt_fabric *fabric, const char *nodes, char **text,
                   struct pt_error *error);

/* Replaces the hosts' paths. That of a host that the text does not name becomes unknown. */
int pt_paths_apply(const char *text, struct pt_host *hosts, int count, struct pt_error *error);

/* A leader's value in PMIx: which further tasks it speaks for, and what it has to say. */

/* `peers` rise, from the leader itself. The caller frees the bundle's data. */
int pt_bundle_pack(const int *peers, int count, struct pt_bytes content, struct pt_blob *bundle,
                   struct pt_error *error);

/* Marks the further tasks in follows[tasks], and copies the content. */
int pt_bundle_unpack(struct pt_bytes bundle, int leader, bool *follows, int tasks,
                     struct pt_blob *content, struct pt_error *error);

#endif
