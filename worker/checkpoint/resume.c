#include "worker/checkpoint/resume.h"

#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "worker/checkpoint/reader.h"
#include "worker/checkpoint/saver.h"

static int candidate_path(const struct pt_resume *resume, int index, char path[PATH_MAX],
                          struct pt_error *error)
{
    return pt_candidates_path(&resume->choice.candidates, resume->trainer->options, index, path,
                              error);
}

/* A job that is requeued has the same command line, and must not go back or skip once more. */
static bool has_obeyed(const struct pt_manifest *manifest, const struct pt_options *options)
{
    return manifest->skipped_batches == options->skip_batches &&
           !strcmp(manifest->resumed_from, options->resume_from ? options->resume_from : "");
}

static int check_model(const struct pt_resume *resume, const struct pt_checkpoint *checkpoint,
                       struct pt_error *error)
{
    return pt_model_compare(&resume->trainer->shard.job.model, &checkpoint->model, error);
}

static int refuse_checkpoint(const char *path, struct pt_error *error)
{
    pt_error_prefix(error, "cannot go on from the checkpoint %s", path);
    return -1;
}

/* Refuses the best candidate that can be read, if it is not ours. Damage is left for the load. */
static int inspect_best(const struct pt_resume *resume, bool *obeyed, struct pt_error *error)
{
    struct pt_checkpoint checkpoint = {.damaged = true};
    for (int i = 0; i < resume->choice.candidates.count && checkpoint.damaged; i++) {
        char path[PATH_MAX];
        if (candidate_path(resume, i, path, error))
            return -1;
        bool failed = pt_checkpoint_inspect(&checkpoint, path, error) ||
                      check_model(resume, &checkpoint, error);
        if (failed && !checkpoint.damaged)
            return refuse_checkpoint(path, error);
    }
    *obeyed = !checkpoint.damaged && has_obeyed(&checkpoint.manifest, resume->trainer->options);
    return 0;
}

static int find_candidates(struct pt_resume *resume, struct pt_error *error)
{
    const struct pt_options *options = resume->trainer->options;
    struct pt_candidates *candidates = &resume->choice.candidates;
    bool obeyed = false;
    if (options->checkpoint &&
        (pt_candidates_latest(candidates, options, error) || inspect_best(resume, &obeyed, error)))
        return -1;
    if (!options->resume_from)
        return 0;
    if (obeyed) {
        PT_TELL(resume->tell,
                "this run has gone back to %s already, so it carries on from its latest "
                "checkpoint; to go back again, change --skip-batches or spell the path another way",
                options->resume_from);
        return 0;
    }
    if (pt_candidates_requested(candidates, options, error))
        return -1;
    return inspect_best(resume, &obeyed, error);
}

static int decide(struct pt_resume *resume, struct pt_error *error)
{
    const struct pt_options *options = resume->trainer->options;
    if (!options->checkpoint)
        return find_candidates(resume, error);
    /* Listed first only to refuse what is no folder of checkpoints, before a lock is put in it. */
    if (pt_candidates_latest(&resume->choice.candidates, options, error) ||
        pt_folder_lock(&resume->folder, options->checkpoint, error) ||
        find_candidates(resume, error))
        return -1;
    resume->choice.token = resume->folder.token;
    return pt_folder_claim(&resume->folder, error);
}

int pt_resume_choose(struct pt_resume *resume, struct pt_error *error)
{
    struct pt_trainer *trainer = resume->trainer;
    struct pt_store *store = trainer->job->store;
    struct pt_resume_choice *choice = &resume->choice;
    if (!trainer->options->checkpoint && !trainer->options->resume_from)
        return 0;
    if (trainer->job->rank == 0) {
        if (decide(resume, error) || pt_store_put(store, "resume", choice, sizeof *choice, error))
            return -1;
    } else {
        if (pt_store_get(store, "resume", choice, sizeof *choice, error))
            return -1;
        resume->folder =
            (struct pt_folder){.path = trainer->options->checkpoint, .token = choice->token};
    }
    trainer->resuming = choice->candidates.count > 0;
    return 0;
}

static int load_arrays(const struct pt_resume *resume, struct pt_checkpoint *checkpoint,
                       const char *path, struct pt_error *error)
{
    struct pt_weight_source source = {pt_checkpoint_read, checkpoint};
    if (pt_checkpoint_open(checkpoint, path, error) || check_model(resume, checkpoint, error))
        return -1;
    for (checkpoint->reading = 0; checkpoint->reading < PT_STATE_COUNT; checkpoint->reading++)
        if (pt_optimizer_load(&resume->trainer->optimizer, checkpoint->reading, source, error))
            return -1;
    return 0;
}

