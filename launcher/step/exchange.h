/* How the tasks of a step tell each other things before any of them starts. */
#ifndef PENTAD_LAUNCHER_STEP_EXCHANGE_H
#define PENTAD_LAUNCHER_STEP_EXCHANGE_H

#include <stddef.h>

#include "common/error.h"
#include "launcher/process.h"

struct pt_blob {
    char *data;
    size_t size;
};

/* Tasks are numbered by whatever started them. Ranks come later, from the placement. */
struct pt_exchange {
    int task, tasks;
    int leader;               /* the first task on this node */
    int local_tasks;          /* how many are on this node */
    struct pt_setting needed; /* by the task's program, after this exchange; the name may be NULL */

    /*
     * Gives every task what each one passed, in all[tasks]; the caller frees the data, even after a
     * failure. If the others have not come in `timeout` seconds, one task gets a failure that names
     * them. After a failure only abort may follow.
     */
    int (*gather)(struct pt_exchange *exchange, struct pt_blob mine, struct pt_blob *all,
                  int timeout, struct pt_error *error);

    /* Ends every task of the step, and perhaps the caller. */
    void (*abort)(struct pt_exchange *exchange);

    /* Every task calls it, after at least one gather. Frees the exchange. */
    int (*close)(struct pt_exchange *exchange, int timeout, struct pt_error *error);
};

/*
 * Opens the exchange that this step has. If there is none, all tasks fail, and the message is empty
 * on all but the first.
 */
int pt_exchange_open(struct pt_exchange **exchange, struct pt_error *error);

#endif
