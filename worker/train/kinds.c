/* Each rank tells rank 0 what it has, and rank 0 tells all. */
#include "worker/train/kinds.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "worker/options.h"

enum { MOST_SETTINGS = 32, PAGE_RUNS = 2048, LONGEST_RUN = UINT16_MAX / PT_MAX_KINDS };

/* Its size and the version's place never change, so that any release can refuse another. */
struct introduction {
    struct pt_kind kind;
    double settings[MOST_SETTINGS];
};

/* Pages of runs follow it. A run is its number of ranks, times PT_MAX_KINDS, plus their kind. */
struct summary {
    int count;
    struct pt_kind of[PT_MAX_KINDS];
};

struct settings {
    struct {
        const char *name;
        double value;
    } of[MOST_SETTINGS];
};

/* A heterogeneous step has a command line for each kind. Paths may differ, but none of this. */
static struct settings settings_of(const struct pt_options *options)
{
    return (struct settings){{
        {"--seq", (double)options->seq},
        {"--batch", (double)options->batch},
        {"--mbs", (double)options->mbs},
        {"--steps", (double)options->steps},
        {"--seed", (double)options->seed},
        {"--no-shuffle", options->no_shuffle},
        {"--document-mask", options->document_mask},
        {"--lr", options->rate.peak},
        {"--lr-schedule", options->rate.shape},
        {"--warmup", (double)options->rate.warmup},
        {"--decay-steps", (double)options->rate.decay},
        {"--min-lr", options->rate.floor},
        {"--beta1", options->adamw.beta1},
        {"--beta2", options->adamw.beta2},
        {"--eps", options->adamw.epsilon},
        {"--weight-decay", options->adamw.weight_decay},
        {"--clip", options->adamw.clip},
        {"--aux-loss", options->aux_loss},
        {"--recompute", options->recompute},
        {"--eval-data", options->eval_data != NULL},
        {"--eval-every", (double)options->eval_every},
        {"--eval-batches", (double)options->eval_batches},
        {"--checkpoint", options->checkpoint != NULL},
        {"--no-save", options->no_save},
        {"--checkpoint-every", (double)options->checkpoint_every},
        {"--keep-every", (double)options->keep_every},
        {"--resume-from", options->resume_from != NULL},
        {"--skip-batches", (double)options->skip_batches},
        {"--export", options->export != NULL},
        {"--gradients", options->gradients != NULL},
        {"--self-test", options->self_test},
        {"--benchmark", options->benchmark},
    }};
}

struct key {
    char text[32];
};

static struct key key_of(const char *what, int number)
{
    struct key key;
    snprintf(key.text, sizeof key.text, "kinds/%s/%d", what, number);
    return key;
}

static int check_agreement(const struct introduction *other, const struct pt_kind *first,
                           const struct settings *settings, struct pt_error *error)
{
    const struct pt_kind *kind = &other->kind;
    if (strcmp(kind->version, first->version) != 0)
        return pt_refuse(error,
                         "rank %d has the %s module of pentad %s, and rank 0 the %s module of %s; "
                         "install one release on all nodes, and check PATH and PENTAD_BACKEND_PATH",
                         kind->first, kind->name, kind->version, first->name, first->version);
    for (int i = 0; i < MOST_SETTINGS && strcmp(kind->name, first->name) != 0; i++)
        if (other->settings[i] != settings->of[i].value)
            return pt_refuse(error,
                             "rank %d (%s) and rank 0 (%s) differ in %s; give all ranks the same "
                             "options, apart from --backend",
                             kind->first, kind->name, first->name, settings->of[i].name);
    return 0;
}

static int enrol(struct pt_kinds *kinds, const struct pt_kind *kind, struct pt_error *error)
{
    int number = 0;
    while (number < kinds->count && strcmp(kinds->of[number].name, kind->name) != 0)
        number++;
    if (number == PT_MAX_KINDS)
        return pt_refuse(error, "with %s on rank %d, the job has more than %d backends; use fewer",
                         kind->name, kind->first, PT_MAX_KINDS);
    if (number == kinds->count)
        kinds->of[kinds->count++] = *kind;
    kinds->of[number].ranks++;
    kinds->by_rank[kind->first] = (uint8_t)number;
    return 0;
}

