/* From every rank's timings to each group's rate, as text or JSON. */
#ifndef PENTAD_WORKER_TOOLS_LINKS_REPORT_H
#define PENTAD_WORKER_TOOLS_LINKS_REPORT_H

#include <stdio.h>

#include "worker/parallel/job.h"
#include "worker/tools/links/transfers.h"

enum { PT_LINK_TRIALS = 5 };

/* Of one rank in one test. All zeros where the layout lacks that dimension. */
struct pt_link_timing {
    int32_t members, first;         /* of its group: how many, and the lowest rank */
    int64_t part_bytes;             /* what one member sends to one other */
    int64_t wrong;                  /* elements that it received */
    double seconds[PT_LINK_TRIALS]; /* for one call */
};

struct pt_link_record {
    char node[PT_STORE_MAX_KEY + 1];
    struct pt_link_timing timings[PT_LINK_TESTS];
};

struct pt_link_report {
    const struct pt_spec *spec;
    const char *backend;
    const struct pt_link_record *records; /* by rank */
    bool json;
};

int pt_link_report_print(const struct pt_link_report *report, FILE *out, struct pt_error *error);

#endif
