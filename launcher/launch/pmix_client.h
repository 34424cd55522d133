/* One task's connection to its node's PMIx server. */
#ifndef PENTAD_LAUNCHER_LAUNCH_PMIX_CLIENT_H
#define PENTAD_LAUNCHER_LAUNCH_PMIX_CLIENT_H

#include <pmix.h>
#include <stdatomic.h>

#include "launcher/launch/exchange.h"
#include "launcher/launch/latch.h"

/* With its default store, a PMIx server cannot serve a second client of the same rank. */
#define PT_PMIX_PLAIN_STORE ((struct pt_setting){"PMIX_MCA_gds", "hash"})

/* Starts zeroed. */
struct pt_pmix_client {
    bool connected;
    pmix_proc_t self;
    struct pt_latch fenced;
    _Atomic pmix_status_t fence_status;
};

/* Each does nothing if it is so already. */
int pt_pmix_connect(struct pt_pmix_client *client, struct pt_error *error);
void pt_pmix_disconnect(struct pt_pmix_client *client);

/* Fills in the exchange's numbers. */
int pt_pmix_learn_step(const struct pt_pmix_client *client, struct pt_exchange *exchange,
                       struct pt_error *error);

/* Commits it too. */
int pt_pmix_put(const char *key, struct pt_blob blob, struct pt_error *error);

/* The caller frees the data. */
int pt_pmix_get(const struct pt_pmix_client *client, int task, const char *key,
                struct pt_blob *blob, struct pt_error *error);

/* Of all tasks, since Slurm 22.05 cannot fence a subset. `fenced` opens only if it succeeds. */
void pt_pmix_start_fence(struct pt_pmix_client *client);

/* Fails if the last fence has. */
int pt_pmix_check_fence(const struct pt_pmix_client *client, struct pt_error *error);

#endif
