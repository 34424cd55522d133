#include "common/rendezvous/store.h"

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "common/rendezvous/client.h"
#include "common/rendezvous/key_value.h"
#include "common/rendezvous/membership.h"
#include "common/rendezvous/system.h"

struct pt_store {
    struct pt_store_options options; /* with strings of our own */
    struct pt_client *client;

    /* A world of one has these in place of a client. */
    struct pt_kv kv;
    pthread_mutex_t lock; /* for `failure` */
    struct pt_error failure;
    struct pt_stopwatch idle; /* since `progress` changed */
    uint32_t progress;
};

static int check_options(const struct pt_store_options *options, struct pt_error *error)
{
    if (options->rank < 0 || options->rank >= options->world)
        return pt_refuse(error, "rank %d is not in a job of %d ranks; check RANK and WORLD_SIZE",
                         options->rank, options->world);
    if (options->world == 1 && !options->served_by)
        return 0;
    if (!options->address || !options->address[0] || options->port < 1 ||
        options->port > UINT16_MAX)
        return pt_refuse(error, "the store needs rank 0's address and a port from 1 to %d",
                         UINT16_MAX);
    if (!options->secret || !options->secret[0] || strlen(options->secret) > PT_STORE_MAX_SECRET)
        return pt_refuse(error, "the store needs a secret of 1 to %d bytes", PT_STORE_MAX_SECRET);
    if (options->timeout < 1)
        return pt_refuse(error, "timeout=%d is too short; allow at least 1 second",
                         options->timeout);
    return 0;
}

static void free_store(struct pt_store *store)
{
    free((char *)store->options.address);
    free((char *)store->options.secret);
    free((char *)store->options.node);
    free((char *)store->options.served_by);
    pt_kv_clear(&store->kv);
    pthread_mutex_destroy(&store->lock);
    free(store);
}

static char *copy_or(const char *text, const char *fallback)
{
    return strdup(text ? text : fallback);
}

int pt_store_open(const struct pt_store_options *options, struct pt_store **store,
                  struct pt_error *error)
{
    *store = NULL;
    if (check_options(options, error) < 0)
        return -1;
    struct pt_store *fresh = malloc(sizeof *fresh);
    if (!fresh)
        return pt_out_of_memory(error);
    *fresh = (struct pt_store){.options = *options, .lock = PTHREAD_MUTEX_INITIALIZER};
    fresh->options.address = copy_or(options->address, "");
    fresh->options.secret = copy_or(options->secret, "");
    fresh->options.node = copy_or(options->node, "an unnamed node");
    fresh->options.served_by = options->served_by ? strdup(options->served_by) : NULL;

    int result = 0;
    if (!fresh->options.address || !fresh->options.secret || !fresh->options.node ||
        (options->served_by && !fresh->options.served_by))
        result = pt_out_of_memory(error);
    else if (options->world > 1 || options->served_by)
        result = pt_client_open(&fresh->options, &fresh->client, error);
    if (result < 0)
        free_store(fresh);
    else
        *store = fresh;
    return result;
}

bool pt_store_close(struct pt_store *store)
{
    if (!store)
        return true;
    bool orderly = store->client ? pt_client_close(store->client) : store->failure.status == PT_OK;
    free_store(store);
    return orderly;
}

/* What a server would do, for a world of one. */
static int serve_alone(struct pt_store *store, const struct pt_frame *request,
                       struct pt_frame *reply, struct pt_error *error)
{
    pthread_mutex_lock(&store->lock);
    bool failed = store->failure.status != PT_OK;
    pthread_mutex_unlock(&store->lock);
    if (failed) {
        *error = store->failure;
        return -1;
    }
    if (request->type == PT_FRAME_PUT)
        return pt_kv_put(&store->kv, request->key, request->value, request->size, error);
    if (request->type == PT_FRAME_GET) {
        reply->value = pt_kv_get(&store->kv, request->key, &reply->size);
        if (!reply->value)
            return pt_fail(error, "the only rank waits for the key '%s', which it has not put",
                           request->key);
    }
    return 0;
}