static int publish(const struct pt_kinds *kinds, const struct pt_rendezvous *job,
                   struct pt_error *error)
{
    struct summary summary = {.count = kinds->count};
    memcpy(summary.of, kinds->of, sizeof summary.of);
    if (job->put(job->store, "kinds/summary", &summary, sizeof summary, error))
        return -1;
    for (int page = 0, rank = 0; kinds->count > 1 && rank < job->world; page++) {
        uint16_t runs[PAGE_RUNS] = {0};
        for (int i = 0; i < PAGE_RUNS && rank < job->world; i++) {
            int first = rank, end = (int)pt_min(job->world, first + LONGEST_RUN);
            while (rank < end && kinds->by_rank[rank] == kinds->by_rank[first])
                rank++;
            runs[i] = (uint16_t)((rank - first) * PT_MAX_KINDS + kinds->by_rank[first]);
        }
        if (job->put(job->store, key_of("page", page).text, runs, sizeof runs, error))
            return -1;
    }
    return 0;
}

static int collect(struct pt_kinds *kinds, const struct pt_kind *own,
                   const struct settings *settings, const struct pt_rendezvous *job,
                   struct pt_error *error)
{
    if (enrol(kinds, own, error))
        return -1;
    for (int rank = 1; rank < job->world; rank++) {
        struct introduction other;
        if (job->get(job->store, key_of("rank", rank).text, &other, sizeof other, error) ||
            check_agreement(&other, own, settings, error) || enrol(kinds, &other.kind, error))
            return -1;
    }
    return job->world > 1 ? publish(kinds, job, error) : 0;
}

static int learn(struct pt_kinds *kinds, const struct pt_kind *own, const struct settings *settings,
                 const struct pt_rendezvous *job, struct pt_error *error)
{
    struct introduction mine = {.kind = *own};
    struct summary summary;
    for (int i = 0; i < MOST_SETTINGS; i++)
        mine.settings[i] = settings->of[i].value;
    if (job->put(job->store, key_of("rank", job->rank).text, &mine, sizeof mine, error) ||
        job->get(job->store, "kinds/summary", &summary, sizeof summary, error))
        return -1;
    kinds->count = summary.count;
    memcpy(kinds->of, summary.of, sizeof kinds->of);
    for (int page = 0, rank = 0; kinds->count > 1 && rank < job->world; page++) {
        uint16_t runs[PAGE_RUNS];
        if (job->get(job->store, key_of("page", page).text, runs, sizeof runs, error))
            return -1;
        for (int i = 0; i < PAGE_RUNS; i++) {
            int length = (int)pt_min(runs[i] / PT_MAX_KINDS, job->world - rank);
            memset(kinds->by_rank + rank, runs[i] % PT_MAX_KINDS, length);
            rank += length;
        }
    }
    return 0;
}

int pt_kinds_meet(struct pt_kinds *kinds, const char *name, const struct pt_backend *backend,
                  const struct pt_options *options, const struct pt_rendezvous *rendezvous,
                  struct pt_error *error)
{
    struct pt_kind own = {.type = backend->compute_type, .first = rendezvous->rank};
    snprintf(own.version, sizeof own.version, "%s", backend->version);
    snprintf(own.name, sizeof own.name, "%s", name);
    struct settings settings = settings_of(options);
    *kinds = (struct pt_kinds){.by_rank = malloc(rendezvous->world)};
    if (!kinds->by_rank)
        return pt_out_of_memory(error);
    if ((rendezvous->rank == 0 ? collect : learn)(kinds, &own, &settings, rendezvous, error))
        return -1;
    if (kinds->count == 1)
        pt_kinds_free(kinds);
    return 0;
}

void pt_kinds_free(struct pt_kinds *kinds)
{
    free(kinds->by_rank);
    kinds->by_rank = NULL;
}
