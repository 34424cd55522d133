#include "launcher/launch/pmix_client.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

enum { GET_TRIES = 8, GET_PAUSE_MS = 20 };

static int broke(const char *call, pmix_status_t status, struct pt_error *error)
{
    return pt_fail(error,
                   "%s failed: %s; check that pentad and Slurm use compatible PMIx "
                   "libraries",
                   call, PMIx_Error_string(status));
}

int pt_pmix_put(const char *key, struct pt_blob blob, struct pt_error *error)
{
    pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {blob.data, blob.size}};
    pmix_status_t status = PMIx_Put(PMIX_GLOBAL, key, &value);
    if (status != PMIX_SUCCESS)
        return broke("PMIx_Put", status, error);
    status = PMIx_Commit();
    return status == PMIX_SUCCESS ? 0 : broke("PMIx_Commit", status, error);
}

int pt_pmix_get(const struct pt_pmix_client *client, int task, const char *key,
                struct pt_blob *blob, struct pt_error *error)
{
    pmix_proc_t owner = client->self;
    owner.rank = (pmix_rank_t)task;
    pmix_value_t *value;
    pmix_status_t status = PMIx_Get(&owner, key, NULL, 0, &value);
    /* After Slurm's tree fence the server asks the owner's node, and may at first find nothing. */
    for (int tries = 1; status == PMIX_ERR_NOT_FOUND && tries < GET_TRIES; tries++) {
        poll(NULL, 0, tries * GET_PAUSE_MS);
        status = PMIx_Get(&owner, key, NULL, 0, &value);
    }
    if (status != PMIX_SUCCESS)
        return pt_fail(error,
                       "task %d went on without its part in the launch (%s); check that "
                       "its node has the plugin",
                       task, PMIx_Error_string(status));
    if (value->type == PMIX_BYTE_OBJECT) {
        *blob = (struct pt_blob){value->data.bo.bytes, value->data.bo.size};
        value->data.bo = (pmix_byte_object_t){0};
    }
    PMIX_VALUE_RELEASE(value);
    return blob->data ? 0 : broke("PMIx_Get", PMIX_ERR_TYPE_MISMATCH, error);
}

/* The library reads its choice of store once, from the environment, which is also the task's. */
static int init_plainly(struct pt_pmix_client *client, struct pt_error *error)
{
    const char *name = PT_PMIX_PLAIN_STORE.name, *given = getenv(name);
    char *kept = given ? strdup(given) : NULL;
    if ((given && !kept) || setenv(name, PT_PMIX_PLAIN_STORE.value, 1)) {
        free(kept);
        return pt_out_of_memory(error);
    }
    pmix_status_t status = PMIx_Init(&client->self, NULL, 0);
    int lost = kept ? setenv(name, kept, 1) : unsetenv(name);
    free(kept);
    if (status != PMIX_SUCCESS)
        return broke("PMIx_Init", status, error);
    return lost ? pt_out_of_memory(error) : 0;
}

int pt_pmix_connect(struct pt_pmix_client *client, struct pt_error *error)
{
    if (client->connected)
        return 0;
    if (init_plainly(client, error))
        return -1;
    pt_latch_init(&client->fenced);
    client->connected = true;
    return 0;
}

void pt_pmix_disconnect(struct pt_pmix_client *client)
{
    if (!client->connected)
        return;
    PMIx_Finalize(NULL, 0);
    pt_latch_destroy(&client->fenced);
    *client = (struct pt_pmix_client){0};
}

/*
 * PMIx 5's plain store looks them up by host name, and finds none where Slurm calls the node
 * something else. Nor would MPI_Init, so there the task keeps the default store, which in PMIx 5
 * serves a second client.
 */
static int learn_peers(const pmix_proc_t *step, struct pt_exchange *exchange,
                       struct pt_error *error)
{
    pmix_value_t *value;
    pmix_status_t status = PMIx_Get(step, PMIX_LOCAL_PEERS, NULL, 0, &value);
    const char *slurm_peers = getenv("SLURM_GTIDS");
    bool known = false;
    if (status == PMIX_SUCCESS) {
        known = pt_exchange_learn_peers(exchange, value->data.string);
        PMIX_VALUE_RELEASE(value);
    } else if (slurm_peers &&
               !strncmp(step->nspace, PT_SLURM_NAMESPACE, strlen(PT_SLURM_NAMESPACE))) {
        known = pt_exchange_learn_peers(exchange, slurm_peers);
        exchange->needed = (struct pt_setting){0};
    }
    return known ? 0 : broke("asking PMIx for this node's tasks", status, error);
}

int pt_pmix_learn_step(const struct pt_pmix_client *client, struct pt_exchange *exchange,
                       struct pt_error *error)
{
    pmix_proc_t step = client->self;
    step.rank = PMIX_RANK_WILDCARD;
    exchange->task = (int)client->self.rank;

    pmix_value_t *value;
    pmix_status_t status = PMIx_Get(&step, PMIX_JOB_SIZE, NULL, 0, &value);
    if (status != PMIX_SUCCESS)
        return broke("asking PMIx for the task count", status, error);
    exchange->tasks = (int)value->data.uint32;
    PMIX_VALUE_RELEASE(value);

    return learn_peers(&step, exchange, error);
}

/* A fence fails for want of some task. Sitting out the deadline leads to its being named. */
static void on_fence(pmix_status_t status, void *context)
{
    struct pt_pmix_client *client = context;
    client->fence_status = status;
    if (status == PMIX_SUCCESS)
        pt_latch_count_down(&client->fenced);
}

void pt_pmix_start_fence(struct pt_pmix_client *client)
{
    pmix_info_t collect;
    bool yes = true;
    PMIx_Info_load(&collect, PMIX_COLLECT_DATA, &yes, PMIX_BOOL);
    pt_latch_add(&client->fenced, 1);
    pmix_status_t status = PMIx_Fence_nb(NULL, 0, &collect, 1, on_fence, client);
    if (status != PMIX_SUCCESS)
        on_fence(status == PMIX_OPERATION_SUCCEEDED ? PMIX_SUCCESS : status, client);
}

int pt_pmix_check_fence(const struct pt_pmix_client *client, struct pt_error *error)
{
    pmix_status_t status = client->fence_status;
    return status == PMIX_SUCCESS ? 0 : broke("PMIx_Fence", status, error);
}

#ifdef HAVE_SANITIZERS
/* PMIx 4.2 leaks inside PMIx_Get. Said here, since a job may have no environment to say it in. */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
    return "leak:libpmix";
}
#endif