/* Finds the lowest rank that says yes; the world's size if none does. */
static int first_to_say(const struct pt_trainer *trainer, bool yes, int *first,
                        struct pt_error *error)
{
    const struct pt_engine *engine = trainer->engine;
    const struct pt_group *world = &trainer->mesh.world;
    struct pt_tensor answers = {0};
    float *host = calloc(world->size, sizeof *host);
    int status = host ? pt_engine_allocate(engine, PT_FP32, world->size, &answers, error)
                      : pt_out_of_memory(error);
    if (!status) {
        host[world->index] = yes;
        pt_engine_upload(engine, answers, host);
        pt_wait(engine, pt_all_reduce(world, answers));
        status = pt_engine_fetch(engine, host, answers, error);
    }
    for (*first = 0; !status && *first < world->size && host[*first] == 0;)
        ++*first;
    pt_engine_release(engine, answers);
    free(host);
    return status;
}

/* Each rank verifies only what it reads, so all must hear of damage that one has found. */
static int try_candidate(const struct pt_resume *resume, const char *path,
                         struct pt_manifest *manifest, bool *sound, struct pt_error *error)
{
    const struct pt_job *job = resume->trainer->job;
    struct pt_checkpoint checkpoint;
    struct pt_error damage;
    bool failed = load_arrays(resume, &checkpoint, path, &damage);
    *manifest = checkpoint.manifest;
    pt_checkpoint_close(&checkpoint);
    if (failed && !checkpoint.damaged) {
        *error = damage;
        return refuse_checkpoint(path, error);
    }
    int finder;
    if (first_to_say(resume->trainer, failed, &finder, error))
        return -1;
    if (finder == job->rank)
        PT_TELL(resume->tell, PT_PASSING_OVER, path, damage.message);
    *sound = finder == job->spec.world;
    return 0;
}

static void tell_changes(const struct pt_resume *resume, const struct pt_manifest *then)
{
    struct pt_manifest now;
    pt_saver_describe(resume->trainer, &now);
    if (now.batch != then->batch)
        PT_TELL(resume->tell,
                "the batch size has changed from %lld to %lld; the samples go on where they were",
                (long long)then->batch, (long long)now.batch);
    if (now.document_mask != then->document_mask)
        PT_TELL(resume->tell,
                "the checkpoint was trained %s --document-mask, and this run goes on %s it",
                then->document_mask ? "with" : "without", now.document_mask ? "with" : "without");
    const struct {
        bool changed;
        const char *what;
    } changes[] = {
        {now.data_identity != then->data_identity, "the data set"},
        {now.seq != then->seq, "seq"},
        {now.shuffle != then->shuffle, "--no-shuffle"},
        {now.seed != then->seed && now.shuffle, "--seed"},
    };
    for (int i = 0; i < PT_COUNT(changes); i++)
        if (changes[i].changed)
            PT_TELL(resume->tell,
                    "%s has changed since the checkpoint, so sample %lld on are other samples, and "
                    "some tokens may be seen again or never",
                    changes[i].what, (long long)then->position.samples);
}

static int load_best(struct pt_resume *resume, bool *obeyed, struct pt_error *error)
{
    struct pt_trainer *trainer = resume->trainer;
    for (int i = 0; i < resume->choice.candidates.count; i++) {
        char path[PATH_MAX];
        struct pt_manifest manifest;
        bool sound = false;
        if (candidate_path(resume, i, path, error) ||
            try_candidate(resume, path, &manifest, &sound, error))
            return -1;
        if (!sound)
            continue;
        trainer->position = manifest.position;
        *obeyed = has_obeyed(&manifest, trainer->options);
        if (trainer->job->rank == 0) {
            PT_TELL(resume->tell, "resuming after step %lld, from %s",
                    (long long)manifest.position.step, path);
            tell_changes(resume, &manifest);
        }
        pt_trainer_publish(trainer);
        return 0;
    }
    return pt_refuse(error,
                     "%s holds no sound checkpoint to go on from, and has been left as it is; "
                     "restore one, or name another folder to start anew",
                     pt_candidates_source(&resume->choice.candidates, trainer->options));
}

static int tidy(const struct pt_resume *resume, struct pt_error *error)
{
    const struct pt_folder *folder = &resume->folder;
    char partial[NAME_MAX + 1];
    int later = 0;
    if (pt_folder_sweep(folder, partial, error) ||
        pt_folder_set_aside(folder, resume->trainer->position.step, &later, error))
        return -1;
    if (*partial)
        PT_TELL(resume->tell, "removed %s/%s, which an earlier job left unfinished", folder->path,
                partial);
    if (later)
        PT_TELL(resume->tell,
                "%d later checkpoint%s now named %s/set-aside-*; delete what you do not need",
                later, later == 1 ? " is" : "s are", folder->path);
    return 0;
}

int pt_resume_load(struct pt_resume *resume, struct pt_error *error)
{
    struct pt_trainer *trainer = resume->trainer;
    bool obeyed = false;
    if (trainer->resuming && load_best(resume, &obeyed, error))
        return -1;
    if (!obeyed)
        trainer->position.samples += trainer->options->skip_batches * trainer->shard.job.batch;
    return trainer->job->rank == 0 && trainer->options->checkpoint ? tidy(resume, error) : 0;
}

void pt_resume_close(struct pt_resume *resume)
{
    pt_folder_close(&resume->folder);
}
