#include "worker/train/resume.h"

#include <math.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/disk.h"
#include "common/text.h"
#include "worker/train/console.h"
#include "worker/train/workload.h"

_Static_assert((int)PT_SETTINGS_SIZE == PT_MANIFEST_SETTINGS_SIZE, "a manifest holds the record");

/* A job that is requeued has the same command line, and must not go back or skip once more. */
static bool has_obeyed(const struct pt_manifest *manifest, const struct pt_options *options)
{
    return manifest->skipped_batches == options->skip_batches &&
           !strcmp(manifest->resumed_from, options->resume_from ? options->resume_from : "");
}

static int refuse_checkpoint(const char *path, struct pt_error *error)
{
    pt_error_prefix(error, "cannot go on from the checkpoint %s", path);
    return -1;
}

/* If there are candidates but none can be read, the load says what is wrong with each. */
static bool has_checkpoint(const struct pt_resume *resume)
{
    return !resume->then.damaged;
}

static int adapt(struct pt_resume *resume, struct pt_lora recorded, struct pt_error *error)
{
    recorded.rank = recorded.rank ? recorded.rank : resume->trainer->job->spec.lora;
    return pt_workload_adapt(&resume->origin.model, resume->options, recorded, error);
}

static int inspect(struct pt_resume *resume, struct pt_error *changes, struct pt_error *error)
{
    struct pt_checkpoint *then = &resume->then;
    *changes->message = '\0';
    if (pt_candidates_inspect(&resume->candidates,
                              pt_resume_source(&resume->candidates, resume->options), then,
                              error) ||
        (has_checkpoint(resume) &&
         (pt_origin_untie_like(&resume->origin, then, error) ||
          adapt(resume, then->model.lora, error) ||
          pt_origin_compare_configs(&resume->origin, then, changes, error))))
        return refuse_checkpoint(resume->then.path, error);
    return 0;
}

static int carry_on(struct pt_resume *resume, const struct pt_error *changes,
                    struct pt_error *error)
{
    const struct pt_manifest *then = &resume->then.manifest;
    if (*changes->message) {
        pt_error_set(error, PT_BAD_INPUT,
                     "the config differs in %s; restore it from that directory's config.json, or "
                     "name another --checkpoint to start anew, or add --resume-from %lld to go on "
                     "with the change",
                     changes->message, (long long)then->position.step);
        return refuse_checkpoint(resume->then.path, error);
    }
    if (resume->options->resume_from)
        PT_TELL(pt_console_tell,
                "this run has gone back to %s already, so it carries on from its latest "
                "checkpoint; to go back again, spell it another way, as a path",
                resume->options->resume_from);
    resume->lineage.run = then->lineage.run;
    resume->lineage.parent = then->id;
    /* Otherwise a job went back here and saved nothing, and the new branch is still to begin. */
    if (!pt_directory_went_back_to(&resume->directory, then))
        resume->lineage = then->lineage;
    resume->continues_format_1 = then->format == 1;
    return 0;
}

/* It stays the same run only if it goes back among that run's own checkpoints. */
static int go_back(struct pt_resume *resume, struct pt_error *error)
{
    const struct pt_manifest *then = &resume->then.manifest;
    uint64_t latest = has_checkpoint(resume) ? then->lineage.run : 0;
    bool latest_is_format_1 = latest && then->format == 1;
    struct pt_error changes;
    if (pt_candidates_requested(&resume->candidates, resume->options->checkpoint,
                                resume->options->resume_from, error) ||
        inspect(resume, &changes, error))
        return -1;
    if (!has_checkpoint(resume))
        return 0;
    if (*changes.message)
        PT_TELL(pt_console_tell, "the config has changed in %s", changes.message);
    if (latest && (!resume->candidates.elsewhere || then->lineage.run == latest)) {
        resume->lineage.run = latest;
        resume->continues_format_1 = latest_is_format_1;
    }
    resume->lineage.parent = then->id;
    return 0;
}

static int lock_existing(struct pt_resume *resume, struct pt_error *error)
{
    struct pt_options *options = resume->options;
    if (!options->checkpoint) {
        if (pt_options_save(options) &&
            pt_default_directory_find(&resume->directory, resume->default_name, error))
            return -1;
        options->checkpoint = *resume->directory.path ? resume->directory.path : NULL;
        return 0;
    }
    /* Listed first to refuse what is no directory of checkpoints, before a lock is put in it. */
    if (pt_candidates_latest(&resume->candidates, options->checkpoint, error))
        return -1;
    return pt_path_exists(options->checkpoint)
               ? pt_directory_lock(&resume->directory, options->checkpoint, error)
               : 0;
}

