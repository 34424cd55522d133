#include "worker/checkpoint/identity.h"

#include <stdlib.h>
#include <string.h>

#include "worker/checkpoint/receipt.h"

int pt_identity_compare_configs(struct pt_origin *origin, const struct pt_checkpoint *then,
                                struct pt_error *changes, struct pt_error *error)
{
    if (origin->model.tied && !then->model.tied && then->manifest.lineage.weights &&
        pt_origin_untie(origin, error))
        return -1;
    if (pt_model_compare(&origin->model, &then->model, error))
        return -1;
    *changes->message = '\0';
    pt_model_differences(&then->model, &origin->model, changes->message, sizeof changes->message);
    return 0;
}

bool pt_identity_is_in_place(const struct pt_options *options, const struct pt_manifest *then)
{
    char model[PATH_MAX], export[PATH_MAX];
    struct pt_receipt receipt;
    struct pt_error unreadable;
    if (!options->export || !realpath(options->model, model) ||
        !realpath(options->export, export) || strcmp(model, export) != 0 ||
        pt_receipt_read(&receipt, export, &unreadable))
        return false;
    bool own =
        then->format == 1 ? !strcmp(then->model_path, model) : receipt.run == then->lineage.run;
    own = own && receipt.files && !pt_receipt_is_outdated(&receipt, export);
    pt_receipt_free(&receipt);
    return own;
}

int pt_identity_digest(const struct pt_import *import, const struct pt_job *job, uint64_t *digest,
                       struct pt_error *error)
{
    char key[32];
    snprintf(key, sizeof key, "digest/%d", job->rank);
    if (pt_import_digest(import, job->rank, job->spec.world, digest, error) ||
        pt_store_put(job->store, key, digest, sizeof *digest, error))
        return -1;
    for (int rank = 1; job->rank == 0 && rank < job->spec.world; rank++) {
        uint64_t part;
        snprintf(key, sizeof key, "digest/%d", rank);
        if (pt_store_get(job->store, key, &part, sizeof part, error))
            return -1;
        *digest += part;
    }
    *digest |= 1;
    return 0;
}

uint64_t pt_identity_digest_alone(const struct pt_model *model, const char *directory)
{
    struct pt_import import;
    struct pt_error none;
    uint64_t digest = 0;
    bool failed = pt_import_open(&import, model, directory, &none) ||
                  pt_import_digest(&import, 0, 1, &digest, &none);
    pt_import_close(&import);
    return failed ? 0 : digest | 1;
}

/* Format 1 has only the model's directory, which a run from a config.json has too. */
uint64_t pt_identity_first_weights(const struct pt_checkpoint *then, const struct pt_origin *origin,
                                   uint64_t now)
{
    const char *directory = then->manifest.model_path;
    if (then->manifest.format > 1 || !*directory || !now)
        return then->manifest.lineage.weights;
    uint64_t there = strcmp(directory, origin->directory)
                         ? pt_identity_digest_alone(&then->model, directory)
                         : 0;
    return there ? there : now;
}