static int ask(struct pt_store *store, struct pt_frame request, struct pt_frame *reply,
               struct pt_error *error)
{
    if (request.key && strlen(request.key) > PT_STORE_MAX_KEY)
        return pt_fail(error, "the store takes keys of up to %d bytes, not '%s'", PT_STORE_MAX_KEY,
                       request.key);
    if (request.size > PT_STORE_MAX_VALUE)
        return pt_fail(error, "the store takes values of up to %d bytes, and '%s' has %zu",
                       PT_STORE_MAX_VALUE, request.key, request.size);
    return store->client ? pt_client_request(store->client, &request, reply, error)
                         : serve_alone(store, &request, reply, error);
}

int pt_store_put(struct pt_store *store, const char *key, const void *value, size_t size,
                 struct pt_error *error)
{
    struct pt_frame reply;
    struct pt_frame request = {.type = PT_FRAME_PUT, .key = key, .value = value, .size = size};
    return ask(store, request, &reply, error);
}

int pt_store_get(struct pt_store *store, const char *key, void *value, size_t size,
                 struct pt_error *error)
{
    struct pt_frame reply;
    if (ask(store, (struct pt_frame){.type = PT_FRAME_GET, .key = key}, &reply, error) < 0)
        return -1;
    if (reply.size != size)
        return pt_fail(error,
                       "the store's key '%s' holds %zu bytes, not %zu; check that all nodes have "
                       "the same version of pentad",
                       key, reply.size, size);
    if (size > 0)
        memcpy(value, reply.value, size);
    return 0;
}

int pt_store_barrier(struct pt_store *store, struct pt_error *error)
{
    struct pt_frame reply;
    return ask(store, (struct pt_frame){.type = PT_FRAME_BARRIER}, &reply, error);
}

int pt_store_gather(struct pt_store *store, struct pt_bytes mine, struct pt_bytes *all,
                    struct pt_error *error)
{
    if (!store->options.served_by)
        return pt_fail(error, "only a store with a standalone server can gather");
    struct pt_frame reply;
    struct pt_frame request = {
        .type = PT_FRAME_GATHER, .number = all != NULL, .value = mine.data, .size = mine.size};
    if (pt_client_request(store->client, &request, &reply, error) < 0)
        return -1;
    if (all)
        *all = (struct pt_bytes){reply.value, reply.size};
    return 0;
}

static void fail_alone(struct pt_store *store, const struct pt_error *failure)
{
    pthread_mutex_lock(&store->lock);
    if (store->failure.status == PT_OK) {
        store->failure = *failure;
        store->options.on_failure(&store->failure, true);
    }
    pthread_mutex_unlock(&store->lock);
}

void pt_store_heartbeat(struct pt_store *store, const struct pt_heartbeat *heartbeat)
{
    if (store->client) {
        pt_client_heartbeat(store->client, heartbeat);
        return;
    }
    if (heartbeat->progress != store->progress)
        store->idle = (struct pt_stopwatch){0};
    store->progress = heartbeat->progress;
    if (pt_stopwatch_read(&store->idle) < heartbeat->patience * INT64_C(1000) ||
        !heartbeat->patience)
        return;
    struct pt_error failure;
    struct pt_testimony own = {.node = store->options.node,
                               .report = {heartbeat->report, heartbeat->size}};
    pt_error_set(&failure, PT_FAILED, PT_JOB_STALLED, (int)heartbeat->patience);
    if (store->options.explain)
        store->options.explain(&(struct pt_inquiry){.ranks = &own, .count = 1}, &failure);
    fail_alone(store, &failure);
}

void pt_store_abort(struct pt_store *store, const struct pt_error *failure)
{
    struct pt_error located = *failure;
    if (located.status == PT_OK)
        located.status = PT_FAILED;
    if (located.status == PT_FAILED)
        pt_error_prefix(&located, "%s %d on %s", pt_member_noun(&store->options),
                        store->options.rank, store->options.node);
    if (store->client)
        pt_client_abort(store->client, &located);
    else
        fail_alone(store, &located);
}