/* As transformers does, when a config that ties the head comes with a saved one that differs. */
static int find_own_head(struct pt_resume *resume, struct pt_error *error)
{
    const char *model = resume->options->model;
    bool own = false;
    if (pt_path_is_directory(model) &&
        pt_import_has_own_head(&resume->origin.model, model, &own, error))
        return -1;
    if (!own)
        return 0;
    PT_TELL(pt_console_tell,
            "the config ties the head to the embedding, but the saved head differs, "
            "so it is kept and trained apart");
    return pt_origin_untie(&resume->origin, error);
}

/* The checkpoint's copies stand in for any of the tokenizer's files that --model lacks. */
static int inherit_companions(struct pt_resume *resume, struct pt_error *error)
{
    struct pt_companions *companions = &resume->origin.companions, copies = {0};
    uint64_t recorded = resume->then.manifest.companions_checksum;
    if (!recorded || companions->checksum == recorded)
        return 0;
    int status = pt_companions_read(&copies, resume->then.path, error);
    if (!status && copies.checksum != recorded)
        status = pt_refuse(error, "its copy of the tokenizer fails its checksum; give a --model "
                                  "that has the run's own");
    pt_companions_fill(companions, &copies);
    if (status)
        return refuse_checkpoint(resume->then.path, error);
    if (companions->checksum != recorded)
        PT_TELL(pt_console_tell,
                "the tokenizer's files or generation_config.json have changed since "
                "the checkpoint, and those of --model count");
    return 0;
}

static int decide(struct pt_resume *resume, struct pt_error *error)
{
    const struct pt_options *options = resume->options;
    struct pt_error changes = {0};
    resume->then.damaged = true;
    if (pt_origin_read(&resume->origin, options->model, error) ||
        pt_disk_token(&resume->lineage.run, error) ||
        pt_disk_token(&resume->lineage.branch, error) || lock_existing(resume, error))
        return -1;
    if (options->checkpoint &&
        (pt_candidates_latest(&resume->candidates, options->checkpoint, error) ||
         inspect(resume, &changes, error)))
        return -1;
    bool obeyed =
        has_checkpoint(resume) && !*changes.message && has_obeyed(&resume->then.manifest, options);
    if (options->resume_from && !obeyed ? go_back(resume, error)
        : has_checkpoint(resume)        ? carry_on(resume, &changes, error)
                                        : 0)
        return -1;
    if (has_checkpoint(resume))
        return inherit_companions(resume, error);
    return find_own_head(resume, error) ? -1 : adapt(resume, (struct pt_lora){0}, error);
}

/* Without --model, a checkpoint's own config and tokenizer serve. Adapters need their weights. */
static int find_model(struct pt_resume *resume, struct pt_error *error)
{
    const struct pt_checkpoint *then = &resume->then;
    if (resume->options->model)
        return 0;
    resume->options->model = resume->config;
    return then->model.lora.rank
               ? pt_path_format(resume->config, error, "%s", then->manifest.model_path)
               : pt_path_format(resume->config, error, "%s/" PT_CONFIG_FILE, then->path);
}

/* --eval-only takes no lock, and so may run beside training. It is a run of its own. */
static int decide_to_evaluate(struct pt_resume *resume, struct pt_error *error)
{
    struct pt_options *options = resume->options;
    struct pt_candidates *candidates = &resume->candidates;
    struct pt_error changes;
    if (options->resume_from
            ? pt_candidates_requested(candidates, options->checkpoint, options->resume_from, error)
            : pt_candidates_latest(candidates, options->checkpoint, error))
        return -1;
    const char *source = pt_resume_source(candidates, options);
    if (pt_candidates_inspect(candidates, source, &resume->then, error))
        return refuse_checkpoint(resume->then.path, error);
    if (!has_checkpoint(resume))
        return pt_refuse(error,
                         "%s holds no sound checkpoint to evaluate; check the path, or give "
                         "--model alone",
                         source);
    if (find_model(resume, error) || pt_origin_read(&resume->origin, options->model, error) ||
        pt_disk_token(&resume->lineage.run, error) || inspect(resume, &changes, error))
        return -1;
    if (*changes.message)
        PT_TELL(pt_console_tell, "the config has changed in %s", changes.message);
    return 0;
}

