#include "worker/checkpoint/restore.h"

#include <stdlib.h>

#include "worker/checkpoint/changes.h"

static int load_arrays(const struct pt_resume *resume, struct pt_checkpoint *checkpoint,
                       const char *path, struct pt_error *error)
{
    struct pt_weight_source source = {pt_checkpoint_read, checkpoint};
    if (pt_checkpoint_open(checkpoint, path, error) ||
        pt_model_compare(resume->trainer->model, &checkpoint->model, error))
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
        pt_error_prefix(error, "cannot go on from the checkpoint %s", path);
        return -1;
    }
    int finder;
    if (first_to_say(resume->trainer, failed, &finder, error))
        return -1;
    if (finder == job->rank)
        PT_TELL(resume->tell, PT_PASSING_OVER, path, damage.message);
    *sound = finder == job->spec.world;
    return 0;
}

static void announce(const struct pt_resume *resume, const struct pt_manifest *then,
                     const char *path)
{
    struct pt_manifest now;
    struct pt_error decisive;
    pt_resume_describe(resume, &now);
    PT_TELL(resume->tell, "resuming after step %lld, from %s", (long long)then->position.step,
            path);
    if (*resume->inherited.message)
        resume->tell(&resume->inherited);
    pt_changes_tell(then, &now, resume->tell, &decisive);
}

static int load_best(struct pt_resume *resume, struct pt_error *error)
{
    struct pt_trainer *trainer = resume->trainer;
    for (int i = 0; i < resume->candidates.count; i++) {
        char path[PATH_MAX];
        struct pt_manifest manifest;
        bool sound = false;
        if (pt_candidates_path(&resume->candidates, trainer->options, i, path, error) ||
            try_candidate(resume, path, &manifest, &sound, error))
            return -1;
        if (!sound)
            continue;
        pt_resume_seek(trainer, &manifest);
        if (trainer->job->rank == 0)
            announce(resume, &manifest, path);
        pt_trainer_publish(trainer);
        return 0;
    }
    return pt_refuse(error,
                     "%s holds no sound checkpoint to go on from, and has been left as it is; "
                     "restore one, or name another directory to start anew",
                     pt_candidates_source(&resume->candidates, trainer->options));
}

static int tidy(const struct pt_resume *resume, struct pt_error *error)
{
    const struct pt_directory *directory = &resume->directory;
    char partial[NAME_MAX + 1];
    int later = 0;
    const struct pt_manifest *then = &resume->then.manifest;
    bool branches = resume->trainer->resuming && then->id == resume->lineage.parent;
    /* If it has been deleted meanwhile, the first save makes it again. */
    if (pt_directory_sweep(directory, partial, error) ||
        (branches && pt_directory_keep(directory, then, error)) ||
        pt_directory_set_aside(directory, resume->trainer->position.step, &later, error))
        return pt_path_is_directory(directory->path) && resume->trainer->resuming ? -1 : 0;
    if (*partial)
        PT_TELL(resume->tell, "removed %s/%s, which an earlier job left unfinished",
                directory->path, partial);
    if (later)
        PT_TELL(resume->tell, "%d later checkpoint%s now named %s/set-aside-*", later,
                later == 1 ? " is" : "s are", directory->path);
    return 0;
}

int pt_restore(struct pt_resume *resume, struct pt_error *error)
{
    struct pt_trainer *trainer = resume->trainer;
    if (!trainer->resuming)
        pt_resume_seek(trainer, NULL);
    else if (load_best(resume, error))
        return -1;
    return trainer->job->rank == 0 && trainer->options->checkpoint ? tidy(resume, error) : 0;
}
