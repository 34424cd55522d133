#include "worker/parallel/agreement.h"

#include <inttypes.h>

#include "common/arithmetic.h"

int pt_broadcast(const struct pt_rendezvous *peers, const char *key, const char *what, void *data,
                 int64_t size, struct pt_error *error)
{
    for (int64_t done = 0; peers && done < size; done += PT_STORE_MAX_VALUE) {
        char name[PT_STORE_MAX_KEY], *piece = (char *)data + done;
        size_t length = (size_t)pt_min(size - done, PT_STORE_MAX_VALUE);
        snprintf(name, sizeof name, "%s/%s/%" PRId64, key, what, done);
        if (peers->rank == 0 ? peers->put(peers->store, name, piece, length, error)
                             : peers->get(peers->store, name, piece, length, error))
            return -1;
    }
    return 0;
}

struct failure {
    int64_t round;
    int rank;
    struct pt_error error;
};

/* In turns, since a quick rank can fail in the next round before a slow one has read this one. */
static const char *const keys[] = {"failure/even", "failure/odd"};

int pt_agreement_open(struct pt_agreement *agreement, const struct pt_job *job,
                      struct pt_error *error)
{
    static const struct failure none;
    *agreement = (struct pt_agreement){.job = job};
    if (job->rank == 0 && (pt_store_put(job->store, keys[0], &none, sizeof none, error) ||
                           pt_store_put(job->store, keys[1], &none, sizeof none, error)))
        return -1;
    return pt_store_barrier(job->store, error);
}

int pt_agree(struct pt_agreement *agreement, bool failed, struct pt_error *error)
{
    struct pt_store *store = agreement->job->store;
    struct failure failure = {.round = ++agreement->round, .rank = agreement->job->rank};
    const char *key = keys[failure.round % 2];
    if (failed)
        failure.error = *error;
    if ((failed && pt_store_put(store, key, &failure, sizeof failure, error)) ||
        pt_store_barrier(store, error) || pt_store_get(store, key, &failure, sizeof failure, error))
        return -1;
    if (failure.round != agreement->round)
        return 0;
    agreement->culprit = failure.rank;
    *error = failure.error;
    return -1;
}
