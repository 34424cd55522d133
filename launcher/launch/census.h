/*
 * The records of all nodes, as a leader receives them. Like nodes have one digest, and only the
 * first of them sends the description behind it.
 */
#ifndef PENTAD_LAUNCHER_LAUNCH_CENSUS_H
#define PENTAD_LAUNCHER_LAUNCH_CENSUS_H

#include "launcher/launch/summary.h"

struct pt_census_node {
    int leader;
    int like; /* the first node with its digest */
    struct pt_record record;
};

/* It borrows the blobs that it is read from, and the summary. */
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