static int inherit_settings(struct pt_resume *resume, const char *settings, struct pt_error *error)
{
    struct pt_options *options = resume->options;
    const struct pt_job *job = resume->trainer->job;
    char before[PT_SETTINGS_SIZE], after[PT_SETTINGS_SIZE];
    int64_t seq = options->seq, batch = options->batch;
    pt_options_record(options, before);
    if (pt_options_inherit(options, settings, error))
        return -1;
    /* What the layout says is not left out. */
    options->seq = job->spec.seq ? seq : options->seq;
    options->batch = job->spec.batch ? batch : options->batch;
    pt_options_record(options, after);
    resume->origin.export_dtype = options->export_dtype;
    resume->origin.merge = options->merge;
    pt_changes_word_inherited(before, after, &resume->inherited);
    return 0;
}

/* Of the layout, only what changes the mathematics: a requeued job may have other nodes. */
static uint32_t hash_command(const struct pt_options *options, const struct pt_job *job)
{
    uint64_t hash = (uint64_t)job->spec.seq << 32 | (uint32_t)job->spec.batch;
    for (char *const *word = options->words; *word; word++)
        hash = pt_checksum(*word, (int64_t)strlen(*word), hash);
    return (uint32_t)hash;
}

int pt_resume_choose(struct pt_resume *resume, struct pt_error *error)
{
    struct pt_trainer *trainer = resume->trainer;
    const struct pt_job *job = trainer->job;
    char settings[PT_SETTINGS_SIZE] = "";
    resume->default_name =
        (struct pt_default_directory){resume->options->export, hash_command(resume->options, job)};
    resume->named = resume->options->checkpoint;
    bool evaluates = resume->options->eval_only && (resume->named || resume->options->resume_from);
    if (job->rank == 0 && (evaluates ? decide_to_evaluate : decide)(resume, error))
        return -1;
    if (job->rank == 0 && has_checkpoint(resume)) {
        memcpy(settings, resume->then.manifest.settings, sizeof settings);
        if (resume->then.manifest.format == 1 && pt_model_has_dropout(&resume->then.model))
            pt_append(settings, sizeof settings, "--dropout=0"); /* that release applied none */
        memcpy(trainer->resumed.path, resume->then.path, PATH_MAX);
        trainer->resumed.tokenized =
            resume->then.manifest.format > 1 && !resume->then.manifest.byte_sources;
    }
    if (pt_broadcast(&job->rendezvous, "resume", "model", &resume->origin.model,
                     sizeof resume->origin.model, error) ||
        pt_broadcast(&job->rendezvous, "resume", "steps", &resume->candidates,
                     sizeof resume->candidates, error) ||
        pt_broadcast(&job->rendezvous, "resume", "path", trainer->resumed.path, PATH_MAX, error) ||
        pt_broadcast(&job->rendezvous, "resume", "settings", settings, sizeof settings, error) ||
        (resume->options->eval_only &&
         pt_broadcast(&job->rendezvous, "resume", "config", resume->config, PATH_MAX, error)))
        return -1;
    if (!resume->options->model)
        resume->options->model = resume->config;
    trainer->model = &resume->origin.model;
    trainer->resuming = resume->candidates.count > 0;
    return inherit_settings(resume, settings, error);
}

/* Sets the lineage's `weights` to the digest of those in --model, reading them only if it must. */
static int weigh_model(struct pt_resume *resume, struct pt_error *error)
{
    const struct pt_trainer *trainer = resume->trainer;
    const struct pt_manifest *then = has_checkpoint(resume) ? &resume->then.manifest : NULL;
    struct pt_lineage *lineage = &resume->lineage;
    bool known = !trainer->resuming && !pt_options_save(resume->options) && !resume->options->merge;
    lineage->weights = lineage->stamp = 0;
    if (trainer->job->rank == 0 && trainer->import.files) {
        lineage->stamp = pt_import_stamp(&trainer->import);
        if (then && (lineage->stamp == then->lineage.stamp ||
                     pt_export_is_own(resume->options->model, resume->options->export, then))) {
            known = true;
            lineage->weights = then->lineage.weights;
            lineage->stamp = then->lineage.stamp;
        }
    }
    known |= !trainer->import.files;
    if (pt_broadcast(&trainer->job->rendezvous, "resume", "known", &known, sizeof known, error))
        return -1;
    return known ? 0 : pt_origin_digest(&trainer->import, trainer->job, &lineage->weights, error);
}

