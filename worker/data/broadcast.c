#include "worker/data/broadcast.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/arithmetic.h"
#include "common/rendezvous/store.h"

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

int pt_agree_on_files(const struct pt_rendezvous *peers, const char *key, const char *name,
                      int64_t files, struct pt_error *error)
{
    int64_t surveyed = files;
    if (pt_broadcast(peers, key, "count", &surveyed, sizeof surveyed, error))
        return -1;
    if (!peers || surveyed == files)
        return 0;
    return pt_refuse(error,
                     "%s has %" PRId64 " files for rank %d, but %" PRId64
                     " for rank 0; give every node the same data, and let nothing write there",
                     name, files, peers->rank, surveyed);
}
