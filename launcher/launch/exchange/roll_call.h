/* Finding out, once a PMIx fence is overdue, which tasks never came. */
#ifndef PENTAD_LAUNCHER_LAUNCH_EXCHANGE_ROLL_CALL_H
#define PENTAD_LAUNCHER_LAUNCH_EXCHANGE_ROLL_CALL_H

#include <pmix.h>

#include "common/error.h"

/* At most. It takes a few, unless a node's tasks have all exited, or the first node's are absent.
 */
enum { PT_ROLL_CALL_SECONDS = 90 };

struct pt_roll_call;

/*
 * Asks for each task's `key`, which those who came have committed. Fails, naming the absent tasks
 * and their nodes, on the first of those present and on no other.
 */
int pt_roll_call(const pmix_proc_t *self, int tasks, const char *key, int timeout,
                 struct pt_roll_call **call, struct pt_error *error);

/* Only after PMIx_Finalize, since until then answers may still come. Takes NULL. */
void pt_roll_call_free(struct pt_roll_call *call);

#endif
