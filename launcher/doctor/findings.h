/* What `pentad doctor` has learnt about a node, or about a whole step. */
#ifndef PENTAD_LAUNCHER_DOCTOR_FINDINGS_H
#define PENTAD_LAUNCHER_DOCTOR_FINDINGS_H

#include <stdbool.h>
#include <stddef.h>

#include "common/error.h"
#include "common/rendezvous/bytes.h"
#include "topology/fabric/hostlist.h"

/* In order of gravity. */
enum pt_verdict {
    PT_SOUND,
    PT_UNCHECKED, /* it does not apply here, or could not be looked at; the message says why */
    PT_DOUBTFUL,  /* jobs run, but slower than they could, or not all kinds of them */
    PT_FAULTY,
};

struct pt_finding {
    char check[32]; /* a name that scripts rely on, such as "rdma-rate" */
    enum pt_verdict verdict;
    char nodes[512]; /* a hostlist; empty where one node was examined alone */
    char message[512];
    char fix[512]; /* never empty if doubtful or faulty */
};

/* Something that should be the same on all nodes of a type, such as "driver" = "550.90.07". */
struct pt_fact {
    char name[64], value[128];
};

/* A rate that was measured, beside what the topology promises. Bytes per second. */
struct pt_rate {
    char subject[32];   /* a dimension, as "tp", or "read" or "write" for the directory */
    char method[128];   /* the operation, its size and the backend */
    char slowest[512];  /* the nodes of the slowest group, as a hostlist */
    double median, low; /* over the groups, or the nodes */
    double promised;    /* 0 if the topology promises nothing */
};

/* All zeros is empty. A failure to grow is kept in `incomplete`, so that checks need not test. */
struct pt_findings {
    struct pt_finding *findings;
    struct pt_fact *facts;
    struct pt_rate *rates;
    int finding_count, fact_count, rate_count;
    bool incomplete;
};

/* These copy what they are given. Control characters become '?', as in an error. */
void pt_findings_add(struct pt_findings *findings, struct pt_finding finding);
void pt_findings_add_fact(struct pt_findings *findings, const char *name, const char *format, ...)
    PT_PRINTF(3, 4);
void pt_findings_add_rate(struct pt_findings *findings, const struct pt_rate *rate);

enum pt_verdict pt_findings_worst(const struct pt_findings *findings);
void pt_findings_free(struct pt_findings *findings);

/* A finding without nodes, as yet. */
struct pt_finding pt_finding_of(const char *check, enum pt_verdict verdict, const char *fix,
                                const char *format, ...) PT_PRINTF(4, 5);

/*
 * Adds it for these nodes, which may repeat and are reordered. If their hostlist is too long for
 * one finding, it adds several, so that a script can drain them all.
 */
void pt_findings_add_for(struct pt_findings *findings, struct pt_finding finding,
                         const char **nodes, int count);

/* The hostlist of as many of those nodes as fit. Returns `text`. */
const char *pt_name_some(const char **nodes, int count, char *text, size_t size);

/* What one node has found, and the form in which that travels. */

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
