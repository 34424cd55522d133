/*
 * A leader sums its tasks' records up in one for the node, and receives those of all nodes. Like
 * nodes have one digest, and only the first of them sends the description behind it.
 */
#ifndef PENTAD_LAUNCHER_LAUNCH_NODE_RECORDS_H
#define PENTAD_LAUNCHER_LAUNCH_NODE_RECORDS_H

#include "launcher/launch/record.h"
#include "topology/node/driver.h"
#include "topology/placement/host.h"
#include "topology/placement/warnings.h"

/* Which of a node's GPUs its tasks were given between them, and what the tasks call those. */

enum {
    PT_DEVICE_LIST_SIZE = PT_MAX_GPUS * PT_UUID_SIZE,
    PT_USABLE_TEXT_SIZE = PT_MAX_GPUS * (PT_PCI_SIZE + PT_UUID_SIZE),
};

struct pt_granted_gpu {
    char name[PT_UUID_SIZE]; /* its entry in CUDA_VISIBLE_DEVICES */
    int gpu;                 /* index into the node's GPUs; -1 if its description lacks this one */
};

/* Start from all zeros. */
struct pt_devices {
    int count, tasks;
    struct pt_granted_gpu devices[PT_MAX_GPUS];
    int fewest;         /* that any one task was given */
    int granted;        /* how many Slurm gave the step on this node; 0 outside Slurm */
    const char *usable; /* the first task's PT_FIELD_USABLE; borrowed */
    bool sliced;        /* some are MIG instances, which have no links to place them by */
    bool bound;         /* Slurm has bound a task to only some of those granted */
    bool walled;        /* the tasks cannot all open the same GPUs */
    bool unnamed;       /* nothing tells which GPUs were granted */
};

/* NVIDIA, unless the node's GPUs are AMD's. Ordinals count that maker's GPUs alone. */
enum pt_vendor pt_devices_vendor(const struct pt_node *node);

/* Adds a task's. The driver says which GPU a name stands for; without one, Slurm's ordinals do. */
void pt_devices_add(struct pt_devices *devices, const struct pt_node *node,
                    const struct pt_record *task);

/* Once all tasks are added: refuses a node on which they cannot share their GPUs. */
int pt_devices_check(const struct pt_devices *devices, const char *host, struct pt_error *error);

/* The names of `gpus`, in that order; or if `count` is 0, of all in the order they came. */
void pt_devices_format(const struct pt_devices *devices, const uint8_t *gpus, int count,
                       char text[PT_DEVICE_LIST_SIZE]);

/* The entries of `list` that `picks` numbers, up to the first that it lacks. Returns `text`. */
const char *pt_devices_pick(const char *list, const char *picks, char text[PT_DEVICE_LIST_SIZE]);

/* A node's record. Start from all zeros, but for the fields that only a survey can give. */
struct pt_summary {
    int leader;
    struct pt_record record;
    struct pt_record description; /* the layout and the hardware, which like nodes have in common */
    struct pt_devices devices;    /* for this node's own use */

    char cpus[3 * PT_MAX_CPUS], digest[17], gpu_count[8];
    char warnings[PT_MAX_WARNINGS * PT_WARNING_SIZE];
    unsigned char host[PT_HOST_RECORD_SIZE], hardware[PT_HARDWARE_RECORD_SIZE];
};

/*
 * `ours` are the records of the host's tasks, whose numbers are `peers`; the summary borrows them.
 * Fails as the first of them that has failed.
 */
int pt_summarize(const struct pt_host *host, const struct pt_blob *ours, const int *peers,
                 struct pt_summary *summary, struct pt_error *error);

struct pt_census_node {
    int leader;
    int like; /* the first node with its digest */
    struct pt_record record;
};

/* All nodes' records, as a leader receives them. It borrows the blobs that it is read from, and the
 * summary. */
struct pt_census {
    int count;
    struct pt_census_node *nodes; /* in the order of their leaders */
    int types;                    /* of description; with more than one it is not yet complete */
    int own;
    const struct pt_summary *summary; /* of that one */
};

/*
 * From a gather of the summaries' records. Fails as the first node that has failed. Free the census
 * even then.
 */
int pt_census_read(const struct pt_blob *all, int tasks, const struct pt_summary *own,
                   struct pt_census *census, struct pt_error *error);

/* For the round that completes it: the description that this node is to send, or NULL. */
const struct pt_record *pt_census_owed(const struct pt_census *census);

/* From that round's gather. */
int pt_census_complete(struct pt_census *census, const struct pt_blob *all, struct pt_error *error);

void pt_census_free(struct pt_census *census);

#endif
