/* Work that may hang or crash, in a child process, so that the task can still tell of it. */
#ifndef PENTAD_COMMON_SUBPROCESS_H
#define PENTAD_COMMON_SUBPROCESS_H

#include "launcher/launch/blob.h"

struct pt_errand {
    /* Runs in the child, and returns its exit status. Its standard output is the result. */
    int (*run)(const void *context);
    const void *context;
    int timeout; /* seconds */
    bool spared; /* when late, it lives on until this process ends */
};

struct pt_errand_result {
    struct pt_blob output; /* the caller frees its data, which ends in a NUL besides */
    char said[1024];       /* the start of its standard error, all of which is passed on */
    bool late;
    int exit_status; /* -1 if it is late, or a signal ended it */
    char ending[96]; /* as in "ended on signal 11 (Segmentation fault)" */
};

/* Fails only if no child can be started. */
int pt_errand_run(const struct pt_errand *errand, struct pt_errand_result *result,
                  struct pt_error *error);

#endif