static int check_weights(struct pt_resume *resume, struct pt_error *error)
{
    const char *model = resume->options->model;
    struct pt_lineage *lineage = &resume->lineage;
    uint64_t now = lineage->weights;
    lineage->weights = pt_origin_first_weights(&resume->then, &resume->origin, now);
    if (now == lineage->weights ||
        (!now && (resume->options->resume_from || resume->options->eval_only)))
        return 0;
    if (!now)
        return pt_refuse(error,
                         "its run began with saved weights, and --model %s starts from scratch; "
                         "give the run's own --model, or name another --checkpoint, or add "
                         "--resume-from %lld to go on from there",
                         model, (long long)resume->then.manifest.position.step);
    return pt_refuse(error,
                     "its run began with %s weights, and not with those of --model %s; to train "
                     "this model, name a new --checkpoint%s; to go on with that run, give its own "
                     "--model, or only its config.json with --resume-from",
                     lineage->weights ? "other" : "random", model,
                     resume->options->resume_from ? " and drop --resume-from" : "");
}

/* Cases in which going on would not give what the command asks for. */
static int check_request(const struct pt_resume *resume, struct pt_error *error)
{
    const struct pt_trainer *trainer = resume->trainer;
    const struct pt_manifest *then = &resume->then.manifest;
    long long step = then->position.step;
    struct pt_manifest now = pt_resume_describe(resume);
    struct pt_error change;
    if (resume->options->eval_only)
        return 0;
    if (then->held_out_tokens && !now.held_out_tokens &&
        now.data_tokens == then->data_tokens + then->held_out_tokens)
        return pt_refuse(error, "its run held out a part of --data, which would now be trained on; "
                                "give --eval-data again");
    if (!resume->options->export || step < trainer->steps)
        return 0;
    if (step > trainer->steps)
        return pt_refuse(error,
                         "it is past the %lld steps that the export should have; raise --steps, go "
                         "back with --resume-from, or name another --checkpoint",
                         (long long)trainer->steps);
    if (pt_changes_tell(then, &now, NULL, &change))
        return pt_refuse(error,
                         "%s, but all %lld steps are done, so the export would not show that; name "
                         "another --checkpoint to start anew, or raise --steps",
                         change.message, step);
    return 0;
}

/* The sample that lies as far into the data. */
static int64_t rescale(int64_t sample, int64_t old_seq, int64_t seq)
{
    return (int64_t)fmin(ceil((double)sample * (double)old_seq / (double)seq), 0x1p62);
}

/* Puts the trainer where it goes on after that checkpoint, or at the start for NULL. */
static void seek(struct pt_trainer *trainer, const struct pt_manifest *then)
{
    const struct pt_workload *job = &trainer->shard.job;
    struct pt_position at = then ? then->position : (struct pt_position){0};
    if (then && then->seq != job->seq) {
        at.samples = rescale(at.samples, then->seq, job->seq);
        at.first = rescale(at.first, then->seq, job->seq);
    }
    /* New data gets a whole pass, unless it takes the place of the old in the middle of one. */
    struct pt_dataset_info data = pt_dataset_describe(trainer->dataset);
    if (then && then->data_identity != data.identity &&
        (at.step == then->steps || at.samples - at.first + job->batch > data.samples))
        at.first = at.samples;
    /* Conversations count once each only in an epoch that is taken from its start. */
    if (then && data.packed.conversations) {
        int64_t done = then->data_identity == data.identity ? at.samples - at.first : 0;
        at.first = pt_round_up(at.first, data.samples);
        at.samples = at.first + done;
    }
    if (!then || !has_obeyed(then, trainer->options))
        at.samples = pt_dataset_advance(trainer->dataset, at.samples, job->batch,
                                        trainer->options->skip_batches);
    pt_trainer_seek(trainer, at);
}

int pt_resume_verify(struct pt_resume *resume, struct pt_error *error)
{
    if (weigh_model(resume, error))
        return -1;
    if (resume->trainer->job->rank != 0)
        return 0;
    seek(resume->trainer, has_checkpoint(resume) ? &resume->then.manifest : NULL);
    if (has_checkpoint(resume) && (check_weights(resume, error) || check_request(resume, error)))
        return refuse_checkpoint(resume->then.path, error);
    return 0;
}

