/* A node's one record, which its leader makes from those of its tasks. */
#ifndef PENTAD_LAUNCHER_LAUNCH_SUMMARY_H
#define PENTAD_LAUNCHER_LAUNCH_SUMMARY_H

#include "launcher/launch/devices.h"
#include "launcher/launch/record.h"
#include "topology/placement/host.h"
#include "topology/placement/warnings.h"

/* Start from all zeros, but for the fields that only a survey can give. */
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

/* Refuses tasks that were given different layouts. */
int pt_compare_layouts(int task, const char *layout, int first, const char *expected,
                       struct pt_error *error);

#endif
