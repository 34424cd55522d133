/*
 * A leader sums its tasks' records up in one for the node, and receives those of all nodes. Like
 * nodes have one digest, and only the first of them sends the description behind it.
 */
#ifndef PENTAD_LAUNCHER_LAUNCH_NODE_RECORDS_H
#define PENTAD_LAUNCHER_LAUNCH_NODE_RECORDS_H

#include "launcher/launch/devices.h"
#include "launcher/launch/record.h"
#include "topology/placement/host.h"
#include "topology/placement/warnings.h"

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
    int kinds;                    /* of description; with more than one it is not yet complete */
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