int pt_resume_open_saver(struct pt_resume *resume, struct pt_saver *saver, struct pt_error *error)
{
    const struct pt_trainer *trainer = resume->trainer;
    const struct pt_options *options = resume->options;
    *saver = (struct pt_saver){
        .job = trainer->job,
        .engine = trainer->engine,
        .origin = &resume->origin,
        .directory = &resume->directory,
        .agreement = &resume->agreement,
        .policy = {options->checkpoint_every, options->keep, options->keep_every},
        .tell = pt_console_tell,
    };
    if (pt_saver_open(saver, &trainer->shard.job, trainer->memory.total, error))
        return -1;
    struct pt_manifest now = pt_resume_describe(resume);
    return trainer->job->rank == 0
               ? pt_saver_check_space(saver, &now, options->checkpoint, options->export, error)
               : 0;
}

static int make_directory(struct pt_resume *resume, struct pt_error *error)
{
    const struct pt_options *options = resume->options;
    struct pt_candidates others;
    if (!options->checkpoint)
        return pt_default_directory_make(&resume->directory, resume->default_name, error);
    if (pt_directory_lock(&resume->directory, options->checkpoint, error) ||
        pt_candidates_latest(&others, options->checkpoint, error))
        return -1;
    if (others.count > 0)
        return pt_refuse(error,
                         "another job has saved in %s while this one started; give each its own "
                         "--checkpoint",
                         options->checkpoint);
    return 0;
}

int pt_resume_claim(struct pt_resume *resume, struct pt_error *error)
{
    const struct pt_job *job = resume->trainer->job;
    struct pt_options *options = resume->options;
    struct pt_directory *directory = &resume->directory;
    if (job->rank == 0 && ((!*directory->path && make_directory(resume, error)) ||
                           pt_directory_claim(directory, error)))
        return -1;
    if (pt_directory_share(directory, &job->rendezvous, "saves",
                           resume->named ? options->checkpoint : NULL, error))
        return -1;
    options->checkpoint = directory->path;
    if (job->rank == 0 && !resume->named)
        PT_TELL(pt_console_tell, "checkpoints go to %s; --checkpoint names another place",
                directory->path);
    return job->local.local_rank == 0 ? pt_directory_check_visible(directory, job->node, error) : 0;
}

struct pt_manifest pt_resume_describe(const struct pt_resume *resume)
{
    const struct pt_trainer *trainer = resume->trainer;
    struct pt_options options = *resume->options;
    struct pt_dataset_info data = pt_dataset_describe(trainer->dataset);
    options.seq = trainer->shard.job.seq;
    options.batch = trainer->shard.job.batch;
    struct pt_manifest manifest = {
        .format = PT_CHECKPOINT_FORMAT,
        .lineage = resume->lineage,
        .position = trainer->position,
        .steps = trainer->steps,
        .seq = options.seq,
        .data_identity = data.identity,
        .data_sizes = data.sizes,
        .data_contents = data.contents,
        .data_tokens = data.tokens,
        .held_out_tokens = trainer->held_out ? pt_dataset_describe(trainer->held_out).tokens : 0,
        .skipped_batches = options.skip_batches,
    };
    for (int i = 0; i < data.sources; i++)
        manifest.byte_sources += pt_dataset_describe_source(trainer->dataset, i).bytes;
    if (options.export)
        manifest.export = pt_checksum(options.export, (int64_t)strlen(options.export), 0);
    snprintf(manifest.dtype, sizeof manifest.dtype, "%s",
             pt_precision_label(trainer->shard.job.dtype, trainer->shard.recipe));
    const struct pt_lora *lora = &trainer->shard.job.model.lora;
    manifest.lora_rank = lora->rank;
    manifest.lora_targets = lora->targets;
    snprintf(manifest.lora_alpha, sizeof manifest.lora_alpha, "%.17g", lora->alpha);
    pt_options_record(&options, manifest.settings);
    if (options.resume_from)
        snprintf(manifest.resumed_from, sizeof manifest.resumed_from, "%s", options.resume_from);
    memcpy(manifest.model_path, resume->origin.directory, sizeof manifest.model_path);
    pt_spec_format(&trainer->job->spec, manifest.layout);
    return manifest;
}

