/* What one node has found, and the form in which that travels. */
#ifndef PENTAD_LAUNCHER_DOCTOR_STEP_REPORTS_H
#define PENTAD_LAUNCHER_DOCTOR_STEP_REPORTS_H

#include "common/rendezvous/bytes.h"
#include "launcher/doctor/findings.h"
#include "topology/fabric/hostlist.h"

/* Of its findings the nodes do not travel, and of its rates only the subject and the median. */
struct pt_node_report {
    char node[PT_HOST_NAME_SIZE]; /* empty outside a step */
    struct pt_findings found;
};

/* All zeros is empty. */
struct pt_node_reports {
    struct pt_node_report *of; /* in the order of their names */
    int count;
};

/*
 * In at most `limit` bytes, which is 1 KiB or more. If all does not fit, the least grave findings
 * are left out first, and one is added that says so. The caller frees the blob's data.
 */
int pt_node_report_encode(const struct pt_node_report *report, size_t limit, struct pt_blob *blob,
                          struct pt_error *error);

/* Trusts nothing in `blob`. Free the findings even after a failure. */
int pt_node_report_decode(struct pt_blob blob, struct pt_node_report *report,
                          struct pt_error *error);

/* Passes over empty blobs. Free the reports even after a failure. */
int pt_node_reports_decode(const struct pt_blob *blobs, int tasks, struct pt_node_reports *reports,
                           struct pt_error *error);
void pt_node_reports_free(struct pt_node_reports *reports);

/* Its value, or NULL. */
const char *pt_node_report_fact(const struct pt_node_report *report, const char *name);

#endif