struct pt_export pt_resume_export(const struct pt_options *options, const struct pt_origin *origin)
{
    return (struct pt_export){.path = options->export,
                              .checkpoints = options->checkpoint,
                              .metrics = options->metrics,
                              .events = options->tensorboard,
                              .file_megabytes = options->export_shard,
                              .origin = origin,
                              .tell = pt_console_tell};
}

void pt_resume_close(struct pt_resume *resume)
{
    pt_file_close(&resume->directory.lock);
    pt_origin_free(&resume->origin);
}

static int load_arrays(const struct pt_resume *resume, struct pt_checkpoint *checkpoint,
                       const char *path, struct pt_error *error)
{
    struct pt_weight_source source = {pt_checkpoint_read, checkpoint};
    if (pt_checkpoint_open(checkpoint, path, error) ||
        pt_model_compare(resume->trainer->model, &checkpoint->model, error))
        return -1;
    for (checkpoint->reading = 0; checkpoint->reading < PT_STATE_COUNT; checkpoint->reading++)
        if (pt_optimizer_restore(&resume->trainer->optimizer, checkpoint->reading, source, error))
            return -1;
    return 0;
}

/* Each rank verifies only what it reads, so all must hear of damage that one has found. */
static int try_candidate(struct pt_resume *resume, const char *path, struct pt_manifest *manifest,
                         bool *sound, struct pt_error *error)
{
    struct pt_checkpoint checkpoint;
    struct pt_error damage;
    bool failed = load_arrays(resume, &checkpoint, path, &damage);
    *manifest = checkpoint.manifest;
    pt_checkpoint_close(&checkpoint);
    if (failed && !checkpoint.damaged) {
        *error = damage;
        return refuse_checkpoint(path, error);
    }
    *sound = !pt_agree(&resume->agreement, failed, &damage);
    if (!*sound && resume->trainer->job->rank == 0)
        PT_TELL(pt_console_tell, PT_PASSING_OVER, path, damage.message);
    return 0;
}

static void announce(const struct pt_resume *resume, const struct pt_manifest *then,
                     const char *path)
{
    struct pt_manifest now = pt_resume_describe(resume);
    struct pt_error decisive;
    if (resume->options->eval_only) {
        PT_TELL(pt_console_tell, "evaluating %s", path);
        return;
    }
    PT_TELL(pt_console_tell, "resuming after step %lld, from %s", (long long)then->position.step,
            path);
    if (*resume->inherited.message)
        pt_console_tell(&resume->inherited);
    pt_changes_tell(then, &now, pt_console_tell, &decisive);
}

static int load_best(struct pt_resume *resume, struct pt_error *error)
{
    struct pt_trainer *trainer = resume->trainer;
    const char *source = pt_resume_source(&resume->candidates, trainer->options);
    for (int i = 0; i < resume->candidates.count; i++) {
        char path[PATH_MAX];
        struct pt_manifest manifest;
        bool sound = false;
        if (pt_candidates_path(&resume->candidates, source, i, path, error) ||
            try_candidate(resume, path, &manifest, &sound, error))
            return -1;
        if (!sound)
            continue;
        seek(trainer, &manifest);
        if (trainer->job->rank == 0)
            announce(resume, &manifest, path);
        pt_trainer_publish(trainer);
        return 0;
    }
    return pt_refuse(error,
                     "%s holds no sound checkpoint to go on from, and has been left as it is; "
                     "restore one, or name another directory to start anew",
                     source);
}

int pt_resume_load(struct pt_resume *resume, struct pt_error *error)
{
    struct pt_trainer *trainer = resume->trainer;
    if (!trainer->resuming)
        seek(trainer, NULL);
    else if (load_best(resume, error))
        return -1;
    const struct pt_manifest *then = &resume->then.manifest;
    bool branches = trainer->resuming && then->id == resume->lineage.parent;
    bool failed = trainer->job->rank == 0 && trainer->options->checkpoint &&
                  !trainer->options->eval_only &&
                  pt_directory_tidy(&resume->directory, trainer->position.step,
                                    branches ? then : NULL, pt_console_tell, error);
    /* If the directory has been deleted meanwhile, the first save makes it again. */
    return failed && trainer->resuming && pt_path_is_directory(resume->directory.path) ? -1 : 0;
}
